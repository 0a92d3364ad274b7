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
		sum->paths[i].sent += sign * counts->paths[i].sent;
		sum->paths[i].completed += sign * counts->paths[i].completed;
		for (int way = 0; way < DIRECTIONS; way++)
			sum->paths[i].lost[way] += sign * counts->paths[i].lost[way];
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
		if (counts->paths[i].sent == 0)
			continue;
		record->path_count = MAX(record->path_count, i + 1);
		record->paths[i].sent += counts->paths[i].sent;
		record->paths[i].completed += counts->paths[i].completed;
		for (int way = 0; way < DIRECTIONS; way++)
			record->paths[i].lost[way] += counts->paths[i].lost[way];
	}
}
