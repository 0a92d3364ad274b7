/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "node/node.h"
#include "node/node_state.h"

#define RESEND_NS (2 * NS_PER_S)
/* A timescale is recorded only once, so the other records leave half of the room to it. */
#define PERIODIC_COPIES_MAX (KEEP_RECORDS_MAX / 2)

/*
 * The next member keeps a copy of these records, so that a dead node's traces can still be aligned.
 * Takes over the record. False if `room` copies are waiting already.
 */
static bool
queue_copy(struct node *node, json_t *record, size_t room)
{
	struct keep_message *queue = &node->timekeeper.unconfirmed;

	if (node->membership.next_member == MEMBER_NONE || queue->record_count >= room) {
		json_decref(record);
		return false;
	}
	queue->records[queue->record_count++] = record;
	return true;
}

static void
drop_copies(struct keep_message *queue, size_t count)
{
	for (size_t i = 0; i < count; i++)
		json_decref(queue->records[i]);
	queue->record_count -= count;
	memmove(queue->records, queue->records + count, queue->record_count * sizeof(json_t *));
}

void
records_free_copies(struct node *node)
{
	drop_copies(&node->timekeeper.unconfirmed, node->timekeeper.unconfirmed.record_count);
}

void
records_send_copies(struct node *node)
{
	uint32_t next = node->membership.next_member;
	struct timekeeper *keeper = &node->timekeeper;
	struct keep_message *queue = &keeper->unconfirmed;
	bool awaits_answer = keeper->batch_size > 0 && node->now_ns < keeper->batch_ns + RESEND_NS;

	if (next == MEMBER_NONE || queue->record_count == 0 || (awaits_answer && !node->stopping))
		return;
	queue->sent_ns = node->now_ns;
	if (node_send(node, member_name(node, next), MESSAGE_KEEP, queue)) {
		keeper->batch_size = queue->record_count;
		keeper->batch_ns = node->now_ns;
	}
}

void
records_take_keep(struct node *node, UNUSED uint32_t member, const struct message *message)
{
	const struct keep_message *keep = &message->keep;

	for (size_t i = 0; i < keep->record_count; i++)
		node->actions->journal(node->context, json_incref(keep->records[i]), false);
	node_send(node, message->from, MESSAGE_KEPT, &(struct kept_message){keep->sent_ns});
}

void
records_take_kept(struct node *node, UNUSED uint32_t member, const struct message *message)
{
	struct timekeeper *keeper = &node->timekeeper;

	if (message->kept.echo_ns != keeper->batch_ns)
		return;
	drop_copies(&keeper->unconfirmed, keeper->batch_size);
	keeper->batch_size = 0;
}

static void
journal_and_copy(struct node *node, json_t *record, size_t room)
{
	queue_copy(node, json_incref(record), room);
	node->actions->journal(node->context, record, true);
}

struct clock_record
own_clock_record(const struct node *node, int64_t t_ns)
{
	const struct timekeeper *keeper = &node->timekeeper;
	struct clock_record record = {.boot_id = node->settings.boot_id,
				      .simulated = node->settings.simulated,
				      .offset.t_ns = t_ns};
	uint32_t leader = election_reference(node->election);
	const char *status = keeper->time.state == TIME_IN_SYNC ? RECORD_STATUS_OK : "holdover";

	memccpy(record.node, own_name(node), '\0', sizeof(record.node));
	if (keeper->time.state == TIME_NONE) {
		status = leader != MEMBER_NONE && keeper->shortfall != NODE_SOLVED
				 ? node_outcome_names[keeper->shortfall]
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
	json_t *json = clock_record_to_json(&record);

	utc_add_to_record(node, t_ns, json);
	node->timekeeper.clock_record_ns = node->now_ns + node->settings.fit.window_ns;
	journal_and_copy(node, json, PERIODIC_COPIES_MAX);
}

void
journal_timescale(struct node *node, uint64_t previous_id, int64_t step_ns)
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
		.previous_id = previous_id != timescale->id ? previous_id : 0,
		.step_ns = step_ns,
	};

	memccpy(record.node, own_name(node), '\0', sizeof(record.node));
	memccpy(record.reference, timescale->reference, '\0', sizeof(record.reference));
	journal_and_copy(node, timescale_record_to_json(&record), KEEP_RECORDS_MAX);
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
		node->actions->journal(node->context, wall_record_to_json(&record), true);
		/* The uncertainty is relative to the last record, which the copy may lack. */
		if (keeper->copy_has_gap)
			record.uncertainty_ns = 0;
		keeper->copy_has_gap =
			!queue_copy(node, wall_record_to_json(&record), PERIODIC_COPIES_MAX);
	}
	if (node->stopping)
		records_send_copies(node);
}
