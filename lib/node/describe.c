/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/phrase.h"
#include "node/explain.h"
#include "node/node.h"
#include "node/node_state.h"

/* A window with losses is reported once they are settled. */
#define RECORD_HELD_NS (3 * NS_PER_S)

static const char *const time_state_names[] = {
	[TIME_NONE] = "no_time",
	[TIME_IN_SYNC] = "in_sync",
	[TIME_HOLDOVER] = "holdover",
};

static json_t *
describe_time(const struct node *node, int64_t now_ns)
{
	const struct node_time *time = node_time(node);

	if (time->state == TIME_NONE)
		return json_pack("{ss sn sn sn sn sn sn sn ss}", "state",
				 time_state_names[TIME_NONE], "cluster_ns", "earliest_ns",
				 "latest_ns", "time", "reference", "timescale_id", "local_ns",
				 "reason", own_clock_record(node, now_ns).status);

	struct offset cluster =
		offset_carry(&time->cluster, now_ns, node->settings.fit.max_wander_ppb_per_s);

	return json_pack("{ss so so so ss ss so sI}", "state", time_state_names[time->state],
			 "cluster_ns", json_integer(now_ns + cluster.ns), "earliest_ns",
			 json_integer(now_ns + cluster.lo_ns), "latest_ns",
			 json_integer(now_ns + cluster.hi_ns), "time",
			 unix_time_text(now_ns + cluster.ns).text, "reference",
			 time->timescale.reference, "timescale_id", id_to_json(time->timescale.id),
			 "local_ns", (json_int_t)now_ns);
}

json_t *
node_describe_time(const struct node *node, int64_t now_ns)
{
	json_t *time = describe_time(node, now_ns);
	g_autofree char *explanation = node_explain(node);

	utc_describe(node, now_ns, time);
	if (explanation != NULL)
		json_object_set_new(time, "explanation", text_or_null(explanation));
	return time;
}

/* The live figures of an edge that we probe, or else its last record if that is recent. */
static json_t *
describe_edge(const struct node *node, const struct edge *edge)
{
	const char *const names[] = {own_name(node), edge->peer->name};
	const char *const ports[] = {node->ports[edge->port].name, edge->peer_port};
	bool overdue =
		node->now_ns > edge->last_record_ns + node->settings.fit.window_ns + RECORD_HELD_NS;
	struct edge_record record;
	json_t *figures;

	if (edge->session != NULL && edge_standing(edge) &&
	    edge_tracker_recent(edge->session->tracker, &record)) {
		struct offset live;
		enum fit_status status = edge_live(node, edge, &live);

		record.has_offset = status == FIT_OK;
		if (record.has_offset)
			record.offset = live;
		memccpy(record.status, fit_status_name(status), '\0', sizeof(record.status));
		figures = edge_record_to_json(&record);
	} else if (edge->has_record && !overdue) {
		figures = edge_record_to_json(&edge->last_record);
	} else {
		figures = json_pack("{ss ss ss ss ss}", "src", names[!edge->probes], "src_port",
				    ports[!edge->probes], "dst", names[edge->probes], "dst_port",
				    ports[edge->probes], "status",
				    edge->has_record ? "silent" : "starting");
	}

	json_object_del(figures, "type");
	json_object_del(figures, "v");
	json_object_set_new(figures, "role", json_string(edge->probes ? "probes" : "reflects"));
	if (edge->probes && edge->session != NULL)
		json_object_set_new(figures, "cadence_ns", json_integer(edge->session->cadence_ns));
	if (edge->trouble[0] != '\0')
		json_object_set_new(figures, "trouble", json_string(edge->trouble));
	return figures;
}

static json_t *
describe_peer(const struct node *node, const struct peer *peer)
{
	const char *state = peer->silent ? "silent" : peer->run_id != 0 ? "heard" : "waiting";

	return json_pack("{ss ss sb so*}", "node", peer->name, "state", state, "same_member_list",
			 !peer->plan_differs, "age_ns",
			 peer->run_id != 0 ? json_integer(node->now_ns - peer->heard_ns) : NULL);
}

static json_t *
describe_clock(const struct clock_record *record)
{
	json_t *clock = clock_record_to_json(record);

	json_object_del(clock, "type");
	json_object_del(clock, "v");
	return clock;
}

