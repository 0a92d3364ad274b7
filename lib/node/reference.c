/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "base/vector.h"
#include "node/node.h"
#include "node/node_state.h"

/* A solve and its reports take about 1 us for each edge, so a large fleet is solved less often. */
#define PERIOD_NS_EACH_EDGE 8000
#define SUSPECT_EDGES_MAX 256

static void
free_job(struct reference *reference)
{
	g_free(reference->job.problem.edges);
	g_free(reference->job.nodes);
	g_free(reference->job_ports);
	reference->job = (struct solve_job){0};
	reference->job_ports = NULL;
}

void
reference_free(struct node *node)
{
	struct reference *reference = &node->reference;

	reporters_free(node);
	free_job(reference);
	json_decref(reference->suspect_edges);
}

static void
add_job_edges(struct node *node, uint32_t src, struct reporter *reporter)
{
	struct reference *reference = &node->reference;
	struct solver_problem *problem = &reference->job.problem;

	for (size_t i = 0; i < reporter->edge_count; i++) {
		const struct reported_edge *edge = &reporter->edges[i];
		struct reporter *far = reporter_of(node, edge->dst);

		/* After a reboot the same name stands for another clock. */
		if (far == NULL || far->boot_id != edge->dst_boot_id)
			continue;
		if (edge->broken) {
			reporter->on_broken_edge = far->on_broken_edge = true;
			continue;
		}
		reference->job_ports[problem->edge_count] = edge->port;
		problem->edges[problem->edge_count++] =
			(struct solver_edge){.src = src, .dst = edge->dst, .offset = edge->offset};
	}
}

static void
note_starvation(struct reference *reference, bool starved)
{
	if (starved && !reference->starved)
		log_warning("too little memory to solve the network, so the fleet holds over: give "
			    "the reference more, or lower --degree");
	reference->starved = starved;
}

static void
start_solve(struct node *node)
{
	struct reference *reference = &node->reference;
	uint32_t count = node->plan->members.count;
	size_t most_edges = 1;

	reports_take_own(node);
	for (uint32_t i = 0; i < reference->reporter_count; i++) {
		if (node->plan->members.list[i].state == MEMBER_UNKNOWN)
			reporters_drop(node, i);

		struct reporter *reporter = reference->reporters[i];

		if (reporter == NULL)
			continue;
		reporter->job_boot_id = reporter->boot_id;
		reporter->job_wall = reporter->wall;
		reporter->on_broken_edge = false;
		most_edges += reporter->edge_count;
	}
	reference->job = (struct solve_job){
		.problem = {.node_count = count,
			    .reference = node->plan->self,
			    .t_ns = node->now_ns,
			    .max_wander_ppb_per_s = node->settings.fit.max_wander_ppb_per_s,
			    .edges = g_try_new0(struct solver_edge, most_edges)},
		.nodes = g_try_new0(struct solver_node, count),
	};
	reference->job_ports = g_try_malloc(most_edges);
	reference->period_ns =
		CLAMPED((int64_t)most_edges * PERIOD_NS_EACH_EDGE,
			reference->timescale.id != 0 ? refresh_ns(node) : HURRIED_REFRESH_NS,
			REFRESH_MAX_NS);
	if (!reference->job.problem.edges || !reference->job.nodes || !reference->job_ports) {
		note_starvation(reference, true);
		free_job(reference);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct reporter *reporter = reporter_of(node, i);

		if (reporter != NULL && reporter_fresh(node, reporter))
			add_job_edges(node, i, reporter);
	}
	reference->solving = true;
	reference->job_outdated = false;
	node->actions->solve(node->context, &reference->job);
}

int64_t
reference_tick(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct node_time *time = node_time(node);

	if (reference->leading != (election_reference(node->election) == node->plan->self)) {
		reference->leading = !reference->leading;
		reference->is_forced &= reference->leading;
		reference->timescale = (struct timescale){0};
		reference->job_outdated = true;
		reference->leading_since_ns = reference->next_solve_ns = node->now_ns;
		reference->reached_ns = node->now_ns + 16 * usual_cadence_ns(node);
		for (size_t i = 0; i < reference->reporter_count; i++)
			if (reference->reporters[i] != NULL)
				reference->reporters[i]->has_told_timescale = false;
	}
	/* A leader that has lost its quorum for a moment need not be told everything again. */
	if (!reference->leading && election_reference(node->election) != MEMBER_NONE)
		reporters_free(node);
	if (!reference->leading)
		return TIME_NEVER;
	if (node->now_ns < reference->next_solve_ns)
		return reference->next_solve_ns;
	election_set_history(
		node->election,
		node->timekeeper.has_model
			? timescale_history_ns(&time->timescale, node->now_ns + time->cluster.ns)
			: 0);
	if (!reference->solving)
		start_solve(node);
	return reference->next_solve_ns = node->now_ns + reference->period_ns;
}

