/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/slice.h"
#include "record/record.h"

#define PATH_ONE_WAY_SAMPLES 32

struct path_tally {
	uint32_t one_way_count;
	uint32_t one_way_ns[DIRECTIONS]
			   [PATH_ONE_WAY_SAMPLES]; /* one from each of the last slices */
	uint32_t rtt_min_ns, rtt_max_ns;
	struct histogram rtt; /* of the slices' samples */
};

/* The counts and delays of consecutive slices. All zeroes is empty. */
struct edge_tally {
	int64_t start_ns, end_ns;
	struct edge_counts counts;
	struct stamp_sources sources;
	unsigned path_count;
	struct histogram rtt, one_way[DIRECTIONS];
	struct path_tally paths[PATHS_MAX];
};

static inline bool
edge_tally_empty(const struct edge_tally *tally)
{
	return tally->counts.begun == 0;
}

void edge_tally_clear(struct edge_tally *tally);
void edge_tally_add(struct edge_tally *tally, const struct slice *slice);

/* Sets a new record's counts, delays, stamp sources and paths. */
void edge_tally_report(const struct edge_tally *tally, struct edge_record *record);

/*
 * For a record that is stored. The paths' last digits would be a third of a packed journal, and say
 * nothing: their tails keep two, and their one-way delays stay only if they show a direction.
 */
void edge_record_abridge(struct edge_record *record);
