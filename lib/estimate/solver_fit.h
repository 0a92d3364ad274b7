/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/solver_graph.h"

/*
 * Sets system->x to the robust, weighted least-squares fit of the edges that count. If `warm`, x
 * holds an earlier answer to start from. `outvoted`, unless NULL, gets a flag for each edge.
 * Private to the solver.
 */
int system_fit(const struct solver_graph *graph, struct system *system, bool warm, bool *outvoted);
