/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Which timescales took over from which. There is at most one way between any two. */
struct timescale_tree {
	struct timescale_branch *branches;
	size_t branch_count, join_count;
	json_t *index_by_id;
};

/* Two timescales that differ by no more than this where one took over from the other. */
struct timescale_join {
	uint64_t ids[2];
	int64_t uncertainty_ns;
};

/* Passes over a join of two that have a way between them already. False if memory is short. */
bool timescale_tree_join(struct timescale_tree *tree, struct timescale_join join);

/* How far apart two timescales may be, over all joins between them, or UNCERTAINTY_UNKNOWN. */
int64_t timescale_tree_distance(const struct timescale_tree *tree, uint64_t from_id,
				uint64_t to_id);

void timescale_tree_clear(struct timescale_tree *tree);
