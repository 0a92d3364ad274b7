/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record.h"

/*
 * Solves a network after the fact, once for each window of the reference. Every solve takes from
 * each edge the window that holds its instant, so no offset is carried over a step or a gap.
 * A node that rebooted counts as another clock. Each window of an edge costs 72 bytes.
 */
struct solver_history;

struct solver_history *solver_history_create(void);
void solver_history_destroy(struct solver_history *history);

/* Takes the names, boot ids and `simulated`. Returns the edge's index. */
int solver_history_add_edge(struct solver_history *history, const struct edge_record *identity);

int solver_history_add_window(struct solver_history *history, int edge,
			      const struct edge_record *record);

/* A node that nothing joins to the reference gets no record, since its clock cannot be dated. */
struct history_sink {
	void *context;
	void (*clock)(void *context, const struct clock_record *record);
	void (*verdict)(void *context, const struct verdict_record *record);
};

/* NULL for `reference` means the first node that was added. -EINVAL: there is no such node. */
int solver_history_solve(struct solver_history *history, const char *reference,
			 double max_wander_ppb_per_s, const struct history_sink *sink,
			 struct error *err);
