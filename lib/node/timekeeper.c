/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "base/vector.h"
#include "node/node.h"
#include "node/node_state.h"

/* A solution older than this is being held over. It allows for the solve of a large fleet. */
#define IN_SYNC_NS (2500 * NS_PER_MS)
/* Reports are timed to arrive just before the next solve, when they are worth most. */
#define REPORT_LEAD_NS (20 * NS_PER_MS)
/* A solution's error can date it in the future, but one far ahead would block all later ones. */
#define SOLUTION_AHEAD_MAX_NS NS_PER_S

/* An edge whose stamps break the assumptions is reported without an offset. */
static void
add_edges(const struct node *node, struct report_message *report)
{
	struct peer *peer;
	struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry) {
		LIST_FOREACH(edge, &peer->edges, entry) {
			if (!edge_standing(edge) || edge->session == NULL ||
			    report->edge_count == REPORT_EDGES_MAX)
				continue;

			struct edge_report live = {peer->name, edge->session->peer_boot_id};
			enum fit_status status = edge_live(node, edge, &live.offset);

			memcpy(live.src_port, node->ports[edge->port].name, sizeof(live.src_port));
			live.has_offset = status == FIT_OK;
			if (status == FIT_OK || status == FIT_CLOCK_STEP ||
			    status == FIT_CONTRADICTION)
				*APPEND(report->edges, report->edge_count) = live;
		}
	}
}

static void
send_reports(struct node *node)
{
	const struct timekeeper *keeper = &node->timekeeper;
	uint32_t members[ELECTION_ADDRESSEES_MAX];
	unsigned int count = election_addressees(node->election, node->now_ns, members);
	bool following = election_leader(node->election, node->now_ns) != MEMBER_NONE;

	for (unsigned int i = 0; i < count; i++) {
		struct report_message report = {.boot_id = node->settings.boot_id,
						.sent_ns = node->now_ns,
						.echo_ns =
							election_echo(node->election, members[i]),
						.supports = i == 0};

		if (report.supports)
			add_edges(node, &report);
		/* What a new leader needs to continue our timescale. */
		if (report.supports && !(following && keeper->leader_knows_timescale)) {
			bool defines_it = defined_here(node, &keeper->time.timescale);

			report.has_timescale = true;
			report.timescale = keeper->time.timescale;
			report.has_anchor = defines_it || keeper->has_model;
			report.anchor = keeper->time.cluster;
			if (defines_it)
				report.anchor = timescale_apply(
					&report.timescale, &(struct offset){.t_ns = node->now_ns});
		}
		node_send(node, member_name(node, members[i]), MESSAGE_REPORT, &report);
		g_free(report.edges);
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
		records_send_copies(node);
		keeper->report_ns = node->now_ns + refresh_ns(node);
	}
	return keeper->report_ns;
}

/* Takes a solution, unless it is outdated or implausible. */
static void
adopt(struct node *node, const struct timescale *timescale, const struct offset *to_reference)
{
	struct timekeeper *keeper = &node->timekeeper;
	bool new_timescale = !keeper->has_model || timescale->id != keeper->time.timescale.id;
	bool news = new_timescale || keeper->time.state != TIME_IN_SYNC;

	if (timescale->term < keeper->time.timescale.term ||
	    to_reference->t_ns >= node->now_ns + SOLUTION_AHEAD_MAX_NS ||
	    to_reference->t_ns <= node->now_ns - IN_SYNC_NS - node->settings.holdover_ns ||
	    !timescale_covers(timescale, to_reference))
		return;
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

void
timekeeper_take_time(struct node *node, uint32_t member, const struct message *message)
{
	const struct time_message *time = &message->time;
	struct timekeeper *keeper = &node->timekeeper;
	uint32_t successor = members_find(&node->plan->members, time->successor);

	election_note_sent(node->election, member, time->sent_ns);
	election_answered(node->election, member, members_find(&node->plan->members, time->leader),
			  time->echo_ns, node->now_ns);
	if (election_leader(node->election, node->now_ns) != member)
		return;
	if (successor != MEMBER_NONE) {
		election_hand_over(node->election, successor, node->now_ns);
		return;
	}
	/* A solution applies to one boot of this host, and is useless after another. */
	if (time->boot_id == node->settings.boot_id) {
		keeper->shortfall = time->outcome;
		/* A clock may have stepped, and then the last solution is no longer true. */
		if (time->outcome == NODE_CONTRADICTED)
			keeper->has_model = false;
		if (time->has_offset)
			adopt(node, &time->timescale, &time->offset);
		keeper->report_ns = MIN(node->now_ns + refresh_ns(node) - REPORT_LEAD_NS,
					keeper->report_ns + REPORT_LEAD_NS);
	}
	keeper->leader_knows_timescale =
		time->timescale.id != 0 && time->timescale.id == keeper->time.timescale.id;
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
