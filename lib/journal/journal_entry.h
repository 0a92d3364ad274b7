/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record.h"

/* A record as readers get it. The types that make up most of a journal come as structs. */

/* In place of logged_ns, for a record that has only the time of its own node's clock. */
#define RECORD_UNDATED INT64_MIN

enum entry_kind {
	ENTRY_EDGE,
	ENTRY_CLOCK,
	ENTRY_WALL,
	ENTRY_OTHER,
	ENTRY_MATRIX, /* a whole file from `sonde matrix --json` */
};

struct journal_entry {
	enum entry_kind kind;
	int64_t logged_ns;
	union {
		struct edge_record edge;
		struct clock_record clock;
		struct wall_record wall;
		const json_t *json; /* for the other two kinds */
	};
};

/* The `type` of each kind before ENTRY_OTHER. */
extern const char *const entry_types[ENTRY_OTHER];
enum entry_kind entry_kind_of(const char *type);

/* `logged_ns`, of a struct journal_entry. */
extern const struct field logged_fields[];

/* Fills in all of an entry from a record, which must outlive it. */
int journal_entry_from_json(const json_t *record, struct journal_entry *entry, struct error *err);
