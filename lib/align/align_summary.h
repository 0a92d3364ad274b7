/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"

#define ALIGN_CAVEAT                                                                               \
	"The error bound covers the hosts' clocks only. The profiler's own error in putting GPU "  \
	"times on the host's clock is outside it."

/* The traces of one node, summed. */
struct host_summary {
	char *node; /* empty if unknown */
	int64_t traces, events;
	bool corrected;
	int64_t correction_start_ns, correction_end_ns;
	int64_t error_bound_ns;          /* -1 if there is none */
	int64_t stamping_uncertainty_ns; /* part of that bound */
	int64_t events_in_backward_step, events_in_forward_step;
};

/* A collective is impossible if it ends on one rank before it begins on another. */
struct collective_counts {
	int64_t compared, matched_by_order;
	int64_t unnumbered_events; /* that have no Seq, and could not be matched by order */
	json_t *unmatched;         /* a sentence for each of the first groups that could not */
	struct impossible_collectives {
		int64_t count, worst_ns;
	} before, after;
};

/* What was done to some traces. */
struct align_summary {
	struct host_summary *hosts;
	size_t host_count;
	int64_t join_uncertainty_ns; /* -1 if there is no bound */
	json_t *json;                /* all of the above, and each trace */
	int64_t missing_ranks;
	struct collective_counts check;
};

struct trace;

struct align_summary align_summary_of(struct trace *traces, size_t count,
				      int64_t join_uncertainty_ns);
json_t *align_summary_reply(const struct align_summary *summary, bool with_check);
void align_summary_clear(struct align_summary *summary);
