/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/solver_graph.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define TIME_LIMIT_NS (INT64_C(1) << 62)
/* No oscillator runs at half or twice the speed of another. */
#define DRIFT_LIMIT_PPB 5e8

struct search_entry {
	double distance;
	uint32_t node;
};

static bool
well_formed(const struct solver_problem *problem, const struct solver_edge *edge)
{
	const struct offset *offset = &edge->offset;

	return edge->src < problem->node_count && edge->dst < problem->node_count &&
	       edge->src != edge->dst && -TIME_LIMIT_NS < offset->t_ns &&
	       offset->t_ns < TIME_LIMIT_NS && -TIME_LIMIT_NS < offset->lo_ns &&
	       offset->lo_ns <= offset->ns && offset->ns <= offset->hi_ns &&
	       offset->hi_ns < TIME_LIMIT_NS && -DRIFT_LIMIT_PPB < offset->drift_lo_ppb &&
	       offset->drift_lo_ppb <= offset->drift_ppb &&
	       offset->drift_ppb <= offset->drift_hi_ppb && offset->drift_hi_ppb < DRIFT_LIMIT_PPB;
}

int
solver_graph_init(struct solver_graph *graph, const struct solver_problem *problem)
{
	const struct solver_edge *edges = problem->edges;
	uint32_t *first = calloc((size_t)problem->node_count + 1, sizeof(*first));

	*graph = (struct solver_graph){
		.problem = problem,
		.first_arc = first,
		.arcs = calloc(2 * problem->edge_count + 1, sizeof(*graph->arcs)),
		.states = calloc(problem->edge_count + 1, sizeof(*graph->states)),
		.reached = calloc(problem->node_count, sizeof(*graph->reached)),
	};
	if (first == NULL || graph->arcs == NULL || graph->states == NULL || graph->reached == NULL)
		return -ENOMEM;
	for (size_t e = 0; e < problem->edge_count; e++) {
		if (well_formed(problem, &edges[e])) {
			first[edges[e].src]++;
			first[edges[e].dst]++;
		} else {
			graph->states[e] = STATE_UNUSABLE;
		}
	}
	/* Each entry is now its node's end, and moves to the start as the arcs are filled in. */
	for (uint32_t n = 0; n < problem->node_count; n++)
		first[n + 1] += first[n];
	for (size_t e = problem->edge_count; e-- > 0;) {
		if (graph->states[e] == STATE_UNUSABLE)
			continue;
		graph->arcs[--first[edges[e].src]] = (struct arc){e, edges[e].dst, true};
		graph->arcs[--first[edges[e].dst]] = (struct arc){e, edges[e].src, false};
	}
	return 0;
}

void
solver_graph_clear(struct solver_graph *graph)
{
	free(graph->first_arc);
	free(graph->arcs);
	free(graph->states);
	free(graph->reached);
}

int
search_init(struct search *search, const struct solver_graph *graph)
{
	uint32_t node_count = graph->problem->node_count;

	*search = (struct search){
		.distances = calloc(node_count, sizeof(*search->distances)),
		.via = calloc(node_count, sizeof(*search->via)),
		.offered = calloc(node_count, sizeof(*search->offered)),
		.heap = calloc(2 * graph->problem->edge_count + 1, sizeof(*search->heap)),
	};
	if (!search->distances || !search->via || !search->offered || !search->heap)
		return -ENOMEM;
	for (uint32_t n = 0; n < node_count; n++)
		search->distances[n] = INFINITY;
	return 0;
}

void
search_clear(struct search *search)
{
	free(search->distances);
	free(search->via);
	free(search->offered);
	free(search->heap);
}

void
search_start(struct search *search, uint32_t node)
{
	while (search->offered_count > 0)
		search->distances[search->offered[--search->offered_count]] = INFINITY;
	search->heap_count = 0;
	search_offer(search, node, 0, NO_EDGE);
}

void
search_offer(struct search *search, uint32_t node, double distance, uint32_t via)
{
	size_t at;

	if (!(distance < search->distances[node]))
		return;
	if (isinf(search->distances[node]))
		search->offered[search->offered_count++] = node;
	search->distances[node] = distance;
	search->via[node] = via;
	at = search->heap_count++;
	for (; at > 0 && search->heap[(at - 1) / 2].distance > distance; at = (at - 1) / 2)
		search->heap[at] = search->heap[(at - 1) / 2];
	search->heap[at] = (struct search_entry){distance, node};
}

static struct search_entry
heap_pop(struct search *search)
{
	struct search_entry *heap = search->heap, top = heap[0], last = heap[--search->heap_count];
	size_t at = 0;

	for (size_t child = 1; child < search->heap_count; at = child, child = 2 * at + 1) {
		child += child + 1 < search->heap_count &&
			 heap[child + 1].distance < heap[child].distance;
		if (heap[child].distance >= last.distance)
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return top;
}

bool
search_next(struct search *search, uint32_t *node)
{
	while (search->heap_count > 0) {
		struct search_entry entry = heap_pop(search);

		/* An entry that a better offer overtook stays in the heap until now. */
		if (entry.distance == search->distances[entry.node]) {
			*node = entry.node;
			return true;
		}
	}
	return false;
}
