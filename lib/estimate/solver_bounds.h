/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/solver_graph.h"

/*
 * The edges' bounds as difference constraints. Private to the solver.
 *
 * Once x lies within every bound, the room that it leaves on each arc is not negative, so that
 * Dijkstra's search finds the shortest paths. The fit nearly always gives such an x at once.
 */

/* The most by which x lies outside the bounds of an edge that counts, or 0. */
double system_worst_breach(const struct solver_graph *graph, const struct system *system);

/*
 * Moves x within the bounds of all trusted edges. Where a loop makes that impossible, all its edges
 * become suspects, so what remains is true whichever of them is wrong. Returns how many loops.
 */
size_t system_reconcile(struct solver_graph *graph, struct system *system, struct search *search);

/* After that: convicts the suspects that the trusted edges still contradict. Returns how many. */
size_t system_convict(struct solver_graph *graph, const struct system *system,
		      struct search *search);

/* After that: search->distances become how far above x, or below it, each node's truth can lie. */
void system_find_room(const struct solver_graph *graph, const struct system *system, bool above,
		      struct search *search);

/*
 * Two convicted edges from different neighbours that put a node in the same other place suggest
 * that its clock stepped, and that its other edges are merely older. Convicts those too, and
 * returns how many.
 */
size_t system_isolate_steps(struct solver_graph *graph, const struct system *system);
