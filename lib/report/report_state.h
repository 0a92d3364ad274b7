/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "report/report.h"
#include "report/trend.h"

/*
 * The inside of a report. The page's times are milliseconds of cluster time or the reference's.
 * The page itself moves them to the wall clock.
 */

/* Things of one kind, found by name. */
struct series_list {
	json_t *places; /* by name */
	void **items;
	size_t count;
};

struct report {
	struct series_list clocks, edges, loads;
	json_t *events; /* by who and what */
	uint64_t events_left_out;
	struct gap_summary gaps;
	char wall_node[NODE_NAME_SIZE]; /* whose wall clock the page goes by */
	struct trend *wall_offsets;     /* cluster time less that */
	json_t *matrix;
	unsigned short random[3];
	bool simulated;
	int rc; /* the first failure, and in words: */
	struct error failure;
};

/* NULL if there is none. */
void *series_find(const struct series_list *list, const char *name);

/* Finds it, or makes one of zeroes. NULL after a failure. */
void *series_get(struct report *report, struct series_list *list, const char *name, size_t bytes);

/* How many points each series of the list gets, so that the page stays small. */
unsigned int series_points(const struct series_list *list);

/* Returns `pointer`, and notes that memory is short if it is NULL. */
void *report_allocated(struct report *report, void *pointer);

struct event {
	int64_t t_ns;      /* may be RECORD_UNDATED */
	const char *clock; /* the node whose clock that is on, or NULL if it is the page's time */
	const char *level; /* "note", "warning" or "error" */
	const char *who;
	bool lasts; /* for length_ns. One that starts where the last ended goes on with it */
	int64_t length_ns;
};

/* Events that read alike become one, with a count. */
void report_event(struct report *report, struct event event, const char *format, ...)
	PRINTF_LIKE(3);

int report_add_matrix(struct report *report, const json_t *matrix, struct error *err);

void report_add_wall(struct report *report, const struct wall_record *record, int64_t logged_ns);

/* Takes a `load` record. */
void report_add_load(struct report *report, const json_t *record, int64_t logged_ns);

/* What to add to a time on this node's clock; 0 if that is unknown. */
int64_t clock_shift_ns(const struct report *report, const char *node);

json_t *clocks_to_json(struct report *report);
json_t *edges_to_json(struct report *report);

void clock_series_free(void *series);
void edge_series_free(void *series);
