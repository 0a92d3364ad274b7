/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/health/port_watch.h"
#include "sonded/services/overview/inquiry.h"

/* The query `diagnose`, and this node's evidence for it. */
void diagnose_service_start(struct services *services, struct node *node,
			    const struct port_watch *watch, struct inquiries *inquiries);
