/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/align_summary.h"
#include "align/trace.h"
#include "base/map.h"

/*
 * Matches the ranks' events of the collectives in which every rank waits for all the others: by
 * Seq, or else by their order in their group. Each trace is folded in as it ends, so memory follows
 * the number of collectives, and not that of ranks or of events.
 */

/* Of all traces together; also of one trace's events of communication. */
#define COLLECTIVES_MAX 4000000

/* One rank's entry into a collective. */
struct arrival {
	const struct trace *trace;
	int64_t start_ns;
	/* When it would have come had it spent no time outside communication since the last one. */
	int64_t ready_ns;
	int64_t bound_ns; /* or UNCERTAINTY_UNKNOWN */
};

/* Times are in cluster time unless their names say otherwise. */
struct collective {
	int64_t number; /* its Seq, or its place in its group */
	const char *name;
	uint64_t size_digest;
	uint32_t ranks;
	bool ranks_disagree; /* on its name or size */
	struct arrival first, runner_up, last;
	int64_t others_by_ns; /* all but the last had surely entered by then */
	int64_t first_end_ns, last_end_ns;
	int64_t worst_bound_ns;
	int64_t wall_last_start_ns, wall_first_end_ns;
};

/* The collectives of one process group in one capture, in order of number. */
struct collective_group {
	char *name; /* the process group's; NULL if the traces do not say */
	enum backend backend;
	bool by_order;
	size_t capture;
	int64_t size; /* 0 if unknown */
	const struct trace **traces;
	size_t trace_count;
	struct collective *all;
	size_t count;
	int64_t events;
	char *refusal; /* why it cannot be matched, or NULL. `all` is then empty */

	/* Of the trace that is being read: */
	struct rank_event **pending;
	size_t pending_count;
	uint64_t stream_digest;
};

/* Start from all zeroes. */
struct collectives {
	struct collective_group **groups;
	size_t group_count;
	struct byte_map by_key, operations;
	struct rank_event *events; /* of the trace that is being read */
	size_t event_count, total;
};

/* The trace must outlive the table. */
int collectives_add(struct collectives *table, const struct trace *trace,
		    const struct trace_event *event, const struct placed_event *placed,
		    struct error *err);
void collectives_end_trace(struct collectives *table, const struct trace *trace);

static inline bool
collective_is_matched(const struct collective *collective)
{
	return collective->ranks > 1 && !collective->ranks_disagree;
}

/* The caller gets the reference to `unmatched`. */
struct collective_counts collectives_count(const struct collectives *table);
void collectives_clear(struct collectives *table);
