/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/channel.h"
#include "sonded/control/journal_io.h"
#include "sonded/dataplane/dataplane.h"
#include "sonded/services/service.h"

/* The queries that describe this node. */
struct telemetry;

struct telemetry *telemetry_start(struct services *services, const struct node *node,
				  const struct channel *channel, const struct dataplane *plane,
				  struct journal_io *journal);

/* The `telemetry` of a reply to get_telemetry. */
json_t *telemetry_describe(const struct telemetry *telemetry);
