/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/histogram.h"
#include "estimate/edge_counts.h"
#include "estimate/floors.h"

#define PATH_RTT_SAMPLES 32

/* Exchanges can be reported this long after later ones. */
#define EXCHANGE_LATE_NS (EXCHANGE_REORDER_NS * 6 / 5)

/* A bit for each enum stamp_source that was seen. */
struct stamp_sources {
	uint8_t tx[DIRECTIONS], rx[DIRECTIONS];
};

struct slice_path {
	uint32_t rtt_count;
	uint32_t rtt_min_ns, rtt_max_ns;
	bool has_one_way;
	int64_t one_way_ns[DIRECTIONS];     /* of the last round trip */
	uint32_t rtts_ns[PATH_RTT_SAMPLES]; /* the last ones */
};

/*
 * All that is kept of one edge's exchanges in a part of a window, at most 125 ms long. It is plain
 * data, made by a reducer for an edge tracker. Times are on the local clock of src.
 */
struct slice {
	int64_t window_start_ns;
	int64_t start_ns, end_ns;
	bool cut_short; /* by reducer_flush() */
	/* A NIC's clock changed its epoch: `nic` holds only what came after. */
	bool nic_restarted;
	struct floors host, nic;
	struct edge_counts counts;
	struct stamp_sources sources;
	/* Outcomes of one window's overdue exchanges. If none has begun, that is all it holds. */
	int64_t settled_window_ns;
	struct edge_counts settled;
	int64_t unsettled_ns; /* what was sent from then on may still lack one; or TIME_NEVER */
	struct slice_path paths[PATHS_MAX];
	struct histogram rtt, one_way[DIRECTIONS];
};

/* A window has 32 slices, or more to keep them within 125 ms, or fewer to keep them 10 ms long. */
static inline int64_t
slices_per_window(int64_t window_ns)
{
	return MAX((window_ns - 1) / 125000000 + 1, MIN(32, window_ns / 10000000));
}
