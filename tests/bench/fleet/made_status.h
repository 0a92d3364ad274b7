/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "node/node.h"

/*
 * What the hosts r0, r1 and so on would tell the reference. Each rail is a leaf-spine of its own,
 * and all is well but that port LOSSY_RAIL of host LOSSY_HOST loses 5% of what comes in. Every
 * fifth host holds a lease.
 */

#define MADE_RAILS 8
#define LOSSY_HOST 100
#define LOSSY_RAIL 3

/* An edge of the host, whichever end probes it. */
struct made_edge {
	uint32_t peer, rail;
	bool probes;
};

GBytes *made_status(enum status_part part, uint32_t host, const struct made_edge *edges,
		    size_t count);
