/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/solver_fit.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "estimate/select_rank.h"

/*
 * A misfit is an edge's residual over its uncertainty, and the scale is the misfits' robust
 * deviation. Cauchy's weights let outliers fade over several passes. A last pass then drops them
 * and gives all the others their full weight, which wastes nothing on a network without any.
 */
#define MEDIAN_TO_DEVIATION 1.4826
#define CAUCHY_SCALES 2.4
#define OUTLIER_SCALES 6.0
/* However well others agree, an edge is dropped only from 5% of its delay, named from 10%. */
#define LEAST_SCALE 0.008
#define LEAST_NAMED_MISFIT 0.1
/* The passes end once no misfit moves by more than this many scales. */
#define SETTLED_SCALES 0.5
#define PASSES_MAX 24
/* Not 0, so that a node with nothing but outliers stays tied to the rest. */
#define OUTLIER_WEIGHT 1e-4

/* Conjugate gradients stop when the typical node is this near balance, in units of uncertainty. */
#define ROUGH_BALANCE 3e-4
#define FINE_BALANCE 2e-5
/* Reached only by long rings and chains, which then stay nearer to their start. */
#define STEPS_MAX 400

struct term {
	uint32_t src, dst;
	double weight;
};

struct observation {
	uint32_t edge;
	double value, uncertainty, misfit;
};

struct votes {
	uint32_t agreeing, all;
};

struct fit {
	uint32_t node_count;
	size_t count;
	struct term *terms;
	struct observation *observations;
	double *sizes;
	struct votes *votes;
	double *x;
	double *inverse_degree, *pull, *direction, *product;
	double scale;
};

static void
laplacian_times_direction(const struct fit *fit)
{
	memset(fit->product, 0, fit->node_count * sizeof(*fit->product));
	for (size_t i = 0; i < fit->count; i++) {
		const struct term *term = &fit->terms[i];
		double flow =
			term->weight * (fit->direction[term->dst] - fit->direction[term->src]);

		fit->product[term->dst] += flow;
		fit->product[term->src] -= flow;
	}
}

/* Sets the preconditioner and each node's net pull, and returns the pulls' weighted square. */
static double
start_balancing(const struct fit *fit)
{
	double imbalance = 0;

	memset(fit->inverse_degree, 0, fit->node_count * sizeof(*fit->inverse_degree));
	memset(fit->pull, 0, fit->node_count * sizeof(*fit->pull));
	for (size_t i = 0; i < fit->count; i++) {
		const struct term *term = &fit->terms[i];
		double residual =
			fit->observations[i].value - (fit->x[term->dst] - fit->x[term->src]);

		fit->pull[term->dst] += term->weight * residual;
		fit->pull[term->src] -= term->weight * residual;
		fit->inverse_degree[term->dst] += term->weight;
		fit->inverse_degree[term->src] += term->weight;
	}
	for (uint32_t n = 0; n < fit->node_count; n++) {
		if (fit->inverse_degree[n] > 0)
			fit->inverse_degree[n] = 1 / fit->inverse_degree[n];
		fit->direction[n] = fit->pull[n] * fit->inverse_degree[n];
		imbalance += fit->pull[n] * fit->direction[n];
	}
	return imbalance;
}

/*
 * Conjugate gradients with Jacobi's preconditioner. The reference floats with the rest: pinning it
 * would add one very slow mode, in which all other nodes move together.
 */
static void
balance(const struct fit *fit, double tolerance)
{
	double imbalance = start_balancing(fit);
	/* Rounding leaves a part that no step can remove, and chasing that would diverge. */
	double enough = MAX(tolerance * tolerance * fit->node_count, imbalance * 1e-16);

	for (int step = 0; step < STEPS_MAX && imbalance > enough; step++) {
		double curvature = 0, next = 0, length, carried;

		laplacian_times_direction(fit);
		for (uint32_t n = 0; n < fit->node_count; n++)
			curvature += fit->direction[n] * fit->product[n];
		if (!(curvature > 0))
			return;
		length = imbalance / curvature;
		for (uint32_t n = 0; n < fit->node_count; n++) {
			fit->x[n] += length * fit->direction[n];
			fit->pull[n] -= length * fit->product[n];
			next += fit->pull[n] * fit->pull[n] * fit->inverse_degree[n];
		}
		carried = next / imbalance;
		for (uint32_t n = 0; n < fit->node_count; n++)
			fit->direction[n] =
				fit->pull[n] * fit->inverse_degree[n] + carried * fit->direction[n];
		imbalance = next;
	}
}

static bool
is_outlier(const struct fit *fit, size_t i)
{
	return fabs(fit->observations[i].misfit) > OUTLIER_SCALES * fit->scale;
}

