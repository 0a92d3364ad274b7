/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_summary.h"
#include "align/trace.h"
#include "base/map.h"

/*
 * Counts collectives that end on one rank before they begin on another. Only those count in which
 * every rank waits for all the others: a broadcast's root may be done before anyone else starts.
 */

/* Start from all zeroes. */
struct collectives {
	struct byte_map by_key; /* the index of the first job's, plus one */
	struct collective *all;
	size_t count;
	uint64_t unnumbered; /* events that have no Seq to match them by */
};

/* Give whole traces, in order of rank, that outlive the table. */
void collectives_add(struct collectives *table, const struct trace *trace,
		     const struct trace_event *event, const struct placed_event *placed);

struct collective_counts collectives_count(const struct collectives *table);
void collectives_clear(struct collectives *table);
