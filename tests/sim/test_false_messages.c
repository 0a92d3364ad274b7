/* SPDX-License-Identifier: BSD-3-Clause */
/* A member's message may be well formed and absurd. It must do no lasting harm. */
#include <criterion/criterion.h>

#include "node/message.h"
#include "scratch.h"
#include "sim_cluster.h"

#define FAR_NS (INT64_C(1) << 61)

static struct seeded dice;
static struct sim_cluster *cluster;

static void
start(void)
{
	scratch_create();
	dice = seeded_start("false messages", 1);
	cluster = sim_cluster_create(sim_cluster_plain(3), &dice);
	for (unsigned int i = 0; i < cluster->count; i++)
		sim_node_start(&cluster->nodes[i]);
	sim_cluster_await(cluster, 0, "n0", 5);
}

static void
end(void)
{
	sim_cluster_destroy(cluster);
	scratch_remove();
}

TestSuite(false_messages, .init = start, .fini = end);

static enum message_outcome
tell(struct sim_node *node, const char *from, enum message_type type, const void *body)
{
	json_auto_t *message = message_to_json(type, body);

	json_object_set_new(message, "from", json_string(from));
	return node_receive(node->node, message, sim_local_ns(node));
}

static void
tell_solution(struct sim_node *node, const struct timescale *timescale, struct offset offset)
{
	struct solution solution = {member_id_of(node->name), node->boot->id, NODE_SOLVED, true,
				    offset_compact(&offset)};

	tell(node, "n0", MESSAGE_TIME,
	     &(struct time_message){true, *timescale, REFRESH_NS, 0, &solution, 1});
}

/* From a node that has just joined. */
static void
tell_report(const struct timescale *timescale, size_t edge_count)
{
	g_autofree struct edge_report *edges = g_new0(struct edge_report, edge_count);
	struct report report = {{"n2.late", "10.9.0.2", 1},
				.run_id = 1,
				.ports = (const char *[]){"sim0"},
				.port_count = 1,
				.edges = edges,
				.edge_count = edge_count,
				.tells_timescale = true,
				.has_timescale = true,
				.timescale = *timescale};
	g_autoptr(GBytes) packed = fields_pack(report_fields, &report);
	struct blob blob = blob_of(packed);

	cr_assert_eq(tell(&cluster->nodes[0], "n2", MESSAGE_REPORTS,
			  &(struct reports_message){false, &blob, 1}),
		     MESSAGE_TAKEN);
}

static bool
has_joined(void)
{
	return members_find_id(&cluster->nodes[0].plan.members, member_id_of("n2.late")) !=
	       MEMBER_NONE;
}

/* The audit fails if one is adopted. */
Test(false_messages, a_solution_that_no_clock_could_have_is_ignored)
{
	struct sim_node *node = &cluster->nodes[1];
	int64_t now_ns = sim_local_ns(node);

	tell_solution(node, &node->stored, (struct offset){.t_ns = now_ns + 3600 * NS_PER_S});
	tell_solution(node, &node->stored, (struct offset){now_ns, FAR_NS, FAR_NS, FAR_NS});
	tell_solution(node, &node->stored, (struct offset){now_ns, 0, 0, 0, 4e8, 4e8, 4e8});
	sim_cluster_run(cluster, 1);
	cr_assert(sim_cluster_agrees(cluster, 0, "n0"));
}

Test(false_messages, the_last_possible_term_stops_neither_time_nor_failover)
{
	struct timescale held = cluster->nodes[2].stored;

	held.term = TIMESCALE_TERM_MAX;
	tell_report(&held, 0);
	sim_cluster_run(cluster, 4);
	cr_assert_eq(cluster->nodes[1].stored.term, TIMESCALE_TERM_MAX);
	cr_assert(sim_cluster_agrees(cluster, 0, "n0"));
	sim_node_kill(&cluster->nodes[0]);
	sim_cluster_await(cluster, 0, "n1", 10);
}

Test(false_messages, a_report_has_at_most_4096_edges)
{
	tell_report(&cluster->nodes[2].stored, 4097);
	cr_assert_not(has_joined());
	tell_report(&cluster->nodes[2].stored, 4096);
	cr_assert(has_joined());
}

Test(false_messages, a_stored_timescale_with_an_absurd_origin_is_not_resumed)
{
	for (unsigned int i = 0; i < cluster->count; i++) {
		sim_node_kill(&cluster->nodes[i]);
		cluster->nodes[i].stored.origin_local_ns = -FAR_NS;
		sim_node_start(&cluster->nodes[i]);
	}
	sim_cluster_await(cluster, 0, "n0", 5);
}

Test(false_messages, an_absurd_anchor_gives_no_join)
{
	const struct offset solved = {NS_PER_S, 0, -10, 10}, anchor = solved;
	const struct offset absurd[] = {
		{-FAR_NS, 0, -10, 10, 0, -9e8, 9e8},
		{NS_PER_S, 0, -FAR_NS, FAR_NS},
		{NS_PER_S, 2 * FAR_NS - 1, 2 * FAR_NS - 1, 2 * FAR_NS - 1},
		{NS_PER_S, 0, -10, 10, 9e8, 9e8, 9e8},
	};
	struct offset joined;

	cr_assert(timescale_reach(&anchor, &solved, 100, &joined));
	for (size_t i = 0; i < ARRAY_SIZE(absurd); i++)
		cr_expect_not(timescale_reach(&absurd[i], &solved, 100, &joined), "number %zu", i);
}
