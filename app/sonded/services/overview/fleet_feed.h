/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"
#include "sonded/services/scheduler/subscriptions.h"

/* Tells this node's subscribers of the fleet's changes. Without any, it does nothing. */
int fleet_feed_start(struct services *services, const struct node *node, struct remote *remote,
		     struct subscriptions *subscriptions, struct error *err);
