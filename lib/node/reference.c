/* SPDX-License-Identifier: BSD-3-Clause */
#include <assert.h>
#include <string.h>

#include "base/log.h"
#include "node/node.h"
#include "node/node_state.h"

/* Nodes that start together leave the first candidate this long to appear. */
#define FIRST_CANDIDATE_GRACE_NS (3 * NS_PER_S)
/* A solution also answers a report. When solves are slower than this, a bare answer goes out. */
#define ANSWER_SPACING_NS (600 * NS_PER_MS)
#define SUSPECT_EDGES_MAX 256

static void
reporter_free(struct reporter *reporter)
{
	if (reporter != NULL)
		g_free(reporter->edges);
	g_free(reporter);
}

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

	for (uint32_t i = 0; i < node->plan->members.count; i++)
		reporter_free(reference->reporters[i]);
	g_free(reference->reporters);
	free_job(reference);
	json_decref(reference->suspect_edges);
}

void
reference_replan(struct node *node, const uint32_t *numbers_before, uint32_t count_before)
{
	struct reference *reference = &node->reference;
	struct reporter **reporters = g_new0(struct reporter *, node->plan->members.count);

	for (uint32_t i = 0; i < node->plan->members.count; i++) {
		if (numbers_before[i] == MEMBER_NONE ||
		    reference->reporters[numbers_before[i]] == NULL)
			continue;
		reporters[i] = reference->reporters[numbers_before[i]];
		reference->reporters[numbers_before[i]] = NULL;
		/* Its edges name members by their old numbers, so wait for its next report. */
		reporters[i]->edge_count = 0;
	}
	for (uint32_t i = 0; i < count_before; i++)
		reporter_free(reference->reporters[i]);
	g_free(reference->reporters);
	reference->reporters = reporters;
	reference->job_outdated = true;
	reference->next_solve_ns = node->now_ns + 2 * REFRESH_NS;
}

/* Adds who leads, and sends it. The caller has filled in the solution, if there is one. */
static void
send_time(struct node *node, uint32_t member, struct time_message *time)
{
	const struct reference *reference = &node->reference;
	uint32_t leader = election_leader(node->election, node->now_ns);
	uint32_t successor = election_successor(node->election, node->now_ns);

	time->sent_ns = node->now_ns;
	time->echo_ns = election_echo(node->election, member);
	if (reference->leading) {
		time->timescale = reference->timescale;
		time->leader = own_name(node);
	} else if (leader != MEMBER_NONE && leader != node->plan->self) {
		time->leader = member_name(node, leader);
	} else if (successor != MEMBER_NONE && successor != node->plan->self) {
		time->successor = member_name(node, successor);
	}
	if (reference->reporters[member] != NULL)
		reference->reporters[member]->answered_ns = node->now_ns;
	node_send(node, member_name(node, member), MESSAGE_TIME, time);
}

static struct reporter *
store_report(struct node *node, uint32_t member, const struct report_message *report)
{
	struct reporter *reporter = node->reference.reporters[member];

	if (reporter == NULL) {
		reporter = node->reference.reporters[member] = g_new0(struct reporter, 1);
		reporter->answered_ns = node->now_ns - ANSWER_SPACING_NS;
		reporter->solved.outcome = NODE_UNREACHABLE;
	}
	reporter->boot_id = report->boot_id;
	reporter->heard_ns = node->now_ns;
	reporter->has_anchor = report->has_anchor;
	reporter->anchor = report->anchor;
	if (report->has_timescale)
		reporter->timescale = report->timescale;
	reporter->edges = g_renew(struct reported_edge, reporter->edges, report->edge_count);
	reporter->edge_count = 0;
	for (size_t i = 0; i < report->edge_count; i++) {
		const struct edge_report *reported = &report->edges[i];
		struct reported_edge *edge = &reporter->edges[reporter->edge_count];

		edge->dst = members_find(&node->plan->members, reported->dst);
		edge->dst_boot_id = reported->dst_boot_id;
		memcpy(edge->src_port, reported->src_port, sizeof(edge->src_port));
		edge->broken = !reported->has_offset;
		edge->offset = reported->offset;
		reporter->edge_count += edge->dst != MEMBER_NONE;
	}
	return reporter;
}

void
reference_take_report(struct node *node, uint32_t member, const struct message *message)
{
	const struct report_message *report = &message->report;
	const struct reference *reference = &node->reference;
	struct reporter *reporter = report->supports ? store_report(node, member, report) : NULL;
	/* A sender that omits its timescale takes us for the leader. If we are not, we tell it. */
	bool supports = report->supports && (reference->leading || report->has_timescale);

	election_note_sent(node->election, member, report->sent_ns);
	election_addressed(node->election, member, supports, report->echo_ns, node->now_ns);
	if (reference->leading && reporter != NULL)
		succession_outrank(node, &reporter->timescale);
	if (!reference->leading || reporter == NULL ||
	    node->now_ns >= reporter->answered_ns + ANSWER_SPACING_NS)
		send_time(node, member, &(struct time_message){0});
}

