/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_fleet.h"

#include <criterion/criterion.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

#include "estimate/reducer.h"
#include "estimate/solver.h"
#include "estimate/solver_history.h"
#include "fit_defaults.h"
#include "fleet/graph.h"

#define CADENCE_NS (8 * NS_PER_MS)
#define GAP_NS (20 * NS_PER_US)
#define TURNAROUND_NS (100 * NS_PER_US)
#define JITTER_NS 4
#define ASYMMETRY_NS 100
#define LOPSIDED_NS 6000
#define CROSS_STAMP_UNCERTAINTY_NS 30
#define REFRESH_NS (250 * NS_PER_MS)
#define LIVE_SOLVES 2
#define REFERENCES 8

struct port {
	const struct sim_clock *host;
	struct sim_clock nic;
	int64_t cross_stamp_error_ns;
};

struct fleet {
	const struct fleet_world *world;
	struct fleet_trial *trial;
	struct seeded *random;
	struct fit_settings settings;
	int64_t all_started_ns, end_ns;
	struct sim_clock *clocks;
	struct port *ports; /* of one rail */
	struct solver_history *history;
	int history_edge;
	size_t edge_count;
	struct solver_edge *live[LIVE_SOLVES];
	bool *lopsided;
	uint32_t reference;
};

static struct stamp
stamp_at(const struct fleet *fleet, const struct port *port, int64_t true_ns)
{
	double error_ns = seeded_normal(fleet->random, JITTER_NS);
	struct stamp stamp = {.ns = sim_clock_read(port->host, true_ns, error_ns),
			      .source = STAMP_KERNEL};

	if (fleet->world->nic_clocks) {
		stamp.source = STAMP_NIC;
		stamp.ns += port->cross_stamp_error_ns;
		stamp.slack_ns = CROSS_STAMP_UNCERTAINTY_NS;
		stamp.nic_ns = sim_clock_read(&port->nic, true_ns, error_ns);
	}
	return stamp;
}

static struct exchange
exchange_at(const struct fleet *fleet, const struct port *const ports[DIRECTIONS],
	    const struct sim_link links[DIRECTIONS], int64_t true_ns)
{
	struct exchange exchange = {.completed = true};

	for (int direction = 0; direction < DIRECTIONS; direction++) {
		for (int part = 0; part < 2; part++) {
			int64_t leaves_ns = true_ns + direction * TURNAROUND_NS + part * GAP_NS;
			int64_t delay_ns =
				sim_link_carry(&links[direction], 0, leaves_ns, fleet->random);
			struct passage *passage = &exchange.passages[direction][part];

			passage->tx = stamp_at(fleet, ports[direction], leaves_ns);
			passage->rx = stamp_at(fleet, ports[!direction], leaves_ns + delay_ns);
		}
	}
	exchange.sent_ns = exchange.passages[FORWARD][0].tx.ns;
	return exchange;
}

static void
keep_window(void *context, const struct edge_record *record)
{
	struct fleet *fleet = context;

	cr_assert_eq(solver_history_add_window(fleet->history, fleet->history_edge, record), 0);
}

static int64_t
live_solve_ns(const struct fleet *fleet, int solve)
{
	return fleet->end_ns - (LIVE_SOLVES - solve) * REFRESH_NS;
}

static void
choose_links(struct fleet *fleet, struct sim_link links[DIRECTIONS])
{
	bool lopsided = seeded_chance(fleet->random, fleet->world->lopsided_share);

	links[FORWARD] = links[BACKWARD] = sim_link_quiet();
	links[seeded_below(fleet->random, DIRECTIONS)].delay_ns +=
		(int64_t)seeded_uniform(fleet->random, 0, ASYMMETRY_NS) + lopsided * LOPSIDED_NS;
	fleet->lopsided[fleet->edge_count] = lopsided;
}

static struct edge_tracker *
start_tracker(struct fleet *fleet, uint32_t src, uint32_t dst)
{
	struct edge_record identity = {0};

	snprintf(identity.src, sizeof(identity.src), "%u", src);
	snprintf(identity.dst, sizeof(identity.dst), "%u", dst);
	fleet->history_edge = solver_history_add_edge(fleet->history, &identity);
	return edge_tracker_create(&fleet->settings, &identity, keep_window, fleet);
}

