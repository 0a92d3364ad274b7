/* SPDX-License-Identifier: BSD-3-Clause */
/* The node's place in the fleet: its part in the election, what it stores of that, and leaving. */
#include "base/log.h"
#include "fleet/stored_fleet.h"
#include "node/node.h"
#include "node/node_state.h"

/* Nodes that start together keep their first edges while the roster fills up. */
#define LIST_TRUSTED_NS (3 * NS_PER_S)
/* A change of the roster alone is stored at most this often. */
#define STORE_SPACING_NS (2 * NS_PER_S)
#define STORE_SPACING_NS_EACH (2 * NS_PER_MS)
/* The graph is laid anew at most this often. */
#define GRAPH_SPACING_NS_EACH (20 * NS_PER_US)

static bool
send_ballot(void *context, uint32_t member, const struct ballot *ballot)
{
	return node_send(context, member_name(context, member), MESSAGE_BALLOT, ballot);
}

void
membership_start(struct node *node)
{
	struct membership *membership = &node->membership;
	const struct electorate *electorate;

	node->roster.plan = node->plan;
	node->election = election_create(&node->roster, node->settings.boot_id, send_ballot, node,
					 node->now_ns);
	electorate = election_electorate(node->election);
	if (node->settings.stored_fleet != NULL)
		stored_fleet_restore(blob_of(node->settings.stored_fleet), node->election,
				     node->plan);
	node->settings.stored_fleet = NULL;
	membership->stored_id = electorate->version.id;
	membership->stored_as_voter = electorate_includes(electorate, node->plan->self);
	membership->stored_changes = node->plan->members.changes;
	membership->store_ns = membership->graph_ns = node->now_ns;
	membership->list_trusted_until_ns = node->now_ns + LIST_TRUSTED_NS;
	neighbours_update(&node->neighbours, node->plan, true);
	membership->next_member = neighbours_next_member(&node->neighbours);
}

/* Only a voter's disk matters, so the rest of a large fleet write nothing. */
void
membership_store(struct node *node)
{
	struct membership *membership = &node->membership;
	const struct members *members = &node->plan->members;
	const struct electorate *electorate = election_electorate(node->election);
	bool is_due = node->stopping || node->now_ns >= membership->store_ns;
	bool is_voter;

	if (electorate->version.id == membership->stored_id &&
	    !(is_due && node->roster.whole && members->changes != membership->stored_changes))
		return;
	is_voter = electorate_includes(electorate, node->plan->self);
	if (is_voter || membership->stored_as_voter)
		node->actions->store_fleet(node->context, stored_fleet_pack(electorate, members),
					   electorate->version.id);
	membership->stored_id = electorate->version.id;
	membership->stored_as_voter = is_voter;
	membership->stored_changes = members->changes;
	membership->store_ns =
		node->now_ns + STORE_SPACING_NS + members->count * STORE_SPACING_NS_EACH;
}

void
node_fleet_stored(struct node *node, uint64_t electorate_id)
{
	election_stored(node->election, electorate_id);
}

int64_t
membership_tick(struct node *node)
{
	struct membership *membership = &node->membership;
	int64_t next_ns = election_tick(node->election, node->now_ns);

	if (!node->roster.was_whole)
		membership->list_trusted_until_ns = node->now_ns + LIST_TRUSTED_NS;
	membership_store(node);
	explain_tick(node);
	if (node->now_ns >= membership->graph_ns &&
	    (node->roster.whole || !node->roster.was_whole) &&
	    neighbours_update(&node->neighbours, node->plan,
			      node->now_ns < membership->list_trusted_until_ns)) {
		membership->graph_ns =
			node->now_ns + node->plan->members.count * GRAPH_SPACING_NS_EACH;
		membership->next_member = neighbours_next_member(&node->neighbours);
		peering_replan(node);
	}
	return next_ns;
}

void
membership_take_ballot(struct node *node, UNUSED uint32_t member, const struct message *message)
{
	election_receive(node->election, &message->ballot, node->now_ns);
	explain_to_namesake(node, &message->ballot);
}

void
node_replan(struct node *node, struct plan *fresh)
{
	if (plan_update(node->plan, fresh))
		election_look_again(node->election, node->now_ns);
}

uint32_t
node_reference(const struct node *node)
{
	return election_reference(node->election);
}

bool
node_is_voter(const struct node *node, uint32_t member)
{
	return voters_include(&election_electorate(node->election)->voters, member);
}

int
node_force_quorum(struct node *node, int64_t now_ns, struct error *err)
{
	int rc;

	node_tick(node, now_ns);
	rc = election_force(node->election, err);
	if (rc < 0)
		return rc;
	log_warning(
		"the quorum is forced: this node leads without a majority, under a timescale of "
		"its own");
	node->reference.is_forced = true;
	return 0;
}

int
node_forget(struct node *node, const uint32_t *members, size_t count, struct error *err)
{
	if (node_reference(node) != node->plan->self)
		return error_set(err, EAGAIN, "the reference has just changed: try again");
	for (size_t i = 0; i < count; i++) {
		const struct member *member = &node->plan->members.list[members[i]];

		if (member->state == MEMBER_ACTIVE)
			return error_set(err, EBUSY, "%s is active: stop its daemon first",
					 member->name);
		if (member_is_expected(member))
			return error_set(
				err, EEXIST,
				"the reference's source still lists %s: take it out of "
				"--nodes or of what --discover reads on %s, which drops it",
				member->name, own_name(node));
	}
	for (size_t i = 0; i < count; i++)
		roster_forget(&node->roster, members[i]);
	return 0;
}

void
node_leave(struct node *node, int64_t now_ns)
{
	if (node->leaving)
		return;
	node->leaving = node->reporting.urgent = true;
	election_leave(node->election, now_ns);
}

bool
node_has_left(const struct node *node)
{
	return node->leaving && election_has_left(node->election);
}
