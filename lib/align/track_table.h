/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "align/json_scan.h"
#include "align/output_set.h"

/*
 * New numbers for one trace's processes and threads. They come from a counter that all traces
 * share, since Perfetto looks a thread up by its number alone when it names it.
 */

#define TRACKS_MAX 100000
#define TRACK_KEY_SIZE 1024

struct track {
	uint32_t pid, tid; /* tid is 0 for a process */
	bool named, used;
};

struct track_table {
	uint32_t *last_number;
	json_t *index_by_key; /* the old pid, or that and a zero byte and the old tid */
	struct track *tracks;
	size_t count;
	/* Most events are on the same thread as the one before. */
	char recent_key[TRACK_KEY_SIZE];
	size_t recent_pid_bytes, recent_bytes, recent_index;
};

/* The thread, or the process if `tid` is absent. It lasts until the next call. */
int track_table_find(struct track_table *table, struct token pid, struct token tid,
		     struct track **found, struct error *err);

/* Writes a metadata event, after a comma, for each track that the trace did not name itself. */
void track_table_name_rest(const struct track_table *table, const char *label,
			   struct output_set *out);

/* Makes it ready for the next trace. */
void track_table_clear(struct track_table *table);
