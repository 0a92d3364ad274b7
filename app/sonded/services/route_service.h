/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "sonded/control/journal_io.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/map/cable_watch.h"

/* Traces the routes of the standing edges (fabric/trace/tracer.h), and answers `routes`. */
void route_service_start(struct services *services, struct node *node, struct channel *channel,
			 struct dataplane *plane, struct journal_io *journal,
			 const struct cable_watch *cables);
