/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/offset.h"

/* What the solver (solver.h) is given, and what it answers. */

enum edge_verdict {
	EDGE_AGREES,
	EDGE_OUTVOTED,    /* lopsided: its bounds still count, but its estimate does not */
	EDGE_SET_ASIDE,   /* its bounds cannot be true together with those of other edges */
	EDGE_UNREACHABLE, /* nothing joins it to the reference */
	EDGE_UNUSABLE,    /* malformed, or too far from the solve's instant to say anything */
};

/* Several may join the same two nodes, either way round. */
struct solver_edge {
	uint32_t src, dst;
	struct offset offset; /* dst minus src, at any recent time on the clock of src */
	/* Results */
	enum edge_verdict verdict;
	int64_t residual_ns; /* the edge's estimate minus the network's */
};

enum node_outcome {
	NODE_SOLVED,
	NODE_UNREACHABLE,
	NODE_CONTRADICTED, /* only edges that were set aside lead to it */
};

/*
 * The node's clock minus the reference's, when the reference's read the problem's t_ns. For a
 * clock record, see solver_node_on_own_clock().
 */
struct solver_node {
	enum node_outcome outcome;
	struct offset offset;
};

struct solver_problem {
	uint32_t node_count, reference;
	int64_t t_ns; /* on the reference's local clock; nearer the edges' times is tighter */
	double max_wander_ppb_per_s;
	struct solver_edge *edges;
	size_t edge_count;
};
