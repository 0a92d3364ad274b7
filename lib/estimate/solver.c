/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/solver.h"

#include <assert.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "base/nanotime.h"
#include "estimate/solver_bounds.h"
#include "estimate/solver_fit.h"
#include "estimate/solver_instant.h"

/*
 * A round places, fits and reconciles the trusted edges. One that sets edges aside needs another,
 * since the instants may have rested on them. In the first few, convicting an edge gives the other
 * suspects a new hearing. If the last still finds contradictions, no node gets a figure.
 */
#define ROUNDS_WITH_APPEAL 8
#define ROUNDS_MAX 16
/* An older answer is no better a start than none. */
#define WARM_AGE_MAX_NS (30 * NS_PER_S)
/* Offset bounds are sums of whole nanoseconds. This is far more than the rounding on the way. */
#define WHOLE_NS_TOLERANCE 1e-2

const char *const edge_verdict_names[] = {"agrees", "outvoted", "set_aside", "unreachable",
					  "unusable"};
const char *const node_outcome_names[] = {"ok", "unreachable", "contradiction", NULL};

struct solver {
	struct solver_node *last;
	uint32_t last_count, last_reference;
};

struct solve {
	struct solver_graph graph;
	struct search search;
	struct anchor *anchors;
	struct system offsets, drifts;
	bool *outvoted;
};

struct solver *
solver_create(void)
{
	return g_new0(struct solver, 1);
}

void
solver_destroy(struct solver *solver)
{
	if (solver != NULL)
		free(solver->last);
	g_free(solver);
}

static bool
system_init(struct system *system, const struct solver_problem *problem)
{
	system->differences = calloc(problem->edge_count + 1, sizeof(*system->differences));
	system->x = calloc(problem->node_count, sizeof(*system->x));
	return system->differences != NULL && system->x != NULL;
}

/* Starts both systems from the last answer, if that is one to the same question. */
static bool
start_warm(struct solve *solve, const struct solver *solver)
{
	const struct solver_problem *problem = solve->graph.problem;

	if (solver->last_count != problem->node_count ||
	    solver->last_reference != problem->reference ||
	    fabs(exact_difference(problem->t_ns, solver->last[problem->reference].offset.t_ns)) >
		    WARM_AGE_MAX_NS)
		return false;
	for (uint32_t n = 0; n < problem->node_count; n++) {
		const struct anchor *anchor = &solve->anchors[n];
		struct offset last;

		if (solver->last[n].outcome != NODE_SOLVED || !solve->graph.reached[n])
			continue;
		last = offset_carry(&solver->last[n].offset, problem->t_ns, 0);
		/* Beyond the tree's bounds it is another clock, or this one has stepped. */
		if (last.ns < anchor->lo_ns || last.ns > anchor->hi_ns)
			continue;
		solve->offsets.x[n] = (double)(last.ns - anchor->ns);
		solve->drifts.x[n] = log_drift(last.drift_ppb) - anchor->log_drift;
	}
	return true;
}

/*
 * A grossly false edge in the tree has its followers' edges carried to a wrong instant, which makes
 * them slightly false too. So gross errors are judged first, with room for that.
 */
static size_t
reconcile_gross_errors(struct solve *solve)
{
	double worst_ns = system_worst_breach(&solve->graph, &solve->offsets);
	size_t loops;

	if (worst_ns == 0)
		return 0;
	edges_allow_for(&solve->graph, 2 * worst_ns, &solve->offsets);
	loops = system_reconcile(&solve->graph, &solve->offsets, &solve->search);
	if (loops == 0)
		edges_carry(&solve->graph, solve->anchors, &solve->offsets, &solve->drifts);
	return loops;
}

/* Returns 1 if the trusted edges agree, 0 if it set some aside, or -ENOMEM. */
static int
run_round(struct solve *solve, bool warm, bool with_appeal)
{
	struct solver_graph *graph = &solve->graph;
	const struct system *failed = NULL;

	edges_carry(graph, solve->anchors, &solve->offsets, &solve->drifts);
	if (system_fit(graph, &solve->offsets, warm, solve->outvoted) < 0 ||
	    system_fit(graph, &solve->drifts, warm, NULL) < 0)
		return -ENOMEM;
	if (reconcile_gross_errors(solve) > 0 ||
	    system_reconcile(graph, &solve->offsets, &solve->search) > 0)
		failed = &solve->offsets;
	else if (system_reconcile(graph, &solve->drifts, &solve->search) > 0)
		failed = &solve->drifts;

	/* Once an edge is convicted, the other suspects get a new hearing. */
	if (failed != NULL && with_appeal && system_convict(graph, failed, &solve->search) > 0)
		for (size_t e = 0; e < graph->problem->edge_count; e++)
			if (graph->states[e] == STATE_SUSPECT)
				graph->states[e] = STATE_TRUSTED;
	return failed == NULL && system_isolate_steps(graph, &solve->offsets) == 0;
}

static int
run_rounds(struct solve *solve, const struct solver *solver, struct solver_node *nodes)
{
	struct solver_graph *graph = &solve->graph;
	const struct solver_problem *problem = graph->problem;
	int rc;

	anchors_find(graph, &solve->search, solve->anchors);
	for (uint32_t n = 0; n < problem->node_count; n++)
		nodes[n] = (struct solver_node){
			.outcome = graph->reached[n] ? NODE_CONTRADICTED : NODE_UNREACHABLE,
			.offset.t_ns = problem->t_ns,
		};
	rc = run_round(solve, start_warm(solve, solver), true);
	for (int round = 1; rc == 0; round++) {
		for (size_t e = 0; e < problem->edge_count && round == ROUNDS_MAX; e++)
			if (edge_counts(graph, e))
				graph->states[e] = STATE_SUSPECT;
		anchors_find(graph, &solve->search, solve->anchors);
		rc = run_round(solve, false, round < ROUNDS_WITH_APPEAL);
	}
	return MIN(rc, 0);
}

