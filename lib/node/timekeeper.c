/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "node/node_state.h"

/* A solution older than this is being held over. It allows for the solve of a large fleet. */
#define IN_SYNC_NS (2500 * NS_PER_MS)
/* Reports are timed to arrive just before the next solve, when they are worth most. */
#define REPORT_LEAD_NS (20 * NS_PER_MS)
/* A solution is for the past, but for its own error. One dated later would shut out the next. */
#define SOLUTION_AHEAD_MAX_NS NS_PER_S

/* An edge whose stamps break the assumptions is reported with a null offset. */
static void
report_edge(const struct node *node, const struct edge *edge, json_t *edges)
{
	struct offset offset;
	enum fit_status status = edge_live(node, edge, &offset);
	bool broken = status == FIT_CLOCK_STEP || status == FIT_CONTRADICTION;

	if (broken || status == FIT_OK)
		json_array_append_new(edges,
				      json_pack("[sIso]", edge->peer->name,
						(json_int_t)edge->run->peer_boot_id,
						node->ports[edge->port].name,
						broken ? json_null() : offset_to_json(&offset)));
}

static json_t *
live_edges(const struct node *node)
{
	json_t *edges = json_array();
	struct peer *peer;
	struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry)
		LIST_FOREACH(edge, &peer->edges, entry)
			if (edge_standing(edge) && edge->run != NULL &&
			    json_array_size(edges) < REPORT_EDGES_MAX)
				report_edge(node, edge, edges);
	return edges;
}

/* What a new leader needs to continue our timescale. */
static void
add_anchor(const struct node *node, json_t *report)
{
	const struct timekeeper *keeper = &node->timekeeper;
	const struct timescale *timescale = &keeper->time.timescale;
	struct offset anchor = keeper->time.cluster;
	bool defines_it = defined_here(node, timescale);

	if (defines_it)
		anchor = timescale_apply(timescale, &(struct offset){.t_ns = node->now_ns});
	json_object_set_new(report, "timescale", timescale_to_json(timescale));
	if (defines_it || keeper->has_model)
		json_object_set_new(report, "anchor", offset_to_json(&anchor));
}

static void
send_reports(struct node *node)
{
	uint32_t members[ELECTION_ADDRESSEES_MAX];
	unsigned int count = election_addressees(node->election, node->now_ns, members);
	bool following = election_leader(node->election, node->now_ns) != MEMBER_NONE;

	for (unsigned int i = 0; i < count; i++) {
		json_t *report = json_pack("{ss sI sI sI}", "type", "report", "boot",
					   (json_int_t)node->settings.boot_id, "sent",
					   (json_int_t)node->now_ns, "echo",
					   (json_int_t)election_echo(node->election, members[i]));

		/* Sending the edges is what shows support. */
		if (i == 0)
			json_object_set_new(report, "edges", live_edges(node));
		if (i == 0 && !(following && node->timekeeper.leader_knows_timescale))
			add_anchor(node, report);
		node->actions->send(node->context, member_name(node, members[i]), report);
	}
}

static enum time_state
current_state(const struct node *node)
{
	const struct timekeeper *keeper = &node->timekeeper;

	if (!keeper->has_model || node->now_ns >= keeper->time.expires_ns)
		return TIME_NONE;
	return node->now_ns < keeper->to_reference.t_ns + IN_SYNC_NS ? TIME_IN_SYNC : TIME_HOLDOVER;
}

static void
publish(struct node *node, bool new_timescale)
{
	struct node_time *time = &node->timekeeper.time;
	enum time_state before = time->state;

	time->state = current_state(node);
	if (time->state == TIME_IN_SYNC && (before != TIME_IN_SYNC || new_timescale))
		log_info("in sync with reference %s, within %lld ns", time->timescale.reference,
			 (long long)offset_error_bound_ns(&time->cluster));
	else if (time->state == TIME_HOLDOVER && before != TIME_HOLDOVER)
		log_warning("no news from reference %s: holding over", time->timescale.reference);
	else if (time->state == TIME_NONE && before != TIME_NONE)
		log_warning("this node has no cluster time: %s",
			    node->timekeeper.has_model ? "the holdover has run out"
						       : "a clock has stepped, or --max-wander or "
							 "--min-delay does not hold");
	node->actions->publish(node->context, time);
}

int64_t
timekeeper_tick(struct node *node)
{
	struct timekeeper *keeper = &node->timekeeper;

	if (current_state(node) != keeper->time.state) {
		publish(node, false);
		/* So that readers of the journal draw no line across the gap. */
		if (keeper->time.state == TIME_NONE)
			keeper->clock_record_ns = node->now_ns;
	}
	/* In sync, the record is made from the next solution, which needs no carrying. */
	if (keeper->time.state != TIME_IN_SYNC && node->now_ns >= keeper->clock_record_ns)
		journal_clock(node, node->now_ns);
	if (node->now_ns >= keeper->report_ns) {
		send_reports(node);
		send_to_keeper(node);
		keeper->report_ns = node->now_ns + refresh_ns(node);
	}
	return keeper->report_ns;
}

