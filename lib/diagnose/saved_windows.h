/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "diagnose/edge_figures.h"

/*
 * Sorts a journal's edge records by time, through a temporary file. Start from all zeroes.
 *
 * One edge's records mostly come in order, so they are stored in sorted runs, which are merged as
 * they are read back. Memory holds one run of each edge, and where the others are.
 */

/* One edge record. */
struct saved_window {
	size_t edge; /* numbered from 0, without holes */
	int64_t from_ns, until_ns;
	/* As from edge_figures_of(). usual_rtt_ns, outage_ns and unused paths are not kept. */
	struct edge_figures figures;
};

struct saved_windows {
	FILE *file;
	off_t file_bytes;
	uint64_t count;
	struct window_run *filling; /* one for each edge */
	struct window_run *stored;  /* the runs in the file */
	struct window_run **heap;   /* those that are being read, the earliest first */
	size_t edge_count, stored_count, heap_count, next_stored;
};

void saved_windows_free(struct saved_windows *windows);
int saved_windows_add(struct saved_windows *windows, const struct saved_window *window,
		      struct error *err);

/* After the last is added. */
int saved_windows_sort(struct saved_windows *windows, struct error *err);

/* When the next one begins; INT64_MAX if none is left. */
int64_t saved_windows_next_ns(const struct saved_windows *windows);

/* Takes the next, which must exist. Those that begin together come as they were added. */
int saved_windows_take(struct saved_windows *windows, struct saved_window *window,
		       struct error *err);
