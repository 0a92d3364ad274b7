/* SPDX-License-Identifier: BSD-3-Clause */
/* What the reference holds of each member that reports to it. */
#include <string.h>

#include "base/vector.h"
#include "node/node.h"
#include "node/node_state.h"

#define REPORT_FRESH_NS (2 * NS_PER_S)

struct reporter *
reporter_of(const struct node *node, uint32_t member)
{
	return member < node->reference.reporter_count ? node->reference.reporters[member] : NULL;
}

bool
reporter_fresh(const struct node *node, const struct reporter *reporter)
{
	return reporter != NULL && node->now_ns < reporter->status.heard_ns + REPORT_FRESH_NS;
}

void
held_status_clear(struct held_status *status)
{
	for (int part = 0; part < STATUS_PARTS; part++)
		g_clear_pointer(&status->parts[part], g_bytes_unref);
}

void
reporters_drop(struct node *node, uint32_t member)
{
	struct reporter *reporter = reporter_of(node, member);

	if (reporter == NULL)
		return;
	held_status_clear(&reporter->status);
	g_strfreev(reporter->ports);
	g_free(reporter->edges);
	g_clear_pointer(&node->reference.reporters[member], g_free);
}

void
reporters_free(struct node *node)
{
	struct reference *reference = &node->reference;

	for (; reference->reporter_count > 0; reference->reporter_count--)
		reporters_drop(node, reference->reporter_count - 1);
	g_clear_pointer(&reference->reporters, g_free);
}

static struct reporter *
reporter_find_or_add(struct node *node, uint32_t member)
{
	struct reference *reference = &node->reference;

	while (reference->reporter_count <= member)
		APPEND(reference->reporters, reference->reporter_count);
	if (reference->reporters[member] == NULL) {
		reference->reporters[member] = g_new0(struct reporter, 1);
		reference->reporters[member]->solved.outcome = NODE_UNREACHABLE;
	}
	return reference->reporters[member];
}

/* A late report of this run or an earlier one; or one of a second daemon with the same name. */
static bool
is_unwelcome(struct node *node, uint32_t member, const struct report *report)
{
	struct reporter *reporter = reporter_of(node, member);
	const struct member *known = &node->plan->members.list[member];
	const struct endpoint claimed = claim_endpoint(&report->sender);

	if (reporter == NULL)
		return false;
	if (report->run_id == reporter->run_id)
		return report->serial <= reporter->serial;
	if (!reporter_fresh(node, reporter) || known->state != MEMBER_ACTIVE)
		return false;
	if (endpoints_equal(&claimed, &known->address))
		return report->run_id == reporter->former_run_id;
	/* One that has come back elsewhere is heard once its old self has fallen silent. */
	if (report->uptime_ns > 2 * REPORT_FRESH_NS && !reporter->has_double) {
		member_warn_of_double(known, &claimed);
		reporter->has_double = true;
	}
	return true;
}

static void
take_edges(const struct node *node, struct reporter *reporter, const struct report *report)
{
	bool same_ports = reporter->ports != NULL && reporter->port_count == report->port_count;

	for (size_t i = 0; same_ports && i < report->port_count; i++)
		same_ports = strcmp(reporter->ports[i], report->ports[i]) == 0;
	if (!same_ports) {
		g_strfreev(reporter->ports);
		reporter->ports = g_new0(char *, report->port_count + 1);
		reporter->port_count = report->port_count;
		for (size_t i = 0; i < report->port_count; i++)
			reporter->ports[i] = g_strdup(report->ports[i]);
	}
	reporter->edges = g_renew(struct reported_edge, reporter->edges, report->edge_count);
	reporter->edge_count = 0;
	for (size_t i = 0; i < report->edge_count; i++) {
		const struct edge_report *edge = &report->edges[i];
		uint32_t dst = members_find_id(&node->plan->members, edge->dst_id);

		if (dst != MEMBER_NONE)
			reporter->edges[reporter->edge_count++] = (struct reported_edge){
				dst, edge->port, !edge->has_offset, edge->dst_boot_id,
				offset_expand(&edge->offset)};
	}
}

static void
take_statuses(const struct node *node, struct reporter *reporter, const struct report *report)
{
	for (size_t i = 0; i < report->status_count; i++) {
		const struct status_report *status = &report->statuses[i];

		g_bytes_unref(reporter->status.parts[status->part]);
		reporter->status.parts[status->part] =
			g_bytes_new(status->packed.start, status->packed.bytes);
		reporter->status.taken_ns[status->part] = node->now_ns - status->age_ms * NS_PER_MS;
	}
	/* If it left out what we lack, our answer makes it send that next. */
	if (report->held_serial <= reporter->held_serial)
		reporter->held_serial = report->serial;
}

void
reporters_take(struct node *node, uint32_t via, const struct report *report)
{
	uint32_t member = plan_hear(node->plan, &report->sender, false);
	struct reporter *reporter;

	if (member == MEMBER_NONE || (member == node->plan->self) != (via == node->plan->self) ||
	    is_unwelcome(node, member, report))
		return;
	plan_hear(node->plan, &report->sender, true);
	roster_admit(&node->roster, member, report->leaving, node->now_ns);
	reporter = reporter_find_or_add(node, member);
	if (report->run_id != reporter->run_id) {
		held_status_clear(&reporter->status);
		reporter->former_run_id = reporter->run_id;
		reporter->held_serial = 0;
	}
	reporter->via = via;
	reporter->boot_id = report->boot_id;
	reporter->run_id = report->run_id;
	reporter->serial = report->serial;
	reporter->uptime_ns = report->uptime_ns;
	reporter->status.heard_ns = node->now_ns;
	reporter->wall = report->wall;
	reporter->has_anchor = report->has_anchor;
	reporter->anchor = offset_expand(&report->anchor);
	if (report->tells_timescale) {
		reporter->has_told_timescale = true;
		reporter->timescale =
			report->has_timescale ? report->timescale : (struct timescale){0};
	}
	take_edges(node, reporter, report);
	take_statuses(node, reporter, report);
}

const struct held_status *
node_held_status(const struct node *node, uint32_t member)
{
	const struct reporter *reporter = reporter_of(node, member);

	if (member == node->plan->self)
		return &node->reporting.status;
	return reporter != NULL && node->reference.leading ? &reporter->status : NULL;
}
