/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "record/record.h"

/* Offsets against the truth. */
struct replay_score {
	uint64_t scored, unscored;
	uint64_t missed; /* the interval did not hold it */
	double squares_ns2, max_error_ns;
};

/* Boils a replay's records down to a row for each edge and for each node. */
struct replay_summary {
	GPtrArray *edges, *nodes; /* rows, in the order that they were first seen */
	GHashTable *edge_by_key, *node_by_name;
	struct replay_score score; /* of all rows */
};

void replay_summary_init(struct replay_summary *summary);
void replay_summary_clear(struct replay_summary *summary);

/* `true_ns` is the record's true offset, or NULL. */
void replay_summary_add_edge(struct replay_summary *summary, const struct edge_record *record,
			     const int64_t *true_ns);
void replay_summary_add_clock(struct replay_summary *summary, const struct clock_record *record,
			      const int64_t *true_ns);
void replay_summary_add_verdict(struct replay_summary *summary,
				const struct verdict_record *record);

/* Warns of nodes that got no offset at all, and of a bound that sparse stamps leave wide. */
void replay_summary_warn(const struct replay_summary *summary);

void replay_summary_print(const struct replay_summary *summary, bool as_json, FILE *out);
