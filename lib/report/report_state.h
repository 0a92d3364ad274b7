/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/name_numbers.h"
#include "diagnose/saved_history.h"
#include "diagnose/symptom.h"
#include "fabric/fabric_file.h"
#include "journal/journal_reader.h"
#include "report/trend.h"

/*
 * What the parts of a report share. The page's times are milliseconds of cluster time or the
 * reference's. The page itself moves them to the wall clock.
 */

/* Of each kind: clocks, edges and resources. */
#define REPORT_SERIES_MAX 32768

/* Things of one kind, found by name. */
struct series_list {
	struct name_numbers numbers;
	void **items;
	size_t count;
};

/* A line of the page's list of events. Its times are NAN if it is undated. */
struct event_row {
	char *level, *who, *text;
	char clock[NODE_NAME_SIZE];
	size_t count;
	double first, last;
};

struct report {
	struct series_list clocks, edges, loads;
	struct event_row *events;
	struct name_numbers event_numbers; /* by who and what */
	size_t event_count, events_left_out;
	struct gap_summary gaps;
	char wall_node[NODE_NAME_SIZE]; /* whose wall clock the page goes by */
	struct trend *wall_offsets;     /* cluster time less that clock */
	json_t *matrix;                 /* as the page takes it */
	unsigned short random[3];
	bool simulated;
	int rc; /* the first failure */
	struct error failure;

	/* For the verdict. If a diagnosis fails, the page says why and shows the rest. */
	struct health_limits limits;
	struct fabric_file *known; /* or NULL */
	struct saved_history history;
	json_t *matrix_diagnosis;
	bool matrix_failed; /* by its own `passed` */
	struct error history_failure, matrix_failure;
};

/* Finds it, or makes one of zeroes. NULL after a failure. */
void *series_get(struct report *report, struct series_list *list, const char *const *name,
		 size_t bytes);

/* How many points each series of the list gets, so that the page stays small. */
unsigned int series_points(const struct series_list *list);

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
