/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/trace_list.h"

/*
 * A capture is the traces of one job over one span, with at most one for each rank. A folder holds
 * several if the profiler ran in cycles, or if more than one job wrote there.
 */
struct capture {
	int64_t first_ns, last_ns; /* in cluster time */
	int64_t world_size;        /* 0 if unknown */
	int64_t traces;
};

struct captures {
	struct capture *all; /* free with g_free() */
	size_t count;
	int64_t missing_ranks; /* of the capture that lacks most */
};

/* Sets each trace's `capture`, once it has its map. Warns of ranks that have no trace. */
struct captures captures_find(struct trace_list *list);
