/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/service.h"

/* The query `measure`: this host's part in a round of a matrix. */
void matrix_prober_start(struct services *services, struct node *node, struct channel *channel,
			 const struct dataplane *plane);
