/* SPDX-License-Identifier: BSD-3-Clause */
/* A member's message may be well formed and absurd. It must do no lasting harm. */
#include <criterion/criterion.h>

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
tell(struct sim_node *node, json_t *message)
{
	enum message_outcome outcome = node_receive(node->node, message, sim_local_ns(node));

	json_decref(message);
	return outcome;
}

static void
tell_solution(struct sim_node *node, const struct timescale *timescale, struct offset offset)
{
	tell(node, json_pack("{ss ss ss sI sI sI so so}", "type", "time", "from", "n0", "leader",
			     "n0", "sent", (json_int_t)sim_local_ns(&cluster->nodes[0]), "echo",
			     (json_int_t)sim_local_ns(node), "boot", (json_int_t)node->boot->id,
			     "timescale", timescale_to_json(timescale), "offset",
			     offset_to_json(&offset)));
}

static enum message_outcome
tell_report(const struct timescale *timescale, json_t *edges)
{
	return tell(&cluster->nodes[0],
		    json_pack("{ss ss sI sI sI so so}", "type", "report", "from", "n2", "sent",
			      (json_int_t)sim_local_ns(&cluster->nodes[2]), "echo",
			      (json_int_t)sim_local_ns(&cluster->nodes[0]), "boot",
			      (json_int_t)cluster->nodes[2].boot->id, "timescale",
			      timescale_to_json(timescale), "edges", edges));
}

/* The audit fails if one is adopted. */
Test(false_messages, a_solution_that_no_clock_could_have_is_ignored)
{
	struct sim_node *node = &cluster->nodes[1];
	int64_t now_ns = sim_local_ns(node);

	tell_solution(node, &node->stored, (struct offset){.t_ns = now_ns + 3600 * NS_PER_S});
	tell_solution(node, &node->stored, (struct offset){now_ns, FAR_NS, FAR_NS, FAR_NS});
	tell_solution(node, &node->stored, (struct offset){now_ns, 0, 0, 0, 9e8, 9e8, 9e8});
	sim_cluster_run(cluster, 1);
	cr_assert(sim_cluster_agrees(cluster, 0, "n0"));
}

Test(false_messages, the_last_possible_term_stops_neither_time_nor_failover)
{
	struct timescale held = cluster->nodes[2].stored;

	held.term = TIMESCALE_TERM_MAX;
	cr_assert_eq(tell_report(&held, json_array()), MESSAGE_TAKEN);
	sim_cluster_run(cluster, 4);
	cr_assert(sim_cluster_agrees(cluster, 0, "n0"));
	sim_node_kill(&cluster->nodes[0]);
	sim_cluster_await(cluster, 0, "n1", 10);
}

Test(false_messages, a_report_has_at_most_4096_edges)
{
	json_t *edges = json_array();

	while (json_array_size(edges) < 4096)
		json_array_append_new(edges, json_pack("[sisn]", "n1", 1, "sim0"));
	cr_assert_eq(tell_report(&cluster->nodes[2].stored, json_incref(edges)), MESSAGE_TAKEN);
	json_array_append(edges, json_array_get(edges, 0));
	cr_assert_eq(tell_report(&cluster->nodes[2].stored, edges), MESSAGE_MALFORMED);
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
