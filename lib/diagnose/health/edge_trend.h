/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/evidence.h"
#include "estimate/edge_counts.h"

/*
 * The last ten seconds of one edge. Its figures cover all of them while nothing changes, so that
 * faint loss adds up, and otherwise only the time since the change. Start from all zeroes.
 */

#define EDGE_TREND_SAMPLES 21 /* two a second */

struct edge_trend {
	uint64_t count;
	int64_t usual_rtt_ns; /* 0 until it is known */
	struct trend_sample {
		int64_t at_ns, cadence_ns;
		struct edge_counts totals;
		int64_t rtt_ns;
		int64_t path_delays_ns[PATHS_MAX]
				      [DIRECTIONS + 1]; /* each way, and the round trip */
	} samples[EDGE_TREND_SAMPLES];
};

/*
 * Takes the edge's running counts and its delays of the last second or two. The delays that
 * come out are the least medians of the last few seconds: a delay counts only if it lasts.
 * The spans are left to flow_history_add().
 */
struct edge_figures edge_trend_add(struct edge_trend *trend, const struct edge_counts *totals,
				   const struct edge_record *recent, int64_t cadence_ns,
				   int64_t now_ns);

/* False if the totals have fallen, so that a difference from earlier ones would wrap. */
bool edge_trend_leads_to(const struct edge_trend *trend, const struct edge_counts *totals);

/* Exchanges begun a second, lately. 0 if the cadence has changed, or answers have stayed away. */
double edge_trend_pace_per_s(const struct edge_trend *trend);
