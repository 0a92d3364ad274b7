/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "report/report_state.h"

/* The sections of the page, each of which has a file of its own. */

int report_add_matrix(struct report *report, const json_t *json, struct error *err);
int report_add_load(struct report *report, const json_t *json, int64_t logged_ns,
		    struct error *err);

/* Takes any entry of a journal, or a matrix, for the verdict. */
int report_keep_evidence(struct report *report, const struct journal_entry *entry,
			 struct error *err);

/* What to add to a time on this node's clock; 0 if that is unknown. */
int64_t clock_shift_ns(const struct report *report, const char *node);

json_t *verdict_to_json(struct report *report);
json_t *clocks_to_json(struct report *report);
json_t *edges_to_json(struct report *report);
json_t *loads_to_json(struct report *report);

void clock_series_free(void *series);
void edge_series_free(void *series);
void load_series_free(void *series);
