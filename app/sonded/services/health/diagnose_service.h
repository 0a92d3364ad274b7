/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/health/port_watch.h"
#include "sonded/services/map/map_service.h"

/* The query `diagnose`, this node's evidence for it, and the same diagnosis for subscribers. */
void diagnose_service_start(struct services *services, struct node *node,
			    const struct port_watch *watch, struct overview *overview,
			    struct inquiries *inquiries, struct map_service *maps);