static void
add_job_edges(struct node *node, uint32_t src)
{
	struct reference *reference = &node->reference;
	struct solver_problem *problem = &reference->job.problem;
	struct reporter *reporter = reference->reporters[src];

	for (size_t i = 0; i < reporter->edge_count; i++) {
		const struct reported_edge *edge = &reporter->edges[i];
		struct reporter *far = reference->reporters[edge->dst];

		/* After a reboot the same name stands for another clock. */
		if (far == NULL || far->boot_id != edge->dst_boot_id)
			continue;
		if (edge->broken) {
			reporter->on_broken_edge = far->on_broken_edge = true;
			continue;
		}
		memcpy(reference->job_ports[problem->edge_count], edge->src_port, PORT_NAME_SIZE);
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

	assert(count > 0);
	for (uint32_t i = 0; i < count; i++) {
		struct reporter *reporter = reference->reporters[i];

		if (reporter == NULL)
			continue;
		reporter->job_boot_id = reporter->boot_id;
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
	reference->job_ports = g_try_malloc_n(most_edges, PORT_NAME_SIZE);
	if (!reference->job.problem.edges || !reference->job.nodes || !reference->job_ports) {
		note_starvation(reference, true);
		free_job(reference);
		return;
	}
	for (uint32_t i = 0; i < count; i++)
		if (reference->reporters[i] != NULL &&
		    reporter_fresh(node, reference->reporters[i]))
			add_job_edges(node, i);
	reference->solving = true;
	reference->job_outdated = false;
	node->actions->solve(node->context, &reference->job);
}

int64_t
reference_tick(struct node *node)
{
	struct reference *reference = &node->reference;

	if (node->now_ns < reference->next_solve_ns)
		return reference->next_solve_ns;

	bool won = election_won(node->election, node->now_ns);

	if (reference->leading && !won) {
		log_warning("this node no longer hears a majority, and stops being the reference");
		reference->leading = false;
	} else if (!reference->leading && won &&
		   (node->plan->candidates[0] == node->plan->self ||
		    node->now_ns >= node->started_ns + FIRST_CANDIDATE_GRACE_NS ||
		    succession_resumes(node))) {
		reference->leading = true;
		succession_begin(node);
	}
	if (reference->leading && !reference->solving)
		start_solve(node);
	return reference->next_solve_ns = node->now_ns + refresh_ns(node);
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

		if (edge->verdict == EDGE_OUTVOTED || edge->verdict == EDGE_SET_ASIDE)
			json_array_append_new(
				suspects,
				json_pack("{ss ss ss ss sI}", "src", member_name(node, edge->src),
					  "dst", member_name(node, edge->dst), "src_port",
					  reference->job_ports[i], "verdict",
					  edge_verdict_names[edge->verdict], "residual_ns",
					  (json_int_t)edge->residual_ns));
	}
	json_decref(reference->suspect_edges);
	reference->suspect_edges = suspects;
}

void
node_solved(struct node *node, int64_t now_ns)
{
	struct reference *reference = &node->reference;
	const struct reporter *own = reference->reporters[node->plan->self];
	uint32_t count = node->plan->members.count;

	node->now_ns = now_ns;
	reference->solving = false;
	note_starvation(reference, reference->job.rc < 0);
	if (!reference->leading || reference->job_outdated || reference->job.rc != 0 ||
	    node->stopping) {
		free_job(reference);
		return;
	}

	reference->solve_ns = now_ns - reference->job.problem.t_ns;
	for (uint32_t i = 0; i < count; i++) {
		struct reporter *reporter = reference->reporters[i];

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
	if (reference->timescale.id == 0)
		succession_try_join(node);

	for (uint32_t i = 0; i < count && reference->timescale.id != 0; i++) {
		const struct reporter *reporter = reference->reporters[i];

		if (!reporter_fresh(node, reporter))
			continue;

		struct time_message time = {.boot_id = reporter->solved_boot_id,
					    .outcome = reporter->solved.outcome,
					    .has_offset = reporter->solved.outcome == NODE_SOLVED,
					    .offset.t_ns = reporter->solved.offset.t_ns};

		/* The reference's own offset is exactly 0, with no allowance for wander. */
		if (time.has_offset && i != node->plan->self)
			time.offset = offset_invert(&reporter->solved.offset,
						    node->settings.fit.max_wander_ppb_per_s);
		send_time(node, i, &time);
	}
	succession_review_reach(node);
	free_job(reference);
}
