/* SPDX-License-Identifier: BSD-3-Clause */
/* time_solver NODES FALSE_EDGES: prints the time of cold and warm solves, and their error. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/nanotime.h"
#include "estimate/solver.h"
#include "fleet/graph.h"
#include "seeded.h"

#define REFRESH_NS (250 * NS_PER_MS)
#define PATH_NS 2000
#define SOLVES 5

struct true_clock {
	int64_t origin_ns;
	double rate_error;
};

struct bench {
	struct seeded random;
	struct true_clock *clocks;
	double *asymmetries_ns;
	struct solver_problem problem;
	struct solver_node *nodes;
	size_t false_edges;
};

static int64_t
reading_ns(const struct true_clock *clock, int64_t true_ns)
{
	return clock->origin_ns + true_ns + llround((double)true_ns * clock->rate_error);
}

static void
lay_out(struct bench *bench)
{
	const struct graph graph = {.member_count = bench->problem.node_count};
	size_t count;
	struct graph_edge *edges = graph_edges(&graph, GRAPH_ALL_MEMBERS, 0, 1, &count);

	for (uint32_t n = 0; n < graph.member_count; n++) {
		bench->clocks[n].origin_ns =
			(int64_t)seeded_below(&bench->random, 86400 * NS_PER_S);
		bench->clocks[n].rate_error = seeded_uniform(&bench->random, -30e-6, 30e-6);
	}
	for (size_t i = 0; i < count; i++) {
		bench->asymmetries_ns[i] = seeded_uniform(&bench->random, -100, 100) +
					   6000 * seeded_chance(&bench->random, 0.05);
		bench->problem.edges[i] = (struct solver_edge){edges[i].src, edges[i].dst};
	}
	bench->problem.edge_count = count;
	free(edges);
}

static void
measure_edges(struct bench *bench, int64_t now_ns)
{
	bench->problem.t_ns = reading_ns(&bench->clocks[0], now_ns);
	for (size_t e = 0; e < bench->problem.edge_count; e++) {
		struct solver_edge *edge = &bench->problem.edges[e];
		const struct true_clock *src = &bench->clocks[edge->src];
		const struct true_clock *dst = &bench->clocks[edge->dst];
		int64_t true_ns = now_ns - (int64_t)seeded_below(&bench->random, REFRESH_NS);
		int64_t ns = reading_ns(dst, true_ns) - reading_ns(src, true_ns);
		double asymmetry_ns = bench->asymmetries_ns[e] + seeded_normal(&bench->random, 2);
		double drift_ppb = ((1 + dst->rate_error) / (1 + src->rate_error) - 1) * 1e9;

		if (e % 37 == 0 && e / 37 < bench->false_edges)
			ns += 250 * NS_PER_MS + (int64_t)e * NS_PER_MS;
		edge->offset = (struct offset){
			.t_ns = reading_ns(src, true_ns),
			.ns = ns + llround(asymmetry_ns / 2),
			.lo_ns = ns - PATH_NS,
			.hi_ns = ns + PATH_NS + llround(asymmetry_ns),
			.drift_ppb = drift_ppb + seeded_normal(&bench->random, 1),
			.drift_lo_ppb = drift_ppb - 1500,
			.drift_hi_ppb = drift_ppb + 1500,
		};
	}
}

/* NAN if any node has no interval, or a wrong one. */
static double
rms_error_ns(const struct bench *bench, int64_t now_ns)
{
	double squares = 0;

	for (uint32_t n = 0; n < bench->problem.node_count; n++) {
		const struct offset *got = &bench->nodes[n].offset;
		int64_t true_ns = reading_ns(&bench->clocks[n], now_ns) - bench->problem.t_ns;

		if (bench->nodes[n].outcome != NODE_SOLVED || true_ns < got->lo_ns ||
		    true_ns > got->hi_ns)
			return NAN;
		squares += pow((double)(got->ns - true_ns), 2);
	}
	return sqrt(squares / bench->problem.node_count);
}

static void
time_solve(struct bench *bench, struct solver *solver, const char *start, int64_t now_ns)
{
	int64_t began_ns;

	measure_edges(bench, now_ns);
	began_ns = clock_ns(CLOCK_MONOTONIC);
	if (solver == NULL || solver_solve(solver, &bench->problem, bench->nodes) < 0)
		abort();
	began_ns -= clock_ns(CLOCK_MONOTONIC);
	printf("%s %f %f\n", start, (double)-began_ns / NS_PER_MS, rms_error_ns(bench, now_ns));
}

int
main(int argc, char **argv)
{
	uint32_t count = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;

	if (count < 2)
		return EXIT_BAD_INPUT;

	struct bench bench = {
		.random = seeded_start("time_solver", 1),
		.clocks = calloc(count, sizeof(*bench.clocks)),
		.asymmetries_ns = calloc(count, 10 * sizeof(double)),
		.problem = {.node_count = count,
			    .max_wander_ppb_per_s = 100,
			    .edges = calloc(count, 10 * sizeof(struct solver_edge))},
		.nodes = calloc(count, sizeof(*bench.nodes)),
		.false_edges = strtoul(argv[2], NULL, 10),
	};

	if (!bench.clocks || !bench.asymmetries_ns || !bench.problem.edges || !bench.nodes)
		abort();
	lay_out(&bench);
	for (int i = 0; i < SOLVES; i++) {
		struct solver *solver = solver_create();

		time_solve(&bench, solver, "cold", i * NS_PER_S);
		time_solve(&bench, solver, "warm", i * NS_PER_S + REFRESH_NS);
		solver_destroy(solver);
	}
	free(bench.clocks);
	free(bench.asymmetries_ns);
	free(bench.problem.edges);
	free(bench.nodes);
	return EXIT_FINE;
}
