/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "journal/journal_messages.h"

/*
 * Gathers a fleet's records for a span, from each node or else from those that keep copies, and
 * adds a `gap` record for whatever cannot be had. It does no I/O of its own.
 */

struct gather_io {
	void *context;
	/* -EHOSTUNREACH means that `holder` could not give its records. */
	int (*ask_page)(void *context, const char *holder, const struct page_request *request,
			struct journal_page *page, struct error *err);
	/* Converts time->wall_ns by this host's records of that instant. */
	int (*ask_time)(void *context, struct time_reply *time, struct error *err);
	/* Waits a little for windows that a node holds back. False once that has taken too long. */
	bool (*wait)(void *context);
	void (*write_lines)(void *context, const char *lines);
};

/* Start from all zeroes but the first three. */
struct gather {
	struct gather_io io;
	/*
	 * A set of the nodes that have left or never joined, or NULL. They are not asked. One of
	 * which the others' records show nothing was not running in the span, and leaves no gap.
	 */
	GHashTable *away;
	bool takes_former_members; /* any node that those records show counts as chosen, and away */
	struct page_request request;
	int64_t last_window_ns;   /* no window that the user asked for ends later */
	struct time_reply latest; /* the last that was asked for */
	struct gap_summary gaps;  /* the result; the caller clears it */
};

/* `list` is the text of --types, or NULL for all. */
int gather_choose_types(struct gather *gather, const char *list, struct error *err);

/*
 * Reads the texts of --since, which may be NULL, and --until. The span is widened to take in the
 * window that it ends in. Wait until cluster time has reached request.until_ns before gathering.
 */
int gather_choose_span(struct gather *gather, const char *since, const char *until,
		       struct time_reply now, int64_t window_ns, struct error *err);

/*
 * Both lists end with NULL. `nodes` may have repeats, and nodes that are no longer members.
 * `members` are those to ask for copies.
 */
int gather_records(struct gather *gather, const char *const *nodes, const char *const *members,
		   struct error *err);