static void
list_suspect_edges(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct solver_problem *problem = &reference->job.problem;
	json_t *suspects = json_array();

	for (size_t i = 0; i < problem->edge_count && json_array_size(suspects) < SUSPECT_EDGES_MAX;
	     i++) {
		const struct solver_edge *edge = &problem->edges[i];

		if (edge->verdict != EDGE_OUTVOTED && edge->verdict != EDGE_SET_ASIDE)
			continue;

		const struct reporter *src = reference->reporters[edge->src];

		if (reference->job_ports[i] < src->port_count)
			json_array_append_new(
				suspects,
				json_pack("{ss ss ss ss sI}", "src", member_name(node, edge->src),
					  "dst", member_name(node, edge->dst), "src_port",
					  src->ports[reference->job_ports[i]], "verdict",
					  edge_verdict_names[edge->verdict], "residual_ns",
					  (json_int_t)edge->residual_ns));
	}
	json_decref(reference->suspect_edges);
	reference->suspect_edges = suspects;
}

static struct solution
solution_for(const struct node *node, uint32_t member)
{
	const struct reporter *reporter = node->reference.reporters[member];
	struct offset offset = {.t_ns = reporter->solved.offset.t_ns};
	struct solution solution = {node->plan->members.list[member].id,
				    reporter->solved_boot_id,
				    reporter->solved.outcome,
				    reporter->solved.outcome == NODE_SOLVED,
				    .run_id = reporter->run_id,
				    .held_serial = reporter->held_serial};

	/* The reference's own offset is exactly 0, with no allowance for wander. */
	if (solution.has_offset && member != node->plan->self)
		offset = offset_invert(&reporter->solved.offset,
				       node->settings.fit.max_wander_ppb_per_s);
	solution.has_offset &= offset_is_plausible(&offset);
	if (solution.has_offset)
		solution.offset = offset_compact(&offset);
	return solution;
}

/* One message to each member that reports directly, for it and those for which it relays. */
static void
send_solutions(struct node *node)
{
	const struct reference *reference = &node->reference;
	uint32_t count = node->plan->members.count;
	g_autofree struct bundle {
		struct solution *solutions;
		size_t count;
	} *bundles = g_new0(struct bundle, count);
	struct time_message time = {
		reference->timescale.id != 0, reference->timescale, reference->period_ns,
		CLAMPED(reference->next_solve_ns - node->now_ns, 0, reference->period_ns),
		.utc = reference->utc};

	for (uint32_t i = 0; i < reference->reporter_count; i++) {
		if (!reporter_fresh(node, reference->reporters[i]))
			continue;

		struct bundle *bundle = &bundles[reference->reporters[i]->via];

		*APPEND(bundle->solutions, bundle->count) = solution_for(node, i);
	}
	for (uint32_t via = 0; via < count; via++) {
		time.solutions = bundles[via].solutions;
		time.solution_count = bundles[via].count;
		if (time.solution_count > 0 && via == node->plan->self)
			reports_take_solution(node, &time, time.solutions);
		else if (time.solution_count > 0)
			node_send(node, member_name(node, via), MESSAGE_TIME, &time);
		g_free(time.solutions);
	}
}

void
node_solved(struct node *node, int64_t now_ns)
{
	struct reference *reference = &node->reference;
	const struct reporter *own = reporter_of(node, node->plan->self);

	node->now_ns = now_ns;
	reference->solving = false;
	note_starvation(reference, reference->job.rc < 0);
	if (node->stopping || reference->job_outdated || reference->job.rc != 0 ||
	    !election_leads(node->election, now_ns)) {
		free_job(reference);
		return;
	}

	reference->solve_ns = now_ns - reference->job.problem.t_ns;
	for (uint32_t i = 0; i < reference->job.problem.node_count; i++) {
		struct reporter *reporter = reporter_of(node, i);

		if (reporter == NULL)
			continue;
		reporter->solved = reference->job.nodes[i];
		reporter->solved_boot_id = reporter->job_boot_id;
		/*
		 * A node that broken edges have cut off must not hold over, for its clock may have
		 * stepped. If the reference's own edges broke, that goes for all who are cut off.
		 */
		if (reporter->solved.outcome == NODE_UNREACHABLE &&
		    (reporter->on_broken_edge || (own != NULL && own->on_broken_edge)))
			reporter->solved.outcome = NODE_CONTRADICTED;
	}
	list_suspect_edges(node);
	utc_settle(node);
	succession_settle_timescale(node);
	if (election_leads(node->election, now_ns)) {
		send_solutions(node);
		succession_review_reach(node);
	}
	free_job(reference);
}