/* As the reference last solved it. */
static json_t *
describe_member_clock(const struct node *node, uint32_t member)
{
	const struct reporter *reporter = reporter_of(node, member);
	struct clock_record record = {.timescale_id = node->reference.timescale.id};
	enum member_state state = node->plan->members.list[member].state;

	if (state == MEMBER_LEFT || !reporter_fresh(node, reporter))
		return json_pack(
			"{ss ss}", "node", member_name(node, member), "status",
			member_state_names[state == MEMBER_ACTIVE ? MEMBER_SILENT : state]);
	memccpy(record.node, member_name(node, member), '\0', sizeof(record.node));
	memccpy(record.reference, own_name(node), '\0', sizeof(record.reference));
	memccpy(record.status, node_outcome_names[reporter->solved.outcome], '\0',
		sizeof(record.status));
	record.boot_id = reporter->solved_boot_id;
	record.has_offset = reporter->solved.outcome == NODE_SOLVED;
	if (record.has_offset)
		record.offset = solver_node_on_own_clock(&reporter->solved.offset,
							 node->settings.fit.max_wander_ppb_per_s);

	json_t *clock = describe_clock(&record);
	int64_t error_ns = 0;
	enum wall_standing standing = utc_judge_wall(node, member, &error_ns);

	if (reporter->wall.is_synchronised)
		json_object_set_new(clock, "wall_bound_ns", json_integer(reporter->wall.bound_ns));
	if (standing != WALL_UNJUDGED)
		json_object_set_new(clock, "wall_error_ns", json_integer(error_ns));
	if (standing == WALL_OUTSIDE)
		json_object_set_new(clock, "wall_outside", json_true());
	return clock;
}

static json_t *
describe_quorum(const struct node *node)
{
	const struct voters *voters = &election_electorate(node->election)->voters;
	uint32_t upstream = election_upstream(node->election);
	bool has_relay = upstream != election_reference(node->election) && upstream != MEMBER_NONE;

	return json_pack("{sI sI sb ss?}", "epoch", (json_int_t)node->roster.epoch, "voter_count",
			 (json_int_t)voters->count, "votes", node_is_voter(node, node->plan->self),
			 "relay", has_relay ? member_name(node, upstream) : NULL);
}

json_t *
node_describe(const struct node *node, int64_t now_ns)
{
	json_t *edges = json_array(), *peers = json_array(), *clocks = json_array(), *description;
	const struct reference *reference = &node->reference;
	uint32_t leader = election_reference(node->election), member_count;
	g_autofree uint32_t *members = members_in_order(&node->plan->members, &member_count);
	const struct peer *peer;
	const struct edge *edge;

	LIST_FOREACH(peer, &node->peers, entry) {
		if (peer->neighbour)
			json_array_insert_new(peers, 0, describe_peer(node, peer));
		LIST_FOREACH(edge, &peer->edges, entry)
			if (edge->measurement.done == NULL)
				json_array_insert_new(edges, 0, describe_edge(node, edge));
	}
	description = json_pack(
		"{ss so sb so sI si ss? so so so so}", "node", own_name(node), "boot_id",
		id_to_json(node->settings.boot_id), "simulated", node->settings.simulated,
		"uptime_ns", json_integer(now_ns - node->started_ns), "window_ns",
		(json_int_t)node->settings.fit.window_ns, "member_count", member_count, "leader",
		leader != MEMBER_NONE ? member_name(node, leader) : NULL, "time",
		node_describe_time(node, now_ns), "peers", peers, "edges", edges, "clocks", clocks);

	json_object_set_new(description, "quorum", describe_quorum(node));
	json_object_set_new(description, "bandwidth_test", json_boolean(node_is_under_load(node)));

	/* Only the reference knows the other members' clocks. */
	if (reference->leading) {
		for (uint32_t i = 0; i < member_count; i++)
			json_array_append_new(clocks, describe_member_clock(node, members[i]));
		json_object_set(description, "suspect_edges", reference->suspect_edges);
		json_object_set_new(description, "solve_ns", json_integer(reference->solve_ns));
	} else {
		struct clock_record own = own_clock_record(node, now_ns);

		json_array_append_new(clocks, describe_clock(&own));
	}
	return description;
}
