/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/map.h"

/* A failover every minute for a week. It bounds the length of a path in the tree. */
#define TIMESCALE_JOINS_MAX 10000

/* Which timescales took over from which. There is at most one path between any two. */
struct timescale_tree {
	struct byte_map branches; /* by id */
	size_t branch_count, join_count;
};

/* Two timescales that differ by no more than this where one took over from the other. */
struct timescale_join {
	uint64_t ids[2];
	int64_t uncertainty_ns;
};

/* Does nothing if the two are connected already, or once `join_count` has passed the limit. */
void timescale_tree_join(struct timescale_tree *tree, struct timescale_join join);

/* How far apart two timescales may be, over all joins between them, or UNCERTAINTY_UNKNOWN. */
int64_t timescale_tree_distance(const struct timescale_tree *tree, uint64_t from_id,
				uint64_t to_id);

void timescale_tree_clear(struct timescale_tree *tree);
