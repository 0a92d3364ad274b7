/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/saved_episodes.h"

/* Loss too faint for one window is summed over 8 windows, then 64 and 512, and then all. */
struct pools {
	struct saved_history *history;
	const struct health_limits *limits;
	struct episodes *episodes;   /* gets the faults */
	struct diagnosis *diagnosis; /* the last leaves the loss that nothing explains in it */
	struct edge_pools *edges;
};

/* Give it the first four members. */
void pools_start(struct pools *pools);
void pools_free(struct pools *pools);

/* A window that has shown no fault. */
void pools_add(struct pools *pools, const struct saved_window *window);

/* After each step, with their count; and then once at the end. Both use the history's evidence. */
int pools_step(struct pools *pools, uint64_t steps, struct error *err);
int pools_finish(struct pools *pools, struct error *err);
