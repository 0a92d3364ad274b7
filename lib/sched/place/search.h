/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/job_rails.h"

/*
 * Chooses hosts for one job. A set's rails are those that all its hosts have, and on which no cut
 * parts two of them. It needs at least one. The best set has, in this order,
 *
 *   1. the most rails;
 *   2. the fewest leaves that have a faulty link above them on those rails, which is none if the
 *      set lies under one leaf;
 *   3. the fewest leaves.
 *
 * Of equals it prefers one pod, and then leaves the larger leaves whole. Sets of rails are masks.
 */

#define RAIL(number) (UINT64_C(1) << (number))
#define POD_NONE UINT32_MAX

struct search_host {
	uint64_t rails; /* 0 if it is not to be chosen */
	uint32_t leaf;
};

struct search_leaf {
	uint64_t exposed_rails;
	uint32_t pod; /* or POD_NONE */
};

/* On this rail, no host of one side can talk to any of the other. */
struct cut {
	unsigned int rail;
	struct cut_side {
		uint32_t *hosts; /* a vector */
		size_t count;
	} sides[2];
};

struct search_problem {
	size_t wanted;
	struct search_host *hosts;
	struct search_leaf *leaves;
	struct cut *cuts;
	size_t host_count, leaf_count, cut_count;
};

struct search_result {
	uint64_t rails; /* 0 if no set was found */
	size_t exposed_leaves, leaves;
	/* The problem is NP-hard, so the work is bounded. If it ran out, a better set may exist. */
	bool is_proven;
};

/* Sets a flag for each host in `chosen`. */
struct search_result search_hosts(const struct search_problem *problem, bool *chosen);
