/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <math.h>

#include "estimate/solver_graph.h"

/*
 * Brings all edges to the instant of the solve. Private to the solver.
 *
 * An edge is dated on the clock of its src, so carrying it takes that clock's reading at the
 * instant, which is itself an unknown. A spanning tree gives each reading roughly, with certain
 * bounds, and an edge is widened to hold anywhere within them. The systems then solve for small
 * corrections to the tree, which doubles hold exactly.
 */

/* A node's clock minus the reference's, by the tree. */
struct anchor {
	int64_t ns, lo_ns, hi_ns;
	double log_drift;
};

/* Rates multiply along a path, so their logarithms add. The unit is about 1 ppb. */
static inline double
log_drift(double drift_ppb)
{
	return drift_ppb > -1e9 ? log1p(drift_ppb * 1e-9) * 1e9 : -INFINITY;
}

static inline double
drift_from_log(double logarithm)
{
	return expm1(logarithm * 1e-9) * 1e9;
}

/* Grows the tree along the trusted edges with the tightest bounds, and sets graph->reached. */
void anchors_find(struct solver_graph *graph, struct search *search, struct anchor *anchors);

/* Fills in the differences of every edge between reached nodes. */
void edges_carry(const struct solver_graph *graph, const struct anchor *anchors,
		 struct system *offsets, struct system *drifts);

/* Widens the carried offsets to hold even if the tree's readings are wrong by `error_ns`. */
void edges_allow_for(const struct solver_graph *graph, double error_ns, struct system *offsets);

/* a - b, exact if the result is below 2^53. */
double exact_difference(int64_t a, int64_t b);
