/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/util.h"
#include "fleet/graph.h"
#include "seeded.h"

#define ROOM 256

struct reach {
	uint32_t members, most_hops;
};

/* Breadth first from `start`, over all rails and round the members that `dead` marks. */
static struct reach
explore(const struct graph *graph, uint32_t rails, uint32_t start, const bool *dead)
{
	uint32_t *queue = calloc(graph->member_count, sizeof(*queue));
	uint32_t *depth = calloc(graph->member_count, sizeof(*depth));
	struct reach reach = {.members = 1};

	queue[0] = start;
	depth[start] = 1;
	for (uint32_t i = 0; i < reach.members; i++) {
		for (uint32_t rail = 0; rail < rails; rail++) {
			struct graph_neighbour near[ROOM];

			for (size_t k = graph_neighbours(graph, queue[i], rail, rails, near);
			     k--;) {
				uint32_t peer = near[k].member;

				if (depth[peer] || (dead && dead[peer]))
					continue;
				reach.most_hops = depth[queue[i]];
				depth[peer] = depth[queue[i]] + 1;
				queue[reach.members++] = peer;
			}
		}
	}
	free(queue);
	free(depth);
	return reach;
}

/* Checks that each neighbour sees the same edge from its side, and returns how many there are. */
static size_t
agreed_degree(const struct graph *graph, uint32_t member, uint32_t rails, size_t *probed)
{
	struct graph_neighbour near[ROOM];
	size_t count = graph_neighbours(graph, member, 7, rails, near);
	bool agreed = count <= graph_most_neighbours(graph);

	*probed = 0;
	for (size_t k = 0; k < count; k++) {
		bool probes = near[k].role == GRAPH_PROBES;

		*probed += probes;
		agreed &= graph_role(graph, member, near[k].member, 7, rails) == near[k].role;
		agreed &= graph_role(graph, near[k].member, member, 7, rails) ==
			  (probes ? GRAPH_REFLECTS : GRAPH_PROBES);
	}
	if (!agreed)
		cr_assert_fail("member %u of %u, shape %d", member, graph->member_count,
			       graph->shape);
	return count;
}

Test(graph, plain_shapes_have_their_edges)
{
	for (uint32_t n = 1; n <= 12; n++) {
		size_t edges[] = {[GRAPH_MESH] = n * (n - 1) / 2,
				  [GRAPH_RING] = n > 2 ? n : n - 1,
				  [GRAPH_STAR] = n - 1};

		for (enum graph_shape shape = GRAPH_MESH; shape <= GRAPH_STAR; shape++) {
			struct graph graph = {.shape = shape, .member_count = n, .hub = n / 3};
			size_t total = 0, probed;

			for (uint32_t member = 0; member < n; member++) {
				agreed_degree(&graph, member, 1, &probed);
				cr_assert_leq(probed, MAX(n / 2, 1));
				total += probed;
			}
			cr_assert_eq(total, edges[shape]);
		}
	}
}

Test(graph, first_of_two_members_probes)
{
	for (enum graph_shape shape = GRAPH_SPARSE; shape <= GRAPH_STAR; shape++) {
		struct graph graph = {.shape = shape, .member_count = 2};
		size_t probed;

		cr_assert_eq(agreed_degree(&graph, 0, 1, &probed), 1);
		cr_assert_eq(probed, 1);
	}
}

static void
check_degree(const struct graph *graph, uint32_t rails, uint32_t wanted)
{
	uint32_t n = graph->member_count;
	size_t degree = MIN(wanted, n - 1), total = 0, probed;

	for (uint32_t member = 0; member < n; member++) {
		size_t count = agreed_degree(graph, member, rails, &probed);

		if (count < MIN(degree, 4) || probed > (degree + 1) / 2)
			cr_assert_fail("member %u of %u probes %zu of %zu", member, n, probed,
				       count);
		total += count;
	}
	cr_assert_geq(total + 1, n <= 64 ? n * degree : n * degree * 9 / 10, "%u members", n);
}

Test(graph, sparse_degree_and_load_hold_at_any_size)
{
	for (uint32_t n = 1; n < 5000; n = n < 80 ? n + 1 : 2 * n + 1) {
		check_degree(&(struct graph){.member_count = n}, 1, 10);
		check_degree(&(struct graph){.member_count = n}, 2, 6);
		check_degree(&(struct graph){.member_count = n}, 8, 4);
		check_degree(&(struct graph){.member_count = n, .degree = 5}, 1, 5);
	}
}

Test(graph, fewer_rails_only_add_edges)
{
	for (uint32_t n = 2; n < 200; n++) {
		struct graph graph = {.member_count = n};
		struct graph_neighbour near[ROOM];

		for (uint32_t rails = 2; rails <= 3; rails++)
			for (size_t k = graph_neighbours(&graph, n / 2, 1, rails, near); k--;)
				cr_assert_eq(
					graph_role(&graph, n / 2, near[k].member, 1, rails - 1),
					near[k].role);
	}
}

Test(graph, paths_are_short)
{
	static const uint32_t cases[][4] = {
		/* members, rails, degree, hops */
		{16, 1, 0, 2},   {64, 1, 0, 4},   {64, 8, 0, 2},    {32, 1, 5, 4},
		{1024, 1, 0, 5}, {1024, 1, 5, 8}, {16384, 1, 0, 7}, {16384, 8, 0, 4},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct graph graph = {.member_count = cases[i][0], .degree = cases[i][2]};
		struct reach reach = explore(&graph, cases[i][1], 0, NULL);

		cr_expect_eq(reach.members, graph.member_count);
		cr_expect_leq(reach.most_hops, cases[i][3], "case %zu: %u", i, reach.most_hops);
	}
}

Test(graph, rails_use_different_neighbours)
{
	struct graph graph = {.member_count = 1024};
	size_t shared = 0;

	for (uint32_t member = 0; member < graph.member_count; member++) {
		struct graph_neighbour near[ROOM];

		for (size_t k = graph_neighbours(&graph, member, 0, 8, near); k--;)
			shared += graph_role(&graph, member, near[k].member, 1, 8) != GRAPH_NO_EDGE;
	}
	cr_assert_lt(shared, 4 * graph.member_count / 50);
}

Test(graph, most_edges_survive_a_new_member)
{
	struct graph before = {.member_count = 500}, after = {.member_count = 501};
	size_t lost = 0;

	for (uint32_t member = 0; member < before.member_count; member++) {
		struct graph_neighbour near[ROOM];

		for (size_t k = graph_neighbours(&before, member, 0, 1, near); k--;)
			lost += graph_role(&after, member, near[k].member, 0, 1) != near[k].role;
	}
	cr_assert_lt(lost, 10 * before.member_count / 20);
}

Test(graph, stays_connected_when_a_tenth_dies)
{
	struct seeded random = seeded_start("graph", 1);

	for (int trial = 0; trial < 120; trial++) {
		uint32_t n = 10 + seeded_below(&random, trial % 3 ? 100 : 2000);
		uint32_t rack = seeded_below(&random, n), alive = n, start = 0;
		struct graph graph = {.member_count = n};
		bool *dead = calloc(n, sizeof(*dead));

		while (n - alive < n / 10) {
			uint32_t victim = trial % 2 ? rack++ % n : seeded_below(&random, n);

			alive -= !dead[victim];
			dead[victim] = true;
		}
		while (dead[start])
			start++;
		cr_assert_eq(explore(&graph, 1 + trial % 5, start, dead).members, alive);
		free(dead);
	}
}
