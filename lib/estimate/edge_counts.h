/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"

/*
 * What became of an edge's exchanges. One counts as sent only together with its outcome, so no
 * ratio of two counts can exceed its limit. Sums may wrap: their differences hold.
 */
struct edge_counts {
	uint32_t begun;                                 /* outcome or not */
	uint32_t sent, completed, unconfirmed, pure;    /* exchanges */
	uint32_t lost[DIRECTIONS], dropped[DIRECTIONS]; /* packets */
	struct path_counts {
		uint32_t sent, completed;
		uint32_t lost[DIRECTIONS], uncounted[DIRECTIONS];
		uint32_t large_sent[DIRECTIONS], large_lost[DIRECTIONS];
	} paths[PATHS_MAX];
};

static inline void
edge_counts_take_outcome(struct edge_counts *counts, const struct exchange *exchange)
{
	struct path_counts *path = &counts->paths[exchange->path % PATHS_MAX];

	counts->sent++;
	counts->completed += exchange->completed;
	counts->unconfirmed += exchange->unconfirmed;
	path->sent++;
	path->completed += exchange->completed;
	for (int way = 0; way < DIRECTIONS; way++) {
		path->large_sent[way] += exchange->large_sent[way];
		path->large_lost[way] += exchange->large_lost[way];
		counts->lost[way] += exchange->lost[way];
		counts->dropped[way] += exchange->dropped[way];
		path->lost[way] += exchange->lost[way];
		path->uncounted[way] += exchange->uncounted[way];
	}
}

/* Adds `counts` times `sign`, which is 1 or -1. */
void edge_counts_add(struct edge_counts *sum, const struct edge_counts *counts, int sign);

struct edge_record;

void edge_counts_add_to_record(const struct edge_counts *counts, struct edge_record *record);