static void
run_edge(struct fleet *fleet, uint32_t src, uint32_t dst)
{
	const struct port *const ports[] = {&fleet->ports[src], &fleet->ports[dst]};
	struct reducer *reducer = reducer_create(&fleet->settings);
	struct edge_tracker *tracker = start_tracker(fleet, src, dst);
	/* Reports reach the reference at any time before its solve. */
	int64_t report_age_ns = (int64_t)seeded_below(fleet->random, REFRESH_NS);
	int64_t true_ns = (int64_t)seeded_below(fleet->random, fleet->all_started_ns);
	struct sim_link links[DIRECTIONS];
	const struct slice *slice;

	choose_links(fleet, links);
	for (int solve = 0; true_ns < fleet->end_ns; true_ns += CADENCE_NS) {
		struct exchange exchange = exchange_at(fleet, ports, links, true_ns);

		if ((slice = reducer_add(reducer, &exchange)) != NULL)
			edge_tracker_add(tracker, slice);
		if (solve < LIVE_SOLVES && true_ns >= live_solve_ns(fleet, solve) - report_age_ns) {
			struct solver_edge *edge = &fleet->live[solve++][fleet->edge_count];

			*edge = (struct solver_edge){.src = src, .dst = dst};
			cr_assert_eq(edge_tracker_live(tracker, &edge->offset), FIT_OK);
		}
	}
	if ((slice = reducer_flush(reducer)) != NULL)
		edge_tracker_add(tracker, slice);
	edge_tracker_flush(tracker);
	edge_tracker_destroy(tracker);
	reducer_destroy(reducer);
	fleet->edge_count++;
}

static void
run_rail(struct fleet *fleet, const struct graph *graph, uint32_t rail)
{
	size_t count;
	g_autofree struct graph_edge *edges =
		graph_edges(graph, GRAPH_ALL_MEMBERS, rail, fleet->world->rail_count, &count);

	for (uint32_t n = 0; n < graph->member_count; n++)
		fleet->ports[n] = (struct port){
			.host = &fleet->clocks[n],
			.nic = sim_clock_random(fleet->random, fleet->world->wander_ppb_per_s),
			.cross_stamp_error_ns =
				(int64_t)seeded_uniform(fleet->random, -CROSS_STAMP_UNCERTAINTY_NS,
							CROSS_STAMP_UNCERTAINTY_NS),
		};
	for (size_t i = 0; i < count; i++)
		run_edge(fleet, edges[i].src, edges[i].dst);
}

static void
score_clock(void *context, const struct clock_record *record)
{
	struct fleet *fleet = context;
	uint32_t node = strtoul(record->node, NULL, 10);
	const struct sim_clock *own = &fleet->clocks[node];
	int64_t true_ns = sim_clock_when(own, record->offset.t_ns);
	struct sim_truth truth = sim_truth_at(own, &fleet->clocks[fleet->reference], true_ns);
	bool early = true_ns < fleet->all_started_ns;

	if (node == fleet->reference)
		return;
	cr_assert(record->has_offset, "node %s: %s", record->node, record->status);
	/* The truth is the reference minus the node, and the record the other way round. */
	truth.ns = -truth.ns;
	truth.drift_ppb = -truth.drift_ppb;
	score_add(early ? &fleet->trial->early : &fleet->trial->windows, &record->offset, truth);
}

static void
forbid_setting_aside(UNUSED void *context, const struct verdict_record *record)
{
	cr_assert_str_eq(record->verdict, "outvoted");
}

static void
score_windows(struct fleet *fleet)
{
	const struct history_sink sink = {fleet, score_clock, forbid_setting_aside};
	char name[NODE_NAME_SIZE];
	struct error err;

	snprintf(name, sizeof(name), "%u", fleet->reference);
	cr_assert_eq(solver_history_solve(fleet->history, name,
					  fleet->settings.max_wander_ppb_per_s, &sink, &err),
		     0);
}

