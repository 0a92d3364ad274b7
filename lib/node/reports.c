/* SPDX-License-Identifier: BSD-3-Clause */
/* This node's reports to the reference, and those that it relays, with the answers to both. */
#include "base/vector.h"
#include "node/node.h"
#include "node/node_state.h"

/* Reports are timed to arrive just before the next solve, when they are worth most. */
#define LEAD_MIN_NS (20 * NS_PER_MS)
#define LEADS_PER_PERIOD 12
#define BUNDLE_BYTES_MAX (1 << 20)
/* With an answer this much overdue, a node offers its timescale again: the leader may be new. */
#define OVERDUE_NS (450 * NS_PER_MS)

/* An edge whose stamps break the assumptions is reported without an offset. */
static void
add_edges(const struct node *node, struct report *report)
{
	struct peer *peer;
	struct edge *edge;

	for (unsigned int i = 0; i < node->port_count; i++)
		*APPEND(report->ports, report->port_count) = node->ports[i].name;
	LIST_FOREACH(peer, &node->peers, entry) {
		LIST_FOREACH(edge, &peer->edges, entry) {
			if (!edge_standing(edge) || edge->session == NULL ||
			    report->edge_count == REPORT_EDGES_MAX)
				continue;

			struct offset live = {0};
			enum fit_status status = edge_live(node, edge, &live);
			bool has_offset = status == FIT_OK && offset_is_plausible(&live);

			if (has_offset || status == FIT_CLOCK_STEP || status == FIT_CONTRADICTION)
				*APPEND(report->edges, report->edge_count) = (struct edge_report){
					node->plan->members.list[peer->member].id,
					edge->session->peer_boot_id, edge->port, has_offset,
					has_offset ? offset_compact(&live)
						   : (struct compact_offset){0}};
		}
	}
}

/* What a new leader needs to continue our timescale. */
static void
add_timescale(const struct node *node, struct report *report)
{
	const struct timekeeper *keeper = &node->timekeeper;
	bool defines_it = defined_here(node, &keeper->time.timescale);
	struct offset anchor = keeper->time.cluster;

	if (defines_it)
		anchor = timescale_apply(&keeper->time.timescale,
					 &(struct offset){.t_ns = node->now_ns});
	report->tells_timescale = true;
	report->has_timescale = keeper->time.timescale.id != 0;
	report->timescale = keeper->time.timescale;
	report->has_anchor = (defines_it || keeper->has_model) && offset_is_plausible(&anchor);
	if (report->has_anchor)
		report->anchor = offset_compact(&anchor);
}

/* Free it with fields_free(). */
static struct report
make_report(struct node *node)
{
	struct reporting *reporting = &node->reporting;
	struct report report = {plan_own_claim(node->plan),
				node->settings.boot_id,
				node->run_id,
				.serial = ++reporting->serial,
				.uptime_ns = MAX(node->now_ns - node->started_ns, 0),
				.leaving = node->leaving,
				.held_serial = reporting->held_serial,
				.wall = utc_own_claim(node)};

	add_edges(node, &report);
	if (!reporting->leader_knows_timescale ||
	    node->now_ns > reporting->answered_ns + reporting->period_ns + OVERDUE_NS)
		add_timescale(node, &report);
	return report;
}

void
reports_take_own(struct node *node)
{
	struct report report = make_report(node);

	reporters_take(node, node->plan->self, &report);
	fields_free(report_fields, &report);
}

static void
send_bundle(struct node *node, bool urgent)
{
	struct reporting *reporting = &node->reporting;
	struct reports_message bundle = {urgent};

	for (size_t i = 0; i < reporting->waiting_count; i++)
		*APPEND(bundle.reports, bundle.count) = blob_of(reporting->waiting[i]);
	if (reporting->upstream != MEMBER_NONE && bundle.count > 0)
		node_send(node, member_name(node, reporting->upstream), MESSAGE_REPORTS, &bundle);
	g_free(bundle.reports);
	while (reporting->waiting_count > 0)
		g_bytes_unref(reporting->waiting[--reporting->waiting_count]);
	reporting->waiting_bytes = 0;
}

static void
add_to_bundle(struct node *node, GBytes *report)
{
	struct reporting *reporting = &node->reporting;

	*APPEND(reporting->waiting, reporting->waiting_count) = report;
	reporting->waiting_bytes += g_bytes_get_size(report);
	if (reporting->waiting_bytes > BUNDLE_BYTES_MAX)
		send_bundle(node, false);
}

static int64_t
lead_ns(int64_t period_ns)
{
	return MAX(period_ns / LEADS_PER_PERIOD, LEAD_MIN_NS);
}

