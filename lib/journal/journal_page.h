/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"
#include "journal/journal_gap.h"

/* Reads a span of a daemon's folder a page at a time, from any thread, while the daemon writes. */

#define JOURNAL_CURSOR_SIZE 128

struct journal_query {
	const char *folder;
	int64_t since_ns, until_ns; /* as `logged_ns`; INT64_MIN and INT64_MAX leave an end open */
	const char *const *types;   /* ends with NULL; NULL means all */
	const char *node;           /* whose records; NULL also gives those kept for others */
	const char *cursor;         /* from the last page; NULL or "" at first */
	size_t limit_bytes;         /* a page holds at least one line, even a longer one */
	bool lists_others;
};

struct journal_page {
	char *lines; /* whole lines, then a NUL */
	size_t bytes;
	struct journal_gap *gaps; /* in the node's own records, cut to the span */
	size_t gap_count;
	char **others; /* with lists_others: the other nodes of which the page passed such copies */
	size_t other_count;
	bool done;                        /* else ask again, even after an empty page */
	char cursor[JOURNAL_CURSOR_SIZE]; /* ASCII */
	/* The daemon sets these on a first page while it holds back `edge` records. */
	bool has_pending;
	int64_t pending_ns; /* the `logged_ns` that the oldest of them will have */
};

/*
 * Besides the span's own records, the pages hold the clock and wall records just outside it, which
 * interpolation needs, and the timescale records that lead up to it. -EINVAL: not a cursor.
 * A span with an open start begins at the oldest file, so files before that make no gap in it.
 */
int journal_read_page(const struct journal_query *query, struct journal_page *page,
		      struct error *err);

/* Adds what of the gap lies within the query's span. */
void journal_page_add_gap(struct journal_page *page, const struct journal_query *query,
			  struct journal_gap gap);

/* Frees the lines, the gaps and the others, and keeps the rest. */
void journal_page_clear(struct journal_page *page);
