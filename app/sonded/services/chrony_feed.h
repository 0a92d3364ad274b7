/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"
#include "sonded/services/service.h"

/* Feeds --chrony-socket, and answers the `wall` query that it puts to the reference. */
int chrony_feed_start(struct services *services, const struct node *node, struct remote *remote,
		      struct error *err);
