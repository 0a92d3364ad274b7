/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/solver_instant.h"

#include <string.h>

#include "base/util.h"

/* An offset known no better than to an hour places nothing. */
#define ANCHOR_WIDTH_MAX_NS 3.6e12
#define READING_LIMIT_NS 0x1p62
/* More than log1p() and a path's sums can lose. */
#define LOG_DRIFT_ROUNDING 1e-4
/* Keeps the weight of an edge with no width finite. */
#define LEAST_OFFSET_UNCERTAINTY_NS 10
#define LEAST_DRIFT_UNCERTAINTY_PPB 1

double
exact_difference(int64_t a, int64_t b)
{
	int64_t difference;

	return __builtin_sub_overflow(a, b, &difference) ? (double)a - (double)b
							 : (double)difference;
}

static double
width_ns(const struct offset *offset)
{
	return exact_difference(offset->hi_ns, offset->lo_ns);
}

/* Bounds spread ever faster with age, so those at the two ends cover every reading between. */
static struct offset
carry_to_instant(const struct solver_problem *problem, const struct offset *from,
		 const struct anchor *near)
{
	double wander = problem->max_wander_ppb_per_s;
	struct offset carried = offset_carry(from, problem->t_ns + near->ns, wander);
	struct offset early = offset_carry(from, problem->t_ns + near->lo_ns, wander);
	struct offset late = offset_carry(from, problem->t_ns + near->hi_ns, wander);

	carried.lo_ns = MIN(early.lo_ns, late.lo_ns);
	carried.hi_ns = MAX(early.hi_ns, late.hi_ns);
	carried.drift_lo_ppb = MIN(early.drift_lo_ppb, late.drift_lo_ppb);
	carried.drift_hi_ppb = MAX(early.drift_hi_ppb, late.drift_hi_ppb);
	return carried;
}

/* False if the arc says too little, or something absurd, about its far end. */
static bool
anchor_across(const struct solver_problem *problem, const struct arc *arc,
	      const struct anchor *near, struct anchor *far)
{
	struct offset step = problem->edges[arc->edge].offset;
	double offset_ns;

	if (!arc->along)
		step = offset_invert(&step, problem->max_wander_ppb_per_s);
	step = carry_to_instant(problem, &step, near);
	offset_ns = (double)near->ns + (double)step.ns;
	if (width_ns(&step) + (double)(near->hi_ns - near->lo_ns) > ANCHOR_WIDTH_MAX_NS ||
	    fabs(offset_ns) > READING_LIMIT_NS ||
	    fabs(offset_ns + (double)problem->t_ns) > READING_LIMIT_NS)
		return false;
	*far = (struct anchor){
		.ns = near->ns + step.ns,
		.lo_ns = near->lo_ns + step.lo_ns,
		.hi_ns = near->hi_ns + step.hi_ns,
		.log_drift = near->log_drift + log_drift(step.drift_ppb),
	};
	return true;
}

void
anchors_find(struct solver_graph *graph, struct search *search, struct anchor *anchors)
{
	const struct solver_problem *problem = graph->problem;
	uint32_t node;

	memset(graph->reached, 0, problem->node_count * sizeof(*graph->reached));
	anchors[problem->reference] = (struct anchor){0};
	search_start(search, problem->reference);
	while (search_next(search, &node)) {
		graph->reached[node] = true;
		for (uint32_t i = graph->first_arc[node]; i < graph->first_arc[node + 1]; i++) {
			const struct arc *arc = &graph->arcs[i];
			struct anchor far;

			/* Carrying only widens, so most arcs can be turned down without it. */
			if (graph->states[arc->edge] != STATE_TRUSTED || graph->reached[arc->to] ||
			    search->distances[node] + width_ns(&problem->edges[arc->edge].offset) >=
				    search->distances[arc->to] ||
			    !anchor_across(problem, arc, &anchors[node], &far) ||
			    (double)(far.hi_ns - far.lo_ns) >= search->distances[arc->to])
				continue;
			anchors[arc->to] = far;
			search_offer(search, arc->to, (double)(far.hi_ns - far.lo_ns), arc->edge);
		}
	}
}

static double
beyond_tree_ns(int64_t ns, const struct anchor *src, const struct anchor *dst)
{
	return (double)(__extension__((__int128)ns + src->ns - dst->ns));
}

/*
 * Asymmetry, the main error, grows with the path's delay, which is the edge's own half-width. What
 * carrying adds is a worst case that oscillators seldom come near, and counts for less.
 */
static double
offset_uncertainty_ns(const struct offset *measured, const struct offset *carried)
{
	double own_ns = width_ns(measured) / 2, added_ns = width_ns(carried) / 2 - own_ns;

	return sqrt(own_ns * own_ns + added_ns * added_ns / 4) + LEAST_OFFSET_UNCERTAINTY_NS;
}

void
edges_carry(const struct solver_graph *graph, const struct anchor *anchors, struct system *offsets,
	    struct system *drifts)
{
	const struct solver_problem *problem = graph->problem;

	for (size_t e = 0; e < problem->edge_count; e++) {
		if (!edge_placed(graph, e))
			continue;

		const struct solver_edge *edge = &problem->edges[e];
		const struct anchor *src = &anchors[edge->src], *dst = &anchors[edge->dst];
		struct offset now = carry_to_instant(problem, &edge->offset, src);
		double tree_drift = dst->log_drift - src->log_drift;

		offsets->differences[e] = (struct difference){
			.value = beyond_tree_ns(now.ns, src, dst),
			.lo = beyond_tree_ns(now.lo_ns, src, dst),
			.hi = beyond_tree_ns(now.hi_ns, src, dst),
			.uncertainty = offset_uncertainty_ns(&edge->offset, &now),
		};
		drifts->differences[e] = (struct difference){
			.value = log_drift(now.drift_ppb) - tree_drift,
			.lo = log_drift(now.drift_lo_ppb) - tree_drift - LOG_DRIFT_ROUNDING,
			.hi = log_drift(now.drift_hi_ppb) - tree_drift + LOG_DRIFT_ROUNDING,
			.uncertainty = (now.drift_hi_ppb - now.drift_lo_ppb) / 2 +
				       LEAST_DRIFT_UNCERTAINTY_PPB,
		};
	}
}

void
edges_allow_for(const struct solver_graph *graph, double error_ns, struct system *offsets)
{
	for (size_t e = 0; e < graph->problem->edge_count; e++) {
		const struct offset *offset = &graph->problem->edges[e].offset;
		double drift_ppb = MAX(fabs(offset->drift_lo_ppb), fabs(offset->drift_hi_ppb));

		offsets->differences[e].lo -= error_ns * drift_ppb * 1e-9;
		offsets->differences[e].hi += error_ns * drift_ppb * 1e-9;
	}
}