int64_t
reports_tick(struct node *node)
{
	struct reporting *reporting = &node->reporting;
	uint32_t upstream = election_upstream(node->election);
	uint32_t reference = election_reference(node->election);

	if (upstream != reporting->upstream || reference != reporting->reference) {
		reporting->leader_knows_timescale = false;
		reporting->period_ns = 0;
		reporting->urgent = true;
	}
	reporting->upstream = upstream;
	reporting->reference = reference;
	if (upstream == MEMBER_NONE || upstream == node->plan->self)
		return TIME_NEVER;
	if (!reporting->urgent && node->now_ns < reporting->report_ns)
		return reporting->report_ns;

	struct report report = make_report(node);
	int64_t period_ns = reporting->period_ns ?: refresh_ns(node);

	for (int part = 0; part < STATUS_PARTS; part++)
		if (reporting->status_serials[part] > reporting->held_serial)
			*APPEND(report.statuses, report.status_count) = (struct status_report){
				part, blob_of(reporting->status.parts[part]),
				CLAMPED((node->now_ns - reporting->status.taken_ns[part]) /
						NS_PER_MS,
					0, UINT32_MAX)};
	add_to_bundle(node, fields_pack(report_fields, &report));
	fields_free(report_fields, &report);
	send_bundle(node, reporting->urgent);
	reporting->urgent = false;
	/* The answer sets the time of the next one, unless it is lost. */
	return reporting->report_ns = node->now_ns + period_ns + lead_ns(period_ns);
}

void
reports_take_bundle(struct node *node, uint32_t member, const struct message *message)
{
	const struct reports_message *bundle = &message->reports;

	for (size_t i = 0; i < bundle->count && node->reference.leading; i++) {
		struct report report = {0};

		if (report_unpack(bundle->reports[i], &report))
			reporters_take(node, member, &report);
		fields_free(report_fields, &report);
	}
	if (!election_relays(node->election) || member == node->reporting.upstream)
		return;
	/* Our ballots would wait behind these, and cost the reference its majority. */
	if (election_upstream_lags(node->election))
		return;
	for (size_t i = 0; i < bundle->count; i++)
		add_to_bundle(node,
			      g_bytes_new(bundle->reports[i].start, bundle->reports[i].bytes));
	if (bundle->urgent)
		send_bundle(node, false);
}

void
reports_take_solution(struct node *node, const struct time_message *time,
		      const struct solution *solution)
{
	struct reporting *reporting = &node->reporting;

	/* A solution applies to one boot of this host, and is useless after another. */
	if (solution->boot_id == node->settings.boot_id && time->has_timescale)
		timekeeper_take_solution(node, time, solution);
	reporting->leader_knows_timescale =
		time->has_timescale && time->timescale.id == node->timekeeper.time.timescale.id;
	reporting->answered_ns = node->now_ns;
	if (solution->run_id == node->run_id)
		reporting->held_serial = solution->held_serial;
	reporting->period_ns = time->period_ns;
	reporting->report_ns = node->now_ns + time->next_in_ns - lead_ns(time->period_ns);
}

void
reports_take_time(struct node *node, uint32_t member, const struct message *message)
{
	const struct members *members = &node->plan->members;
	const struct time_message *time = &message->time;
	struct time_message passed = *time;

	if (member != election_upstream(node->election))
		return;
	passed.solution_count = 1;
	passed.next_in_ns = MAX(time->next_in_ns - lead_ns(time->period_ns), 0);
	for (size_t i = 0; i < time->solution_count; i++) {
		uint32_t addressee = members_find_id(members, time->solutions[i].member_id);

		passed.solutions = &time->solutions[i];
		if (addressee == node->plan->self)
			reports_take_solution(node, time, passed.solutions);
		else if (addressee != MEMBER_NONE && election_relays(node->election))
			node_send(node, member_name(node, addressee), MESSAGE_TIME, &passed);
	}
}

void
node_set_status(struct node *node, enum status_part part, GBytes *bytes, bool urgent)
{
	struct reporting *reporting = &node->reporting;

	g_bytes_unref(reporting->status.parts[part]);
	reporting->status.parts[part] = bytes;
	reporting->status.taken_ns[part] = node->now_ns;
	reporting->status_serials[part] = reporting->serial + 1;
	reporting->urgent |= urgent;
}

void
reports_free(struct node *node)
{
	node->reporting.upstream = MEMBER_NONE;
	send_bundle(node, false);
	g_free(node->reporting.waiting);
	held_status_clear(&node->reporting.status);
}
