/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/edge_watch.h"

/*
 * How far a port's loss is known to reach. A bad port or cable loses on every flow. One bad link or
 * switch of several is on only some paths, and a job's flows can take the others.
 */
enum loss_spread {
	ON_SOME_PATHS,
	ON_SOME_EDGES, /* on all their paths */
	ON_MOST_EDGES,
};

enum loss_spread loss_spread_of(const struct edge_watch *watch, const char *port, int64_t now_ns);

/* Whether several of the port's edges lose packets on other paths than those in the mask. */
bool loss_lies_beside(const struct edge_watch *watch, const char *port, uint32_t paths,
		      int64_t now_ns);
