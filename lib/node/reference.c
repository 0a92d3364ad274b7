/* SPDX-License-Identifier: BSD-3-Clause */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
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
		free(reporter->edges);
	free(reporter);
}

static void
free_job(struct reference *reference)
{
	free(reference->job.problem.edges);
	free(reference->job.nodes);
	free(reference->job_ports);
	reference->job = (struct solve_job){0};
	reference->job_ports = NULL;
}

void
reference_free(struct node *node, uint32_t member_count)
{
	struct reference *reference = &node->reference;

	for (uint32_t i = 0; reference->reporters != NULL && i < member_count; i++)
		reporter_free(reference->reporters[i]);
	free(reference->reporters);
	free_job(reference);
	json_decref(reference->suspect_edges);
}

int
reference_replan(struct node *node, const uint32_t *numbers_before, uint32_t count_before)
{
	struct reference *reference = &node->reference;
	struct reporter **reporters = calloc(node->plan->members.count, sizeof(*reporters));

	if (reporters == NULL)
		return -ENOMEM;
	for (uint32_t i = 0; i < node->plan->members.count; i++) {
		if (numbers_before[i] == MEMBER_NONE ||
		    reference->reporters[numbers_before[i]] == NULL)
			continue;
		reporters[i] = reference->reporters[numbers_before[i]];
		reference->reporters[numbers_before[i]] = NULL;
		/* They hold the old numbers. The next report brings them again. */
		reporters[i]->edge_count = 0;
	}
	for (uint32_t i = 0; i < count_before; i++)
		reporter_free(reference->reporters[i]);
	free(reference->reporters);
	reference->reporters = reporters;
	reference->job_outdated = true;
	reference->next_solve_ns = node->now_ns + 2 * REFRESH_NS;
	return 0;
}

static json_t *
create_answer(struct node *node, uint32_t member)
{
	const struct reference *reference = &node->reference;
	uint32_t leader = election_leader(node->election, node->now_ns);
	uint32_t successor = election_successor(node->election, node->now_ns);
	json_t *answer = json_pack("{ss sI sI}", "type", "time", "sent", (json_int_t)node->now_ns,
				   "echo", (json_int_t)election_echo(node->election, member));

	if (reference->leading)
		json_object_set_new(answer, "timescale", timescale_to_json(&reference->timescale));
	if (reference->leading || (leader != MEMBER_NONE && leader != node->plan->self))
		json_object_set_new(answer, "leader",
				    json_string(reference->leading ? own_name(node)
								   : member_name(node, leader)));
	else if (successor != MEMBER_NONE && successor != node->plan->self)
		json_object_set_new(answer, "successor", json_string(member_name(node, successor)));
	if (reference->reporters[member] != NULL)
		reference->reporters[member]->answered_ns = node->now_ns;
	return answer;
}

static bool
read_edges(const struct node *node, const json_t *edges, struct reporter *reporter)
{
	size_t count = json_array_size(edges);
	struct reported_edge *list;

	reporter->edge_count = 0;
	if (count > REPORT_EDGES_MAX)
		return false;
	list = reallocarray(reporter->edges, count + 1, sizeof(*list));
	if (list == NULL)
		return true;
	reporter->edges = list;
	for (size_t i = 0; i < count; i++) {
		struct reported_edge *edge = &list[reporter->edge_count];
		const char *dst, *src_port;
		json_int_t dst_boot_id;
		json_t *offset;

		if (json_unpack(json_array_get(edges, i), "[sIso]", &dst, &dst_boot_id, &src_port,
				&offset) < 0 ||
		    !(json_is_null(offset) || offset_from_json(offset, &edge->offset)) ||
		    memccpy(edge->src_port, src_port, '\0', sizeof(edge->src_port)) == NULL)
			return false;
		edge->dst = members_find(&node->plan->members, dst);
		edge->dst_boot_id = dst_boot_id;
		edge->broken = json_is_null(offset);
		reporter->edge_count += edge->dst != MEMBER_NONE;
	}
	return true;
}

static bool
read_report(struct node *node, uint32_t member, uint64_t boot_id, const json_t *message)
{
	struct reporter **slot = &node->reference.reporters[member], *reporter;
	const json_t *timescale = json_object_get(message, "timescale");
	const json_t *anchor = json_object_get(message, "anchor");

	if (*slot == NULL && (*slot = calloc(1, sizeof(**slot))) != NULL) {
		(*slot)->answered_ns = node->now_ns - ANSWER_SPACING_NS;
		(*slot)->solved.outcome = NODE_UNREACHABLE;
	}
	if ((reporter = *slot) == NULL)
		return true;
	reporter->boot_id = boot_id;
	reporter->heard_ns = node->now_ns;
	reporter->has_anchor = anchor != NULL && offset_from_json(anchor, &reporter->anchor);
	return read_edges(node, json_object_get(message, "edges"), reporter) &&
	       reporter->has_anchor == (anchor != NULL) &&
	       (timescale == NULL || timescale_from_json(timescale, &reporter->timescale));
}

