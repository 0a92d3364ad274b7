/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "diagnose/symptom.h"
#include "fabric/fabric_file.h"
#include "journal/journal_reader.h"

/*
 * Boils records down to one HTML page that needs no other file. Each clock record costs 48 bytes
 * until the end; an edge costs at most 200 KB however many records it has. The verdict costs
 * what diagnose_files() does.
 */
struct report;
struct report_edge;

struct report *report_create(void);
void report_destroy(struct report *report);

/* At most once, before any reading. Limits are as for diagnose_files(); `known` may be NULL. */
void report_judge_by(struct report *report, struct health_limits limits, struct fabric_file *known);

/* Journals and at most one saved matrix. `paths` are as for journal_read(). */
int report_read_journal(struct report *report, const char *const *paths, struct error *err);

/* These keep any failure for report_write(). */
void report_add_clock(struct report *report, const struct clock_record *record, int64_t logged_ns);
void report_add_window(struct report *report, const struct edge_record *record, int64_t logged_ns);
void report_add_verdict(struct report *report, const struct verdict_record *record);

/* Finds or makes the edge with these ends. NULL after a failure. */
struct report_edge *report_edge(struct report *report, const struct edge_record *ends);

/* Keeps a sample of an edge's exchanges. Each must come before the window that it falls in. */
void report_add_exchange(struct report *report, struct report_edge *edge,
			 const struct exchange *exchange);

/* Once. Writes nothing if it fails: -EINVAL if there is nothing to show, or too much. */
int report_write(struct report *report, const char *title, FILE *out, struct error *err);
