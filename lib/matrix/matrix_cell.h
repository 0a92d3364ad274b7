/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/edge_figures.h"

/* One ECMP path of a pair. Its counts are as in struct exchange, and all its members int64_t. */
struct matrix_path {
	int64_t sent, completed, rtt_p50_ns;
	int64_t lost[DIRECTIONS], uncounted[DIRECTIONS];
	int64_t large_sent[DIRECTIONS], large_lost[DIRECTIONS];
};

/* The measurement of one ordered pair. A large matrix has up to a million of these. */
struct matrix_cell {
	int64_t sent, completed; /* exchanges */
	int64_t lost[DIRECTIONS], dropped[DIRECTIONS];
	int64_t unconfirmed;
	int64_t large_sent[DIRECTIONS], large_lost[DIRECTIONS];
	int64_t untried_paths; /* those with room for large probes, but no word of any */
	int64_t stamps; /* the worst enum stamp_source; with STAMP_NONE the rest is unknown */
	int64_t rtt_min_ns, rtt_p50_ns, rtt_p99_ns, rtt_max_ns;
	/* Of the forward packet with the median delay: */
	int64_t one_way_ns, one_way_lo_ns, one_way_hi_ns;
	int64_t tx_ns, rx_ns, slack_ns; /* its stamps, on the clocks of src and dst */

	/* All above are int64_t, for matrix_cell_pack(). */
	struct matrix_path *paths; /* the cell owns them; none unless they may differ */
	size_t path_count;
};

/*
 * Within a burst, a queue that stands in one direction looks like an offset between the clocks.
 * Cluster time tells the two apart: give it, minus the local clock, for each end.
 */
void matrix_cell_use_cluster_time(struct matrix_cell *cell, const struct offset *src,
				  const struct offset *dst, double max_wander_ppb_per_s);

/* Between daemons, as one array of integers, which costs a tenth of a record to write and read. */
json_t *matrix_cell_pack(const struct matrix_cell *cell);
bool matrix_cell_unpack(const json_t *packed, struct matrix_cell *cell);

/* The share of its packets that the network lost; all of them if no exchange completed. */
double matrix_cell_loss_ratio(const struct matrix_cell *cell);

/* Whether a path lost all its large probes in one direction, and none of its small packets. */
bool matrix_cell_swallows_large(const struct matrix_cell *cell);