bool
reference_take_report(struct node *node, uint32_t member, const json_t *message)
{
	struct reference *reference = &node->reference;
	bool supports = json_is_array(json_object_get(message, "edges"));
	json_int_t boot_id, sent_ns, echo_ns;

	if (json_unpack((json_t *)message, "{sI sI sI}", "boot", &boot_id, "sent", &sent_ns, "echo",
			&echo_ns) < 0 ||
	    (supports && !read_report(node, member, boot_id, message)))
		return false;
	election_note_sent(node->election, member, sent_ns);
	/* A report without a timescale takes us for the leader still. The answer corrects that. */
	election_addressed(node->election, member,
			   supports &&
				   (reference->leading || json_object_get(message, "timescale")),
			   echo_ns, node->now_ns);

	const struct reporter *reporter = supports ? reference->reporters[member] : NULL;

	if (reference->leading && reporter != NULL)
		succession_outrank(node, &reporter->timescale);
	if (!reference->leading || reporter == NULL ||
	    node->now_ns >= reporter->answered_ns + ANSWER_SPACING_NS)
		node->actions->send(node->context, member_name(node, member),
				    create_answer(node, member));
	return true;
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
			    .edges = calloc(most_edges, sizeof(struct solver_edge))},
		.nodes = calloc(count, sizeof(struct solver_node)),
	};
	reference->job_ports = calloc(most_edges, PORT_NAME_SIZE);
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

static void
review_leadership(struct node *node)
{
	struct reference *reference = &node->reference;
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
}

int64_t
reference_tick(struct node *node)
{
	struct reference *reference = &node->reference;

	if (node->now_ns < reference->next_solve_ns)
		return reference->next_solve_ns;
	review_leadership(node);
	if (reference->leading && !reference->solving)
		start_solve(node);
	return reference->next_solve_ns = node->now_ns + refresh_ns(node);
}

/*
 * A node that is out of reach because its edges broke must not hold over, for its clock may have
 * stepped. If the reference's own broke, that goes for all who are out of reach.
 */
static void
take_outcomes(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct reporter *own = reference->reporters[node->plan->self];

	for (uint32_t i = 0; i < node->plan->members.count; i++) {
		struct reporter *reporter = reference->reporters[i];

		if (reporter == NULL)
			continue;
		reporter->solved = reference->job.nodes[i];
		reporter->solved_boot_id = reporter->job_boot_id;
		if (reporter->solved.outcome == NODE_UNREACHABLE &&
		    (reporter->on_broken_edge || (own != NULL && own->on_broken_edge)))
			reporter->solved.outcome = NODE_CONTRADICTED;
	}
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

static void
send_solution(struct node *node, uint32_t member, const struct reporter *reporter)
{
	json_t *answer = create_answer(node, member);
	/* The reference's own clock needs no allowance for wander against itself. */
	struct offset to_reference = {.t_ns = reporter->solved.offset.t_ns};

	json_object_set_new(answer, "boot", json_integer(reporter->solved_boot_id));
	if (reporter->solved.outcome != NODE_SOLVED) {
		json_object_set_new(answer, "status",
				    json_string(node_outcome_names[reporter->solved.outcome]));
	} else {
		if (member != node->plan->self)
			to_reference = offset_invert(&reporter->solved.offset,
						     node->settings.fit.max_wander_ppb_per_s);
		json_object_set_new(answer, "offset", offset_to_json(&to_reference));
	}
	node->actions->send(node->context, member_name(node, member), answer);
}

void
node_solved(struct node *node, int64_t now_ns)
{
	struct reference *reference = &node->reference;
	uint32_t count = node->plan->members.count;

	node->now_ns = now_ns;
	reference->solving = false;
	note_starvation(reference, reference->job.rc < 0);
	if (reference->leading && !reference->job_outdated && reference->job.rc == 0 &&
	    !node->stopping) {
		reference->solve_ns = now_ns - reference->job.problem.t_ns;
		take_outcomes(node);
		list_suspect_edges(node);
		if (reference->timescale.id == 0)
			succession_try_join(node);
		for (uint32_t i = 0; i < count && reference->timescale.id != 0; i++)
			if (reporter_fresh(node, reference->reporters[i]))
				send_solution(node, i, reference->reporters[i]);
		succession_review_reach(node);
	}
	free_job(reference);
}
