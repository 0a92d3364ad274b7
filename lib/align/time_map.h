/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "align/clock_history.h"

/*
 * One node's wall clock to cluster time, over the span of one trace. It is monotonic, so events
 * keep their order and nesting. Readings that the wall clock showed twice are spread evenly over
 * both showings.
 */
struct time_map {
	/* Rising in wall and cluster time. With none, times stay as they are. */
	struct breakpoint *breakpoints;
	size_t count;
	size_t recent; /* the end of the segment that was used last */
};

/* How well a map serves its span. */
struct time_coverage {
	bool outside, across_gap;
	int64_t gap_from_ns, gap_to_ns; /* of the first gap, on the wall clock */
	int64_t uncertainty_ns;         /* the worst, leaving out steps */
};

/* The node must have breakpoints. */
void time_map_build(const struct node_history *node, int64_t first_wall_ns, int64_t last_wall_ns,
		    struct time_map *map, struct time_coverage *coverage);
void time_map_clear(struct time_map *map);

/* Returns cluster time. Sets *way to that of the reading's segment, if that is a worse one. */
int64_t time_map_apply(struct time_map *map, int64_t wall_ns, enum way *way);
