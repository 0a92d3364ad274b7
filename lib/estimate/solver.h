/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/offset.h"

/*
 * Turns offsets between pairs of nodes into each node's offset from a reference. Estimates come
 * from a robust least-squares fit, and intervals from shortest paths over the edges' bounds.
 *
 * A solver keeps its last answer, from which the next solve starts. Nodes and edges
 * may come and go between solves. Use it from one thread at a time.
 */
struct solver;

enum edge_verdict {
	EDGE_AGREES,
	EDGE_OUTVOTED,    /* lopsided: its bounds still count, but its estimate does not */
	EDGE_SET_ASIDE,   /* its bounds cannot be true together with those of other edges */
	EDGE_UNREACHABLE, /* nothing joins it to the reference */
	EDGE_UNUSABLE,    /* malformed, or too far from the solve's instant to say anything */
};

/* "agrees", "outvoted", "set_aside", "unreachable" and "unusable" */
extern const char *const edge_verdict_names[];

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

/* "ok", "unreachable" and "contradiction", as in a clock record's status; then NULL. */
extern const char *const node_outcome_names[];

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

struct solver *solver_create(void);
void solver_destroy(struct solver *solver);

/* Fills in nodes[node_count] and each edge's results. Fails only with -ENOMEM. */
int solver_solve(struct solver *solver, const struct solver_problem *problem,
		 struct solver_node *nodes);

/* A solved offset as struct clock_record holds it: the same sign, but on the node's own clock. */
struct offset solver_node_on_own_clock(const struct offset *solved, double max_wander_ppb_per_s);
