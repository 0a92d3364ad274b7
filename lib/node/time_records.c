/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "node/node_state.h"

#define FOR_KEEPER_MAX 512
#define RESEND_NS (2 * NS_PER_S)

/* The next member keeps a copy, so that a dead node's traces can still be aligned. */
static void
journal_and_copy(struct node *node, json_t *record)
{
	json_t *pending = node->timekeeper.for_keeper;
	/* A timescale is recorded only once, so there is always room for it. */
	size_t room = record_is(record, "timescale") ? FOR_KEEPER_MAX : FOR_KEEPER_MAX / 2;
	bool fits = node->plan->members.count > 1 && json_array_size(pending) < room;
	bool *gap = &node->timekeeper.copy_has_gap;

	if (fits && *gap && record_is(record, "wall")) {
		json_t *copy = json_copy(record);

		/* Its uncertainty holds for the way from a record that the keeper lacks. */
		json_object_del(copy, "doubt_ns");
		json_array_append_new(pending, copy);
	} else if (fits) {
		json_array_append(pending, record);
	}
	if (record_is(record, "wall"))
		*gap = !fits;
	node->actions->journal(node->context, record, true);
}

void
send_to_keeper(struct node *node)
{
	const struct plan *plan = node->plan;
	struct timekeeper *keeper = &node->timekeeper;

	if (json_array_size(keeper->for_keeper) == 0 ||
	    (keeper->batch_size > 0 && node->now_ns < keeper->batch_ns + RESEND_NS &&
	     !node->stopping))
		return;
	if (node->actions->send(
		    node->context, member_name(node, (plan->self + 1) % plan->members.count),
		    json_pack("{ss sI so}", "type", "keep", "sent", (json_int_t)node->now_ns,
			      "records", json_copy(keeper->for_keeper)))) {
		keeper->batch_size = json_array_size(keeper->for_keeper);
		keeper->batch_ns = node->now_ns;
	}
}

bool
take_keepers_receipt(struct node *node, UNUSED uint32_t member, const json_t *message)
{
	struct timekeeper *keeper = &node->timekeeper;
	const json_t *echo = json_object_get(message, "echo");

	for (; json_integer_value(echo) == keeper->batch_ns && keeper->batch_size > 0;
	     keeper->batch_size--)
		json_array_remove(keeper->for_keeper, 0);
	return json_is_integer(echo);
}

bool
take_records_to_keep(struct node *node, uint32_t member, const json_t *message)
{
	const json_t *records = json_object_get(message, "records");
	json_t *record;
	size_t i;

	if (json_array_size(records) == 0 || json_array_size(records) > FOR_KEEPER_MAX)
		return false;
	json_array_foreach(records, i, record) {
		const char *owner = json_string_value(json_object_get(record, "node"));

		if (members_find(&node->plan->members, owner) != member)
			return false;
		node->actions->journal(node->context, json_incref(record), false);
	}
	node->actions->send(
		node->context, member_name(node, member),
		json_pack("{ss sO?}", "type", "kept", "echo", json_object_get(message, "sent")));
	return true;
}

struct clock_record
own_clock_record(const struct node *node, int64_t t_ns)
{
	const struct timekeeper *keeper = &node->timekeeper;
	struct clock_record record = {.boot_id = node->settings.boot_id,
				      .simulated = node->settings.simulated,
				      .offset.t_ns = t_ns};
	uint32_t leader = election_leader(node->election, node->now_ns);
	const char *status = keeper->time.state == TIME_IN_SYNC ? RECORD_STATUS_OK : "holdover";

	memccpy(record.node, own_name(node), '\0', sizeof(record.node));
	if (keeper->time.state == TIME_NONE) {
		status = leader != MEMBER_NONE && keeper->shortfall != NULL ? keeper->shortfall
									    : "no_reference";
		if (leader != MEMBER_NONE)
			memccpy(record.reference, member_name(node, leader), '\0', NODE_NAME_SIZE);
	} else {
		struct offset carried = offset_carry(&keeper->to_reference, t_ns,
						     node->settings.fit.max_wander_ppb_per_s);

		memccpy(record.reference, keeper->time.timescale.reference, '\0', NODE_NAME_SIZE);
		record.timescale_id = keeper->time.timescale.id;
		record.has_offset = record.has_cluster = true;
		record.cluster_ns = t_ns + timescale_apply(&keeper->time.timescale, &carried).ns;
		/* Subtracting from 0 keeps "-0.0" out of the reference's own records. */
		record.offset = (struct offset){t_ns,
						-carried.ns,
						-carried.hi_ns,
						-carried.lo_ns,
						0 - carried.drift_ppb,
						0 - carried.drift_hi_ppb,
						0 - carried.drift_lo_ppb};
	}
	memccpy(record.status, status, '\0', sizeof(record.status));
	return record;
}

void
journal_clock(struct node *node, int64_t t_ns)
{
	struct clock_record record = own_clock_record(node, t_ns);

	node->timekeeper.clock_record_ns = node->now_ns + node->settings.fit.window_ns;
	journal_and_copy(node, clock_record_to_json(&record));
}

void
journal_timescale(struct node *node)
{
	const struct timescale *timescale = &node->timekeeper.time.timescale;
	struct timescale_record record = {
		.boot_id = node->settings.boot_id,
		.simulated = node->settings.simulated,
		.t_ns = node->timekeeper.to_reference.t_ns,
		.timescale_id = timescale->id,
		.reference_boot_id = timescale->reference_boot_id,
		.origin_local_ns = timescale->origin_local_ns,
		.origin_cluster_ns = timescale->origin_cluster_ns,
		.rate_ppb = timescale->rate_ppb,
		.parent_id = timescale->parent_id,
		.join_doubt_ns = timescale->join_doubt_ns,
	};

	memccpy(record.node, own_name(node), '\0', sizeof(record.node));
	memccpy(record.reference, timescale->reference, '\0', sizeof(record.reference));
	journal_and_copy(node, timescale_record_to_json(&record));
}

void
node_wall_reading(struct node *node, const struct wall_reading *reading)
{
	struct timekeeper *keeper = &node->timekeeper;
	bool due = node->stopping || reading->t_ns >= keeper->wall_record_ns;
	struct wall_corner corners[2];
	unsigned int count = wall_watch_add(&keeper->wall, reading, due, corners);

	if (due)
		keeper->wall_record_ns = reading->t_ns + node->settings.fit.window_ns;
	for (unsigned int i = 0; i < count; i++) {
		struct wall_record record = {
			.boot_id = node->settings.boot_id,
			.simulated = node->settings.simulated,
			.stepped = corners[i].stepped,
			.t_ns = corners[i].reading.t_ns,
			.wall_ns = corners[i].reading.wall_ns,
			.uncertainty_ns = corners[i].reading.uncertainty_ns,
		};

		memccpy(record.node, own_name(node), '\0', sizeof(record.node));
		journal_and_copy(node, wall_record_to_json(&record));
	}
	if (node->stopping)
		send_to_keeper(node);
}
