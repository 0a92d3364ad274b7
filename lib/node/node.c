/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/node.h"

#include "node/node_state.h"

struct node *
node_create(const struct node_settings *settings, const struct plan *plan,
	    const struct node_actions *actions, void *context, int64_t now_ns)
{
	struct node *node = g_new0(struct node, 1);

	node->settings = *settings;
	node->plan = plan;
	node->actions = actions;
	node->context = context;
	node->now_ns = node->started_ns = node->peering_ns = now_ns;
	node->hurry_until_ns = now_ns + HURRY_NS;
	node->run_id = random_id();
	node->election = election_create(plan, now_ns);
	node->timekeeper = (struct timekeeper){
		.time.timescale = settings->stored,
		.report_ns = now_ns,
		.clock_record_ns = now_ns + settings->fit.window_ns,
		.wall_record_ns = now_ns,
	};
	node->reference.next_solve_ns = now_ns;
	node->reference.reporters = g_new0(struct reporter *, plan->members.count);
	return node;
}

void
node_destroy(struct node *node)
{
	if (node == NULL)
		return;
	peering_free(node);
	reference_free(node);
	election_destroy(node->election);
	records_free_copies(node);
	g_free(node);
}

void
node_stop(struct node *node, int64_t now_ns)
{
	node->now_ns = now_ns;
	node->stopping = true;
	peering_free(node);
	if (node->timekeeper.time.state != TIME_NONE)
		journal_clock(node, now_ns);
}

void
node_replan(struct node *node, const struct plan *before)
{
	const struct members *members = &node->plan->members;
	uint32_t *numbers_before = g_new(uint32_t, members->count);

	for (uint32_t i = 0; i < members->count; i++)
		numbers_before[i] = members_find(&before->members, members->list[i].name);
	election_replan(node->election, numbers_before);
	reference_replan(node, numbers_before, before->members.count);
	g_free(numbers_before);
	peering_replan(node);
}

int64_t
node_tick(struct node *node, int64_t now_ns)
{
	node->now_ns = now_ns;
	if (node->stopping)
		return TIME_NEVER;

	int64_t peering_ns = peering_tick(node);
	int64_t timekeeper_ns = timekeeper_tick(node);
	int64_t reference_ns = reference_tick(node);

	return MIN(peering_ns, MIN(timekeeper_ns, reference_ns));
}

static message_handler *const handlers[MESSAGE_TYPES] = {
	[MESSAGE_REPORT] = reference_take_report,    [MESSAGE_TIME] = timekeeper_take_time,
	[MESSAGE_HELLO] = peering_take_hello,        [MESSAGE_WINDOW] = edge_take_window,
	[MESSAGE_KEEP] = records_take_keep,          [MESSAGE_KEPT] = records_take_kept,
	[MESSAGE_QUESTION] = receipts_take_question, [MESSAGE_RECEIPT] = receipts_take_receipt,
};

enum message_outcome
node_receive(struct node *node, const json_t *json, int64_t now_ns)
{
	struct message *message = &node->scratch;
	enum message_outcome outcome = message_from_json(json, message);

	node->now_ns = now_ns;
	if (outcome != MESSAGE_TAKEN)
		return outcome;
	if (!node->stopping && members_find(&node->plan->members, message->from) != MEMBER_NONE)
		handlers[message->type](node, members_find(&node->plan->members, message->from),
					message);
	message_clear(message);
	return MESSAGE_TAKEN;
}
