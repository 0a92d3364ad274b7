/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/dataplane/dataplane.h"
#include "sonded/services/scheduler/scheduler.h"
#include "sonded/services/service.h"

/* The query `transfer`: this host's part in a round of a bandwidth test. */
void transfer_service_start(struct services *services, struct node *node,
			    const struct dataplane *plane, const struct scheduler *scheduler);
