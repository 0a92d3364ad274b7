/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/solver_bounds.h"

#include <math.h>

#include "base/util.h"

/* Less than this is rounding. Ignoring it can only widen an interval. */
#define TOLERANCE 1e-5
#define NO_NODE UINT32_MAX

/* An edge that x does not satisfy: `high` would have to come down by `excess` against `low`. */
struct breach {
	uint32_t high, low;
	double excess;
};

/* How far the edge's far end may rise against its near end, which it now exceeds by `rise`. */
static inline double
room_beyond(const struct difference *difference, bool along, double rise)
{
	return (along ? difference->hi : -difference->lo) - rise;
}

static double
room(const struct solver_graph *graph, const struct system *system, uint32_t edge, bool along)
{
	double rise = edge_rise(graph, system->x, edge);

	return room_beyond(&system->differences[edge], along, along ? rise : -rise);
}

static bool
breached(const struct solver_graph *graph, const struct system *system, uint32_t edge,
	 struct breach *breach)
{
	const struct solver_edge *ends = &graph->problem->edges[edge];
	double over = -room(graph, system, edge, true), under = -room(graph, system, edge, false);

	*breach = over > under ? (struct breach){ends->dst, ends->src, over}
			       : (struct breach){ends->src, ends->dst, under};
	return breach->excess > TOLERANCE;
}

double
system_worst_breach(const struct solver_graph *graph, const struct system *system)
{
	struct breach breach;
	double worst = 0;

	for (size_t e = 0; e < graph->problem->edge_count; e++)
		if (edge_counts(graph, e) && breached(graph, system, e, &breach))
			worst = MAX(worst, breach.excess);
	return worst;
}

/* Searches from the started node, up to `limit`. Returns whether it came to `target`. */
static bool
spread(const struct solver_graph *graph, const struct system *system, bool outward, double limit,
       uint32_t target, struct search *search)
{
	uint32_t node;

	while (search_next(search, &node)) {
		for (uint32_t i = graph->first_arc[node]; i < graph->first_arc[node + 1]; i++) {
			const struct arc *arc = &graph->arcs[i];
			double rise = system->x[arc->to] - system->x[node], step, distance;

			/* In a large fleet, looking at an edge is a cache miss. */
			if (search->distances[arc->to] <= search->distances[node] ||
			    graph->states[arc->edge] != STATE_TRUSTED || !graph->reached[arc->to])
				continue;
			step = room_beyond(&system->differences[arc->edge], arc->along == outward,
					   outward ? rise : -rise);
			distance = search->distances[node] + MAX(step, 0);
			if (distance >= limit)
				continue;
			search_offer(search, arc->to, distance, arc->edge);
			if (arc->to == target)
				return true;
		}
	}
	return false;
}

/* Whether trusted edges forbid mending the breach: they would pull its low end down as well. */
static bool
contradicted(const struct solver_graph *graph, const struct system *system,
	     const struct breach *breach, struct search *search)
{
	search_start(search, breach->high);
	return spread(graph, system, true, breach->excess - TOLERANCE, breach->low, search);
}

/* Returns false if the edge closes a loop that cannot be true. All of that loop is then suspect. */
static bool
admit(struct solver_graph *graph, struct system *system, uint32_t edge, struct search *search)
{
	struct breach breach;

	if (!breached(graph, system, edge, &breach)) {
		graph->states[edge] = STATE_TRUSTED;
		return true;
	}
	if (contradicted(graph, system, &breach, search)) {
		graph->states[edge] = STATE_SUSPECT;
		for (uint32_t node = breach.low, via; (via = search->via[node]) != NO_EDGE;) {
			const struct solver_edge *ends = &graph->problem->edges[via];

			graph->states[via] = STATE_SUSPECT;
			node = ends->src == node ? ends->dst : ends->src;
		}
		return false;
	}

	for (uint32_t i = 0; i < search->offered_count; i++)
		system->x[search->offered[i]] -=
			breach.excess - search->distances[search->offered[i]];
	graph->states[edge] = STATE_TRUSTED;
	return true;
}

size_t
system_reconcile(struct solver_graph *graph, struct system *system, struct search *search)
{
	const struct solver_problem *problem = graph->problem;
	struct breach breach;
	size_t loops = 0;
	double origin;

	for (size_t e = 0; e < problem->edge_count; e++)
		if (edge_counts(graph, e) && breached(graph, system, e, &breach))
			graph->states[e] = STATE_PENDING;
	for (size_t e = 0; e < problem->edge_count; e++)
		if (graph->states[e] == STATE_PENDING)
			loops += !admit(graph, system, e, search);
	origin = system->x[problem->reference];
	for (uint32_t n = 0; n < problem->node_count; n++)
		system->x[n] -= origin;
	return loops;
}

size_t
system_convict(struct solver_graph *graph, const struct system *system, struct search *search)
{
	struct breach breach;
	size_t count = 0;

	for (size_t e = 0; e < graph->problem->edge_count; e++) {
		if (graph->states[e] == STATE_SUSPECT && breached(graph, system, e, &breach) &&
		    contradicted(graph, system, &breach, search)) {
			graph->states[e] = STATE_CONVICTED;
			count++;
		}
	}
	return count;
}

void
system_find_room(const struct solver_graph *graph, const struct system *system, bool above,
		 struct search *search)
{
	search_start(search, graph->problem->reference);
	spread(graph, system, above, INFINITY, NO_NODE, search);
}

static bool
dissents(const struct solver_graph *graph, const struct system *system, const struct arc *arc)
{
	struct breach breach;

	return graph->states[arc->edge] == STATE_CONVICTED && edge_placed(graph, arc->edge) &&
	       breached(graph, system, arc->edge, &breach);
}

/* Whether one move of the node that both arcs leave would satisfy them both. */
static bool
concur(const struct solver_graph *graph, const struct system *system, const struct arc *a,
       const struct arc *b)
{
	return room(graph, system, a->edge, a->along) + room(graph, system, b->edge, !b->along) >=
		       0 &&
	       room(graph, system, b->edge, b->along) + room(graph, system, a->edge, !a->along) >=
		       0;
}

static bool
seems_stepped(const struct solver_graph *graph, const struct system *system, uint32_t node)
{
	const struct arc *end = &graph->arcs[graph->first_arc[node + 1]];

	for (const struct arc *a = &graph->arcs[graph->first_arc[node]]; a < end; a++) {
		if (!dissents(graph, system, a))
			continue;
		for (const struct arc *b = a + 1; b < end; b++)
			if (b->to != a->to && dissents(graph, system, b) &&
			    concur(graph, system, a, b))
				return true;
	}
	return false;
}

size_t
system_isolate_steps(struct solver_graph *graph, const struct system *system)
{
	size_t count = 0;

	for (uint32_t n = 0; n < graph->problem->node_count; n++) {
		if (!seems_stepped(graph, system, n))
			continue;
		for (uint32_t i = graph->first_arc[n]; i < graph->first_arc[n + 1]; i++) {
			count += graph->states[graph->arcs[i].edge] == STATE_TRUSTED;
			graph->states[graph->arcs[i].edge] = STATE_CONVICTED;
		}
	}
	return count;
}
