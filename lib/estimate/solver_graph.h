/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/solver_problem.h"

/* The network as the solver's parts share it. Private to them. */

#define NO_EDGE UINT32_MAX

enum edge_state {
	STATE_TRUSTED,
	STATE_PENDING,   /* not yet shown to fit the trusted edges */
	STATE_SUSPECT,   /* on a loop whose bounds cannot all be true */
	STATE_CONVICTED, /* contradicted by a second, separate path too */
	STATE_UNUSABLE,
};

/* An edge as seen from one of its ends. */
struct arc {
	uint32_t edge, to;
	bool along; /* from src to dst */
};

struct solver_graph {
	const struct solver_problem *problem;
	uint32_t *first_arc; /* node n has the arcs from first_arc[n] up to first_arc[n + 1] */
	struct arc *arcs;
	uint8_t *states; /* for each edge, an enum edge_state */
	bool *reached;   /* for each node: trusted edges join it to the reference */
};

/* What one edge says about x[dst] - x[src]. */
struct difference {
	double value, lo, hi;
	double uncertainty; /* in proportion to the likely error of `value` */
};

/* One quantity, offset or drift, across the network. x[reference] is 0. */
struct system {
	struct difference *differences;
	double *x;
};

int solver_graph_init(struct solver_graph *graph, const struct solver_problem *problem);
void solver_graph_clear(struct solver_graph *graph);

/* Whether the edge has a difference: it is well formed, and both its ends were reached. */
static inline bool
edge_placed(const struct solver_graph *graph, size_t edge)
{
	const struct solver_edge *ends = &graph->problem->edges[edge];

	return graph->states[edge] != STATE_UNUSABLE && graph->reached[ends->src] &&
	       graph->reached[ends->dst];
}

static inline bool
edge_counts(const struct solver_graph *graph, size_t edge)
{
	return graph->states[edge] == STATE_TRUSTED && edge_placed(graph, edge);
}

/* x[dst] - x[src] */
static inline double
edge_rise(const struct solver_graph *graph, const double *x, size_t edge)
{
	return x[graph->problem->edges[edge].dst] - x[graph->problem->edges[edge].src];
}

/* Dijkstra's search. The caller takes each node in turn and offers its neighbours. */
struct search {
	double *distances; /* INFINITY until offered */
	uint32_t *via;     /* the edge by which each node was best offered */
	uint32_t *offered; /* the nodes with a distance */
	uint32_t offered_count;
	struct search_entry *heap;
	size_t heap_count;
};

int search_init(struct search *search, const struct solver_graph *graph);
void search_clear(struct search *search);
void search_start(struct search *search, uint32_t node);
void search_offer(struct search *search, uint32_t node, double distance, uint32_t via);
bool search_next(struct search *search, uint32_t *node);
