/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/* The `gap` record: a stretch of time for which some of a node's records cannot be had. */

enum gap_lack {
	LACKS_CLOCKS, /* clock, wall and timescale records */
	LACKS_EDGES,  /* edge records, and all other types but those three */
	LACKS_ALL,
};

enum gap_cause {
	GAP_REMOVED,     /* by rotation, or by hand */
	GAP_NOT_WRITTEN, /* the disk was full, failing or too slow */
	GAP_NO_ANSWER,
	GAP_PENDING, /* the node had yet to finish them */
	GAP_LEFT,    /* it was not asked, since it has left the fleet */
};

struct journal_gap {
	char node[NODE_NAME_SIZE];
	enum gap_lack lacks;
	enum gap_cause cause;
	int64_t since_ns, until_ns; /* as `logged_ns`; since_ns is INT64_MIN if it is unknown */
	bool has_wall_offset;
	int64_t wall_offset_ns; /* cluster time less the wall clock of the host that gathered it */
};

json_t *journal_gap_to_json(const struct journal_gap *gap);
int journal_gap_from_json(const json_t *json, struct journal_gap *gap, struct error *err);

/* Gaps for people: those of one node, lack and cause make one sentence. All zeroes is empty. */
struct gap_summary {
	struct gap_row *rows;
	size_t count;
	GHashTable *places; /* each row's index plus one */
};

void gap_summary_add(struct gap_summary *summary, const struct journal_gap *gap);
void gap_summary_clear(struct gap_summary *summary);

struct gap_sentence {
	char text[NODE_NAME_SIZE + 320];
};

/* "n1 lacks its edge, health and load records from ... to ...: they were removed ..." */
struct gap_sentence gap_summary_sentence(const struct gap_summary *summary, size_t row);
