/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "diagnose/evidence.h"
#include "diagnose/saved_windows.h"
#include "journal/journal_gap.h"
#include "journal/journal_reader.h"

/*
 * What journals tell of a fabric's health, in order of time. They come node by node and are too
 * large to sort in memory, so the edges' figures wait in a temporary file. Start from all zeroes.
 *
 * Times are cluster time or, for records without a date, count from their node's first record.
 */

/* What all records of one edge share. */
struct saved_edge {
	uint32_t senders[DIRECTIONS];
	int64_t usual_rtt_ns;          /* its best in the whole journal */
	int64_t window_ns, cadence_ns; /* its longest and its quickest */
	size_t successor;              /* the edge of the record after its last one */
};

/* What a host said of itself in a `health` or `core` record. It holds from at_ns on. */
struct saved_report {
	int64_t at_ns;
	uint32_t host, port;  /* the port is EVIDENCE_NONE in a poll core's report */
	char *outage;         /* of the port; NULL if it has none */
	double stalled_ratio; /* of the core; 0 if it keeps up */
};

/* One `route` record. The first for two ports holds from the beginning. */
struct saved_route {
	int64_t at_ns;
	off_t place;
	size_t bytes;
};

/* Cluster time less the wall clock, by which people read times. */
struct wall_offset {
	int64_t at_ns, offset_ns;
};

struct saved_history {
	struct evidence names; /* hosts and ports only */
	struct saved_edge *edges;
	struct saved_windows windows;
	struct saved_report *reports;
	struct saved_route *routes;
	size_t edge_count, report_count, route_count;
	int64_t since_ns, until_ns;          /* that the windows cover */
	int64_t last_window_ns;              /* when the last one begins */
	int64_t least_rtt_ns[STAMP_NIC + 1]; /* of all with such stamps, plus 1; or 0 */
	bool dated;
	char wall_node[NODE_NAME_SIZE]; /* the first that has wall records */
	struct wall_offset *wall_offsets;
	size_t wall_offset_count;
	struct gap_summary gaps;
	FILE *store; /* of the routes */
	off_t stored_bytes;
	int64_t *origins_ns; /* each undated node's first time */
	size_t origin_count, last_edge;
	struct name_numbers edge_numbers, origin_numbers, route_numbers;
};

/* Ends with NULL. */
extern const char *const saved_history_types[];

void saved_history_free(struct saved_history *history);
int saved_history_add(struct saved_history *history, const struct journal_entry *entry,
		      struct error *err);

/* After the last entry. */
int saved_history_sort(struct saved_history *history, struct error *err);
json_t *saved_history_load_route(const struct saved_history *history,
				 const struct saved_route *route, struct error *err);

/* By the wall clock, or as it is if the journal has no wall records. */
int64_t saved_history_wall_ns(const struct saved_history *history, int64_t cluster_ns);

/* `names` also serves as the evidence of one diagnosis after another. */
void saved_history_clear_evidence(struct saved_history *history, enum host_presence presence);

/* Returns the edge's place in it. */
size_t saved_history_add_evidence(struct saved_history *history, size_t edge,
				  const struct edge_figures *figures);
