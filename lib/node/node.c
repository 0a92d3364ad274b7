/* SPDX-License-Identifier: BSD-3-Clause */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "node/node_state.h"

uint64_t
random_id(void)
{
	uint64_t id = 0;

	while (id == 0)
		randombytes_buf(&id, sizeof(id));
	return id;
}

struct node *
node_create(const struct node_settings *settings, const struct plan *plan,
	    const struct node_actions *actions, void *context, int64_t now_ns)
{
	struct node *node = calloc(1, sizeof(*node));

	if (node == NULL)
		return NULL;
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
		.for_keeper = json_array(),
	};
	node->reference.next_solve_ns = now_ns;
	node->reference.reporters = calloc(plan->members.count, sizeof(struct reporter *));
	if (node->election != NULL && node->reference.reporters != NULL)
		return node;
	node_destroy(node);
	return NULL;
}

void
node_destroy(struct node *node)
{
	if (node == NULL)
		return;
	peering_free(node);
	reference_free(node, node->plan->members.count);
	election_destroy(node->election);
	json_decref(node->timekeeper.for_keeper);
	free(node);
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

int
node_replan(struct node *node, const struct plan *before)
{
	const struct members *members = &node->plan->members;
	uint32_t *numbers_before = calloc(members->count, sizeof(*numbers_before));
	int rc = -ENOMEM;

	for (uint32_t i = 0; numbers_before != NULL && i < members->count; i++)
		numbers_before[i] = members_find(&before->members, members->list[i].name);
	if (numbers_before != NULL && (rc = election_replan(node->election, numbers_before)) == 0)
		rc = reference_replan(node, numbers_before, before->members.count);
	free(numbers_before);
	peering_replan(node);
	return rc;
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

enum message_outcome
node_receive(struct node *node, const json_t *message, int64_t now_ns)
{
	static const struct {
		const char *type;
		bool (*take)(struct node *node, uint32_t member, const json_t *message);
	} readers[] = {
		{"report", reference_take_report},    {"time", timekeeper_take_time},
		{"hello", peering_take_hello},        {"window", edge_take_record},
		{"keep", take_records_to_keep},       {"kept", take_keepers_receipt},
		{"question", receipts_take_question}, {"receipt", receipts_take_receipt},
	};
	const char *type = json_string_value(json_object_get(message, "type"));
	const char *from = json_string_value(json_object_get(message, "from"));
	uint32_t member = members_find(&node->plan->members, from);

	node->now_ns = now_ns;
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		if (strcmp(type, readers[i].type) == 0)
			return node->stopping || readers[i].take(node, member, message)
				       ? MESSAGE_TAKEN
				       : MESSAGE_MALFORMED;
	return MESSAGE_UNKNOWN_TYPE;
}
