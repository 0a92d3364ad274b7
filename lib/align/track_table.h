/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/json_scan.h"
#include "align/output_set.h"

/*
 * New numbers for one trace's processes and threads. They come from a counter that all traces
 * share, since Perfetto looks a thread up by its number alone when it names it.
 */

struct track {
	uint32_t pid, tid; /* tid is 0 for a process */
	bool named, used;
	const char *key; /* the old pid; for a thread, then a zero byte and the old tid */
	size_t pid_bytes, key_bytes;
};

/* Start from all zeroes. */
struct track_table {
	uint32_t last_number;
	struct byte_map by_key;
	struct track **tracks; /* in the order of their first events */
	size_t count;
	struct track *recent; /* most events are on the same thread as the one before */
};

/* The thread, or the process if `tid` is absent. */
int track_table_find(struct track_table *table, struct token pid, struct token tid,
		     struct track **found, struct error *err);

/*
 * Writes a metadata event, after a comma, for each track that the trace did not name itself. Then
 * empties the table for the next trace.
 */
void track_table_finish(struct track_table *table, const char *label, struct output_set *out);
