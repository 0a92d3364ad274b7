/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/health/port_watch.h"
#include "sonded/services/remote.h"

/* The query `diagnose`, and `links`, which it puts to each member. */
void diagnose_service_start(struct services *services, const struct node *node,
			    const struct port_watch *watch, struct remote *remote);