static void
report_bound(struct solve *solve, bool above, struct solver_node *nodes)
{
	const struct solver_graph *graph = &solve->graph;
	const double *room = solve->search.distances;

	system_find_room(graph, &solve->offsets, above, &solve->search);
	for (uint32_t n = 0; n < graph->problem->node_count; n++) {
		double x = solve->offsets.x[n];

		if (graph->reached[n] && above)
			nodes[n].offset.hi_ns = solve->anchors[n].ns +
						(int64_t)ceil(x + room[n] - WHOLE_NS_TOLERANCE);
		else if (graph->reached[n])
			nodes[n].offset.lo_ns = solve->anchors[n].ns +
						(int64_t)floor(x - room[n] + WHOLE_NS_TOLERANCE);
	}
	system_find_room(graph, &solve->drifts, above, &solve->search);
	for (uint32_t n = 0; n < graph->problem->node_count; n++) {
		double logarithm = solve->anchors[n].log_drift + solve->drifts.x[n];

		if (graph->reached[n] && above)
			nodes[n].offset.drift_hi_ppb = drift_from_log(logarithm + room[n]);
		else if (graph->reached[n])
			nodes[n].offset.drift_lo_ppb = drift_from_log(logarithm - room[n]);
	}
}

static enum edge_verdict
verdict_on(const struct solve *solve, size_t e)
{
	const struct solver_graph *graph = &solve->graph;
	const struct solver_edge *edge = &graph->problem->edges[e];

	if (graph->states[e] == STATE_UNUSABLE)
		return EDGE_UNUSABLE;
	if (graph->states[e] != STATE_TRUSTED)
		return EDGE_SET_ASIDE;
	if (graph->reached[edge->src] != graph->reached[edge->dst])
		return EDGE_UNUSABLE;
	if (!graph->reached[edge->src])
		return EDGE_UNREACHABLE;
	return solve->outvoted[e] ? EDGE_OUTVOTED : EDGE_AGREES;
}

static void
report(struct solve *solve, struct solver_node *nodes)
{
	const struct solver_graph *graph = &solve->graph;
	const struct solver_problem *problem = graph->problem;

	report_bound(solve, false, nodes);
	report_bound(solve, true, nodes);
	for (uint32_t n = 0; n < problem->node_count; n++) {
		const struct anchor *anchor = &solve->anchors[n];

		if (!graph->reached[n])
			continue;
		nodes[n].outcome = NODE_SOLVED;
		nodes[n].offset.ns = anchor->ns + llround(solve->offsets.x[n]);
		nodes[n].offset.drift_ppb = drift_from_log(anchor->log_drift + solve->drifts.x[n]);
	}

	for (size_t e = 0; e < problem->edge_count; e++) {
		double residual_ns = 0;

		if (edge_placed(graph, e))
			residual_ns = solve->offsets.differences[e].value -
				      edge_rise(graph, solve->offsets.x, e);
		problem->edges[e].verdict = verdict_on(solve, e);
		problem->edges[e].residual_ns = llround(CLAMPED(residual_ns, -0x1p62, 0x1p62));
	}
}

int
solver_solve(struct solver *solver, const struct solver_problem *problem, struct solver_node *nodes)
{
	struct solve solve = {
		.anchors = calloc(problem->node_count, sizeof(*solve.anchors)),
		.outvoted = calloc(problem->edge_count + 1, sizeof(*solve.outvoted)),
	};
	int rc = -ENOMEM;

	assert(problem->reference < problem->node_count);
	if (solve.anchors != NULL && solve.outvoted != NULL &&
	    system_init(&solve.offsets, problem) && system_init(&solve.drifts, problem) &&
	    solver_graph_init(&solve.graph, problem) == 0 &&
	    search_init(&solve.search, &solve.graph) == 0)
		rc = run_rounds(&solve, solver, nodes);
	if (rc == 0) {
		report(&solve, nodes);

		/* The next solve starts from this answer, if there is memory to keep it. */
		free(solver->last);
		solver->last = calloc(problem->node_count, sizeof(*nodes));
		solver->last_count = solver->last != NULL ? problem->node_count : 0;
		solver->last_reference = problem->reference;
		if (solver->last != NULL)
			memcpy(solver->last, nodes, problem->node_count * sizeof(*nodes));
	}

	solver_graph_clear(&solve.graph);
	search_clear(&solve.search);
	free(solve.anchors);
	free(solve.offsets.differences);
	free(solve.offsets.x);
	free(solve.drifts.differences);
	free(solve.drifts.x);
	free(solve.outvoted);
	return rc;
}

struct offset
solver_node_on_own_clock(const struct offset *solved, double max_wander_ppb_per_s)
{
	struct offset inverse = offset_invert(solved, max_wander_ppb_per_s);

	return (struct offset){
		.t_ns = inverse.t_ns,
		.ns = -inverse.ns,
		.lo_ns = -inverse.hi_ns,
		.hi_ns = -inverse.lo_ns,
		.drift_ppb = -inverse.drift_ppb,
		.drift_lo_ppb = -inverse.drift_hi_ppb,
		.drift_hi_ppb = -inverse.drift_lo_ppb,
	};
}
