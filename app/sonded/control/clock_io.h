/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/publisher.h"
#include "node/node.h"
#include "sonded/control/config.h"

/* Hands the node's time to libsonde's readers. */
void clock_publish(struct publisher *publisher, const struct config *config,
		   const struct node_time *time);
