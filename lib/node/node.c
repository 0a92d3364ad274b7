/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/node.h"

#include "node/node_state.h"

struct node *
node_create(const struct node_settings *settings, struct plan *plan,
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
	node->timekeeper = (struct timekeeper){
		.time.timescale = settings->stored,
		.tick_ns = now_ns,
		.clock_record_ns = now_ns + settings->fit.window_ns,
		.wall_record_ns = now_ns,
	};
	node->reporting.upstream = node->reporting.reference = MEMBER_NONE;
	node->explanation.well_ns = now_ns;
	membership_start(node);
	return node;
}

void
node_destroy(struct node *node)
{
	if (node == NULL)
		return;
	peering_free(node);
	reference_free(node);
	reports_free(node);
	neighbours_free(&node->neighbours);
	election_destroy(node->election);
	roster_free(&node->roster);
	records_free_copies(node);
	explain_free(node);
	g_free(node);
}

void
node_stop(struct node *node, int64_t now_ns)
{
	node->now_ns = now_ns;
	node->stopping = true;
	membership_store(node);
	peering_free(node);
	if (node->timekeeper.time.state != TIME_NONE)
		journal_clock(node, now_ns);
}

int64_t
node_tick(struct node *node, int64_t now_ns)
{
	node->now_ns = now_ns;
	if (node->stopping)
		return TIME_NEVER;

	int64_t membership_ns = membership_tick(node);
	int64_t peering_ns = peering_tick(node);
	int64_t timekeeper_ns = timekeeper_tick(node);
	int64_t reports_ns = reports_tick(node);
	int64_t reference_ns = reference_tick(node);

	node->reporting.status.heard_ns = now_ns;
	return MIN(MIN(membership_ns, peering_ns),
		   MIN(timekeeper_ns, MIN(reports_ns, reference_ns)));
}

static message_handler *const handlers[MESSAGE_TYPES] = {
	[MESSAGE_REPORTS] = reports_take_bundle,   [MESSAGE_TIME] = reports_take_time,
	[MESSAGE_BALLOT] = membership_take_ballot, [MESSAGE_HELLO] = peering_take_hello,
	[MESSAGE_WINDOW] = edge_take_window,       [MESSAGE_KEEP] = records_take_keep,
	[MESSAGE_KEPT] = records_take_kept,        [MESSAGE_QUESTION] = receipts_take_question,
	[MESSAGE_RECEIPT] = receipts_take_receipt, [MESSAGE_NAMESAKE] = explain_take_namesake,
};

enum message_outcome
node_receive(struct node *node, const json_t *json, int64_t now_ns)
{
	struct message *message = &node->scratch;
	enum message_outcome outcome = message_from_json(json, message);
	uint32_t member;

	node->now_ns = now_ns;
	if (outcome != MESSAGE_TAKEN)
		return outcome;
	member = message->called_as != NULL
			 ? plan_identify(node->plan, message->called_as, message->from)
			 : plan_meet(node->plan, message->from);
	if (!node->stopping && member != MEMBER_NONE)
		handlers[message->type](node, member, message);
	message_clear(message);
	return MESSAGE_TAKEN;
}
