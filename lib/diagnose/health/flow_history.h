/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/edge_figures.h"
#include "estimate/edge_counts.h"

/*
 * The counts of an edge's flows over each span. They are differences of running sums, so neither
 * the cadence nor the times of the calls can make them inexact. Start from all zeroes.
 */

#define MARKS_PER_SPAN 8

struct flow_history {
	unsigned int path_count;
	struct flow_mark {
		int64_t at_ns;
		struct flow_counts sums[PATHS_MAX][DIRECTIONS]; /* they may wrap */
	} newest, session_start;
	int64_t lost_ns[PATHS_MAX][DIRECTIONS]; /* when each flow last lost a packet */
	struct span_marks {
		uint64_t count;
		struct flow_mark marks[MARKS_PER_SPAN + 1];
	} spans[SPANS];
};

/* The totals that come next start from zero again. */
void flow_history_new_session(struct flow_history *history);

/* Takes the session's running counts, and fills in the spans of every path in `figures`. */
void flow_history_add(struct flow_history *history, const struct edge_counts *totals,
		      int64_t now_ns, struct edge_figures *figures);