static void
score_live(struct fleet *fleet)
{
	const struct sim_clock *reference = &fleet->clocks[fleet->reference];
	struct solver_node *nodes = calloc(fleet->world->node_count, sizeof(*nodes));
	struct solver *solver = solver_create();

	cr_assert(nodes != NULL && solver != NULL);
	for (int solve = 0; solve < LIVE_SOLVES; solve++) {
		int64_t true_ns = live_solve_ns(fleet, solve);
		struct solver_problem problem = {
			.node_count = fleet->world->node_count,
			.reference = fleet->reference,
			.t_ns = sim_clock_read(reference, true_ns, 0),
			.max_wander_ppb_per_s = fleet->settings.max_wander_ppb_per_s,
			.edges = fleet->live[solve],
			.edge_count = fleet->edge_count,
		};

		cr_assert_eq(solver_solve(solver, &problem, nodes), 0);
		for (uint32_t n = 0; n < problem.node_count; n++) {
			cr_assert_eq(nodes[n].outcome, NODE_SOLVED);
			if (n != fleet->reference)
				score_add(&fleet->trial->live, &nodes[n].offset,
					  sim_truth_at(reference, &fleet->clocks[n], true_ns));
		}
	}
	solver_destroy(solver);
	free(nodes);
}

static void
count_verdicts(const struct fleet *fleet)
{
	for (size_t e = 0; e < fleet->edge_count; e++) {
		enum edge_verdict verdict = fleet->live[LIVE_SOLVES - 1][e].verdict;

		fleet->trial->lopsided += fleet->lopsided[e];
		fleet->trial->lopsided_named += verdict == EDGE_OUTVOTED && fleet->lopsided[e];
		fleet->trial->others_named += verdict == EDGE_OUTVOTED && !fleet->lopsided[e];
		fleet->trial->set_aside += verdict == EDGE_SET_ASIDE;
	}
}

static void
run_fleet(struct fleet *fleet, const struct graph *graph)
{
	const struct fleet_world *world = fleet->world;

	for (uint32_t n = 0; n < world->node_count; n++)
		fleet->clocks[n] = sim_clock_random(fleet->random, world->wander_ppb_per_s);
	for (uint32_t rail = 0; rail < world->rail_count; rail++)
		run_rail(fleet, graph, rail);
	for (int i = 0; i < REFERENCES; i++) {
		fleet->reference = i * world->node_count / REFERENCES;
		score_windows(fleet);
		score_live(fleet);
	}
	count_verdicts(fleet);
}

void
fleet_trial_run(struct fleet_trial *trial, const struct fleet_world *world, struct seeded *random)
{
	const struct graph graph = {.member_count = world->node_count, .degree = world->degree};
	size_t most_edges = (size_t)(world->degree ?: 10) * world->node_count * world->rail_count;
	struct fleet fleet = {
		.world = world,
		.trial = trial,
		.random = random,
		.settings = fit_settings_default(),
		.clocks = calloc(world->node_count, sizeof(*fleet.clocks)),
		.ports = calloc(world->node_count, sizeof(*fleet.ports)),
		.history = solver_history_create(),
		.lopsided = calloc(most_edges, sizeof(*fleet.lopsided)),
	};

	fleet.all_started_ns = world->staggered ? fleet.settings.window_ns : CADENCE_NS;
	fleet.end_ns = (world->staggered ? 2 : 1) * fleet.settings.window_ns - CADENCE_NS;
	for (int solve = 0; solve < LIVE_SOLVES; solve++)
		fleet.live[solve] = calloc(most_edges, sizeof(struct solver_edge));
	run_fleet(&fleet, &graph);
	for (int solve = 0; solve < LIVE_SOLVES; solve++)
		free(fleet.live[solve]);
	solver_history_destroy(fleet.history);
	free(fleet.lopsided);
	free(fleet.ports);
	free(fleet.clocks);
}

void
fleet_trial_print(struct fleet_trial *trial, const char *name)
{
	fprintf(stderr,
		"%s: RMS %.1f ns (live %.1f), drift %.1f ppb, half-width %.0f ns (live %.0f); "
		"named %u of %u lopsided links and %u others\n",
		name, score_rms_ns(&trial->windows), score_rms_ns(&trial->live),
		score_drift_rms_ppb(&trial->windows), score_median_half_width_ns(&trial->windows),
		score_median_half_width_ns(&trial->live), trial->lopsided_named, trial->lopsided,
		trial->others_named);
}