static void
adopt(struct node *node, const struct timescale *timescale, const struct offset *to_reference)
{
	struct timekeeper *keeper = &node->timekeeper;
	bool new_timescale = !keeper->has_model || timescale->id != keeper->time.timescale.id;
	bool news = new_timescale || keeper->time.state != TIME_IN_SYNC;

	if (!new_timescale && to_reference->t_ns <= keeper->to_reference.t_ns)
		return;
	/* Close the old timescale where the new one takes over. */
	if (new_timescale && keeper->time.state != TIME_NONE)
		journal_clock(node, to_reference->t_ns - 1);
	keeper->has_model = true;
	keeper->to_reference = *to_reference;
	keeper->time.timescale = *timescale;
	keeper->time.cluster = timescale_apply(timescale, to_reference);
	keeper->time.expires_ns = to_reference->t_ns + IN_SYNC_NS + node->settings.holdover_ns;
	publish(node, new_timescale);
	if (new_timescale)
		journal_timescale(node);
	if (news || node->now_ns + REFRESH_NS / 2 >= keeper->clock_record_ns)
		journal_clock(node, to_reference->t_ns);
}

static bool
worth_adopting(const struct node *node, const struct timescale *timescale,
	       const struct offset *to_reference)
{
	return timescale->term >= node->timekeeper.time.timescale.term &&
	       to_reference->t_ns < node->now_ns + SOLUTION_AHEAD_MAX_NS &&
	       to_reference->t_ns > node->now_ns - IN_SYNC_NS - node->settings.holdover_ns &&
	       timescale_covers(timescale, to_reference);
}

static const char *
known_outcome(const char *status)
{
	if (status != NULL && strcmp(status, node_outcome_names[NODE_CONTRADICTED]) == 0)
		return node_outcome_names[NODE_CONTRADICTED];
	return node_outcome_names[NODE_UNREACHABLE];
}

bool
timekeeper_take_time(struct node *node, uint32_t member, const json_t *message)
{
	struct timekeeper *keeper = &node->timekeeper;
	json_t *definition = NULL, *solution = NULL;
	const char *leader = NULL, *successor = NULL, *status = NULL;
	json_int_t sent_ns, echo_ns, boot_id = 0;
	struct timescale timescale;
	struct offset to_reference;

	if (json_unpack((json_t *)message, "{sI sI s?s s?s s?o s?I s?o s?s}", "sent", &sent_ns,
			"echo", &echo_ns, "leader", &leader, "successor", &successor, "timescale",
			&definition, "boot", &boot_id, "offset", &solution, "status",
			&status) < 0 ||
	    !timescale_from_json(definition, &timescale) ||
	    (solution != NULL && (timescale.id == 0 || !offset_from_json(solution, &to_reference))))
		return false;
	election_note_sent(node->election, member, sent_ns);
	election_answered(node->election, member, members_find(&node->plan->members, leader),
			  echo_ns, node->now_ns);
	if (election_leader(node->election, node->now_ns) != member)
		return true;
	if (members_find(&node->plan->members, successor) != MEMBER_NONE) {
		election_hand_over(node->election, members_find(&node->plan->members, successor),
				   node->now_ns);
		return true;
	}
	/* A solution is for one run of our clock, and is useless on any other. */
	if ((uint64_t)boot_id == node->settings.boot_id) {
		keeper->shortfall = solution != NULL ? NULL : known_outcome(status);
		/* A clock may have stepped, and then the last solution is no longer true. */
		if (keeper->shortfall == node_outcome_names[NODE_CONTRADICTED])
			keeper->has_model = false;
		if (solution != NULL && worth_adopting(node, &timescale, &to_reference))
			adopt(node, &timescale, &to_reference);
		keeper->report_ns = MIN(node->now_ns + refresh_ns(node) - REPORT_LEAD_NS,
					keeper->report_ns + REPORT_LEAD_NS);
	}
	keeper->leader_knows_timescale =
		timescale.id != 0 && timescale.id == keeper->time.timescale.id;
	return true;
}

const struct node_time *
node_time(const struct node *node)
{
	return &node->timekeeper.time;
}

int64_t
node_best_time_ns(const struct node *node, int64_t now_ns)
{
	const struct timekeeper *keeper = &node->timekeeper;

	if (keeper->time.state == TIME_NONE)
		return now_ns + keeper->wall.last.wall_ns - keeper->wall.last.t_ns;
	return now_ns + offset_carry(&keeper->time.cluster, now_ns, 0).ns;
}
