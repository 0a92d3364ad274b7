/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/edge_counts.h"

#include "record/record.h"

void
edge_counts_add(struct edge_counts *sum, const struct edge_counts *counts, int sign)
{
	sum->begun += sign * counts->begun;
	sum->sent += sign * counts->sent;
	sum->completed += sign * counts->completed;
	sum->unconfirmed += sign * counts->unconfirmed;
	sum->pure += sign * counts->pure;
	for (int way = 0; way < DIRECTIONS; way++) {
		sum->lost[way] += sign * counts->lost[way];
		sum->dropped[way] += sign * counts->dropped[way];
	}
	for (unsigned int i = 0; i < PATHS_MAX; i++) {
		const struct path_counts *path = &counts->paths[i];
		struct path_counts *total = &sum->paths[i];

		total->sent += sign * path->sent;
		total->completed += sign * path->completed;
		for (int way = 0; way < DIRECTIONS; way++) {
			total->lost[way] += sign * path->lost[way];
			total->uncounted[way] += sign * path->uncounted[way];
			total->large_sent[way] += sign * path->large_sent[way];
			total->large_lost[way] += sign * path->large_lost[way];
		}
	}
}

void
edge_counts_add_to_record(const struct edge_counts *counts, struct edge_record *record)
{
	record->sent += counts->sent;
	record->completed += counts->completed;
	record->unconfirmed += counts->unconfirmed;
	record->pure += counts->pure;
	for (int way = 0; way < DIRECTIONS; way++) {
		record->lost[way] += counts->lost[way];
		record->dropped[way] += counts->dropped[way];
	}
	for (unsigned int i = 0; i < PATHS_MAX; i++) {
		const struct path_counts *path = &counts->paths[i];
		struct path_summary *total = &record->paths[i];

		if (path->sent == 0)
			continue;
		record->path_count = MAX(record->path_count, i + 1);
		total->sent += path->sent;
		total->completed += path->completed;
		for (int way = 0; way < DIRECTIONS; way++) {
			total->lost[way] += path->lost[way];
			total->uncounted[way] += path->uncounted[way];
			total->large_sent[way] += path->large_sent[way];
			total->large_lost[way] += path->large_lost[way];
		}
	}
}