/* Updates the misfits and their scale, and returns the most that one moved. */
static double
measure(struct fit *fit)
{
	double moved = 0, median;

	for (size_t i = 0; i < fit->count; i++) {
		struct observation *seen = &fit->observations[i];
		double rise = fit->x[fit->terms[i].dst] - fit->x[fit->terms[i].src];
		double misfit = (seen->value - rise) / seen->uncertainty;

		moved = MAX(moved, fabs(misfit - seen->misfit));
		seen->misfit = misfit;
		fit->sizes[i] = fabs(misfit);
	}
	median = select_rank(fit->sizes, fit->count, fit->count / 2);
	fit->scale = MAX(MEDIAN_TO_DEVIATION * median, LEAST_SCALE);
	return moved;
}

static void
count_votes(const struct fit *fit)
{
	memset(fit->votes, 0, fit->node_count * sizeof(*fit->votes));
	for (size_t i = 0; i < fit->count; i++) {
		struct votes *src = &fit->votes[fit->terms[i].src];
		struct votes *dst = &fit->votes[fit->terms[i].dst];
		bool agrees = !is_outlier(fit, i);

		src->all++;
		dst->all++;
		src->agreeing += agrees;
		dst->agreeing += agrees;
	}
}

static void
set_weight(const struct fit *fit, size_t i, double share)
{
	fit->terms[i].weight =
		share / (fit->observations[i].uncertainty * fit->observations[i].uncertainty);
}

static double
cauchy_share(const struct fit *fit, size_t i)
{
	double scales = fit->observations[i].misfit / (CAUCHY_SCALES * fit->scale);

	return 1 / (1 + scales * scales);
}

static bool
lacks_majority(const struct fit *fit, uint32_t node)
{
	return 2 * fit->votes[node].agreeing <= fit->votes[node].all;
}

/* An outlier is named only if at least two edges at each of its ends agree with the fit. */
static bool
is_outvoted(const struct fit *fit, size_t i)
{
	return is_outlier(fit, i) && fabs(fit->observations[i].misfit) > LEAST_NAMED_MISFIT &&
	       fit->votes[fit->terms[i].src].agreeing >= 2 &&
	       fit->votes[fit->terms[i].dst].agreeing >= 2;
}

static void
fit_robustly(struct fit *fit, bool warm, bool *outvoted)
{
	/* Start from the last weights, except where most of a node's edges dispute them. */
	if (warm) {
		measure(fit);
		count_votes(fit);
		for (size_t i = 0; i < fit->count; i++) {
			bool afresh = lacks_majority(fit, fit->terms[i].src) ||
				      lacks_majority(fit, fit->terms[i].dst);

			set_weight(fit, i, afresh ? 1 : cauchy_share(fit, i));
		}
	}

	for (int pass = 0; pass < PASSES_MAX; pass++) {
		double moved;

		balance(fit, ROUGH_BALANCE);
		moved = measure(fit);
		if (moved <= SETTLED_SCALES * fit->scale)
			break;
		for (size_t i = 0; i < fit->count; i++)
			set_weight(fit, i, cauchy_share(fit, i));
	}

	/* The last pass drops the outliers. */
	count_votes(fit);
	for (size_t i = 0; i < fit->count; i++) {
		set_weight(fit, i, is_outlier(fit, i) ? OUTLIER_WEIGHT * cauchy_share(fit, i) : 1);
		if (outvoted != NULL)
			outvoted[fit->observations[i].edge] = is_outvoted(fit, i);
	}
	balance(fit, FINE_BALANCE);
}

int
system_fit(const struct solver_graph *graph, struct system *system, bool warm, bool *outvoted)
{
	const struct solver_problem *problem = graph->problem;
	size_t edges = problem->edge_count + 1, nodes = problem->node_count;
	g_autofree double *vectors = g_try_new0(double, 4 * nodes);
	g_autofree struct term *terms = g_try_new0(struct term, edges);
	g_autofree struct observation *observations = g_try_new0(struct observation, edges);
	g_autofree double *sizes = g_try_new0(double, edges);
	g_autofree struct votes *votes = g_try_new0(struct votes, nodes);
	struct fit fit = {
		.node_count = nodes,
		.terms = terms,
		.observations = observations,
		.sizes = sizes,
		.votes = votes,
		.x = system->x,
	};
	double origin;

	if (!vectors || !terms || !observations || !sizes || !votes)
		return -ENOMEM;
	fit.inverse_degree = vectors;
	fit.pull = vectors + nodes;
	fit.direction = vectors + 2 * nodes;
	fit.product = vectors + 3 * nodes;
	if (!warm)
		memset(fit.x, 0, nodes * sizeof(*fit.x));

	for (size_t e = 0; e < problem->edge_count; e++) {
		const struct solver_edge *edge = &problem->edges[e];

		if (!edge_counts(graph, e))
			continue;
		terms[fit.count] = (struct term){.src = edge->src, .dst = edge->dst};
		observations[fit.count] = (struct observation){
			.edge = e,
			.value = system->differences[e].value,
			.uncertainty = system->differences[e].uncertainty,
			.misfit = INFINITY,
		};
		set_weight(&fit, fit.count++, 1);
	}
	if (fit.count == 0)
		return 0;

	fit_robustly(&fit, warm, outvoted);
	origin = fit.x[problem->reference];
	for (uint32_t n = 0; n < nodes; n++)
		fit.x[n] -= origin;
	return 0;
}
