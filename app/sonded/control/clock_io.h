/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/publisher.h"
#include "node/node.h"
#include "sonded/control/config.h"

/* Hands the node's time to libsonde's readers. */
void clock_publish(struct publisher *publisher, const struct config *config,
		   const struct node_time *time);

/* Asks the kernel what the wall clock reads, and how wrong it may be. It changes nothing. */
struct wall_claim clock_read_wall(const struct local_clock *clock);
