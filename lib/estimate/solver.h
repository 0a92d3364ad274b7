/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/solver_problem.h"

/*
 * Turns offsets between pairs of nodes into each node's offset from a reference. Estimates come
 * from a robust least-squares fit, and intervals from shortest paths over the edges' bounds.
 *
 * A solver keeps its last answer, from which the next solve starts. Nodes and edges
 * may come and go between solves. Use it from one thread at a time.
 */
struct solver;

/* "agrees", "outvoted", "set_aside", "unreachable" and "unusable" */
extern const char *const edge_verdict_names[];

/* "ok", "unreachable" and "contradiction", as in a clock record's status; then NULL. */
extern const char *const node_outcome_names[];

struct solver *solver_create(void);
void solver_destroy(struct solver *solver);

/* Fills in nodes[node_count] and each edge's results. Fails only with -ENOMEM. */
int solver_solve(struct solver *solver, const struct solver_problem *problem,
		 struct solver_node *nodes);

/* A solved offset as struct clock_record holds it: the same sign, but on the node's own clock. */
struct offset solver_node_on_own_clock(const struct offset *solved, double max_wander_ppb_per_s);
