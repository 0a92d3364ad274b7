/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/scheduler/rail_inquiry.h"
#include "sonded/services/scheduler/rail_watch.h"

/* The I/O round the lender: its queries, its timer and the lease store. */
int lease_service_start(struct services *services, struct allocator *allocator,
			struct rail_watch *rails, struct rail_inquiries *inquiries,
			struct subscriptions *subscriptions, struct load_watch *load,
			struct error *err);
