/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "overview/incident.h"

/*
 * The fleet's incidents on one host: a file of `incident` records, one a line, and an index in
 * memory. Stores that trade their records in any order come to hold the same. Every call may wait
 * for the disk, and one thread at a time may make them.
 */
struct incident_store;

/* Not *.jsonl, so that commands which read a state folder as a journal pass over it. */
#define INCIDENTS_FILE "incidents.log"
#define INCIDENTS_VERSION 1

/* The file need not exist. Beyond most_bytes, the incidents that ended first are dropped. */
int incident_store_open(const char *folder, int64_t most_bytes, struct incident_store **opened,
			struct error *err);
void incident_store_close(struct incident_store *store);

/* Takes lines of records, and returns how many were news. They wait in memory for a flush. */
size_t incident_store_add(struct incident_store *store, const char *lines);

/* What it cannot write is still read and traded, and is tried again by the next flush. */
int incident_store_flush(struct incident_store *store, struct error *err);

/* Which records it has: from each writer's run_id to the serial up to which none is missing. */
json_t *incident_store_marks(const struct incident_store *store);

/*
 * What a store with those marks lacks, as an object with `lines`. The last such page also has
 * `complete`, the marks that the taker has reached by it.
 */
json_t *incident_store_give(const struct incident_store *store, const json_t *marks);

/* Returns as incident_store_add() does. */
size_t incident_store_take(struct incident_store *store, const json_t *page);

/* An array of the records that a new reference needs: see ledger_recall(). */
json_t *incident_store_recall(const struct incident_store *store, int64_t now_ns);

/* An entry of the index. It lasts until the store next changes. */
struct stored_incident {
	struct incident head; /* without `node`, `drops` and `fault`; equal texts are one pointer */
	int64_t offset;
	uint32_t bytes;
	bool has_drops, is_superseded;
};

/* Each incident's newest record, in no order. Release it with g_ptr_array_unref(). */
GPtrArray *incident_store_index(const struct incident_store *store);

/* The whole record, or NULL if it cannot be read. */
json_t *incident_store_read(const struct incident_store *store,
			    const struct stored_incident *entry);

struct store_facts {
	size_t incidents, damaged_lines;
	int64_t dropped_before_ns; /* those that ended earlier may be gone; else INT64_MIN */
};

struct store_facts incident_store_facts(const struct incident_store *store);
