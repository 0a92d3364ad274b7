/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/util.h"
#include "fleet/graph.h"
#include "seeded.h"

struct reach {
	uint32_t members, most_hops;
};

/* Breadth first from `start`, over all rails and round the members that `dead` marks. */
static struct reach
explore(const struct graph *graph, uint32_t rails, uint32_t start, const bool *dead)
{
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct graph_edge));
	g_autofree uint32_t *depth = g_new0(uint32_t, graph->member_count);
	struct reach reach = {.members = 1};

	for (uint32_t rail = 0; rail < rails; rail++) {
		size_t count;
		g_autofree struct graph_edge *edges =
			graph_edges(graph, GRAPH_ALL_MEMBERS, rail, rails, &count);

		g_array_append_vals(all, edges, count);
	}
	depth[start] = 1;
	for (uint32_t hops = 1; hops == reach.most_hops + 1; hops++) {
		for (size_t i = 0; i < 2 * all->len; i++) {
			struct graph_edge edge = g_array_index(all, struct graph_edge, i / 2);
			uint32_t near = i % 2 ? edge.src : edge.dst,
				 far = i % 2 ? edge.dst : edge.src;

			if (depth[near] == hops && depth[far] == 0 && !(dead && dead[far])) {
				depth[far] = hops + 1;
				reach = (struct reach){reach.members + 1, hops};
			}
		}
	}
	return reach;
}

/* An edge as its two ends' ids, which outlast a change of numbers. */
static GHashTable *
edge_set(const struct graph *graph, uint32_t member, uint64_t rail, uint32_t rails)
{
	GHashTable *set = g_hash_table_new(NULL, NULL);
	size_t count;
	g_autofree struct graph_edge *edges = graph_edges(graph, member, rail, rails, &count);

	for (size_t i = 0; i < count; i++) {
		uint64_t src = graph->ids ? graph->ids[edges[i].src] : edges[i].src;
		uint64_t dst = graph->ids ? graph->ids[edges[i].dst] : edges[i].dst;

		if (src == dst || g_hash_table_contains(set, GSIZE_TO_POINTER(dst * 65537 + src)) ||
		    !g_hash_table_add(set, GSIZE_TO_POINTER(src * 65537 + dst)))
			cr_assert_fail("a pair of %u members has two edges", graph->member_count);
	}
	return set;
}

static size_t
count_missing(GHashTable *wanted, GHashTable *from)
{
	size_t missing = 0;
	GHashTableIter edges;
	void *edge;

	for (g_hash_table_iter_init(&edges, wanted); g_hash_table_iter_next(&edges, &edge, NULL);)
		missing += !g_hash_table_contains(from, edge);
	return missing;
}

Test(graph, both_ends_find_the_edges_that_the_shape_has)
{
	for (uint32_t n = 1; n <= 14; n++) {
		size_t counts[] = {[GRAPH_MESH] = n * (n - 1) / 2,
				   [GRAPH_RING] = n > 2 ? n : n - 1,
				   [GRAPH_STAR] = n - 1};

		for (enum graph_shape shape = GRAPH_SPARSE; shape <= GRAPH_STAR; shape++) {
			struct graph graph = {shape, n, .hub = n / 3};
			g_autoptr(GHashTable) all = edge_set(&graph, GRAPH_ALL_MEMBERS, 7, 1);
			size_t ends = 0;

			for (uint32_t member = 0; member < n; member++) {
				g_autoptr(GHashTable) own = edge_set(&graph, member, 7, 1);

				cr_assert_eq(count_missing(own, all), 0);
				ends += g_hash_table_size(own);
			}
			cr_assert_eq(ends, 2 * g_hash_table_size(all));
			cr_assert(shape == GRAPH_SPARSE || g_hash_table_size(all) == counts[shape]);
		}
	}
}

Test(graph, first_of_two_members_probes)
{
	for (enum graph_shape shape = GRAPH_SPARSE; shape <= GRAPH_STAR; shape++) {
		size_t count;
		g_autofree struct graph_edge *edges =
			graph_edges(&(struct graph){shape, 2}, 1, 0, 1, &count);

		cr_assert(count == 1 && edges[0].src == 0 && edges[0].dst == 1);
	}
}

static void
check_degree(const struct graph *graph, uint32_t rails, uint32_t wanted)
{
	uint32_t n = graph->member_count, degree = MIN(wanted, n - 1);
	g_autofree uint32_t *degrees = g_new0(uint32_t, n);
	size_t count;
	g_autofree struct graph_edge *edges =
		graph_edges(graph, GRAPH_ALL_MEMBERS, 7, rails, &count);

	for (size_t i = 0; i < count; i++) {
		degrees[edges[i].src]++;
		degrees[edges[i].dst]++;
	}
	for (uint32_t member = 0; member < n; member++)
		if (2 * degrees[member] < degree || degrees[member] > degree + wanted % 2)
			cr_assert_fail("member %u of %u has %u edges", member, n, degrees[member]);
	cr_assert_geq(2 * count + 2, n * degree * 9 / 10, "%u members", n);
}

Test(graph, sparse_degree_holds_at_any_size)
{
	for (uint32_t n = 1; n < 5000; n = n < 140 ? n + 1 : 2 * n + 1) {
		check_degree(&(struct graph){.member_count = n}, 1, 10);
		check_degree(&(struct graph){.member_count = n}, 2, 6);
		check_degree(&(struct graph){.member_count = n}, 8, 4);
		check_degree(&(struct graph){.member_count = n, .degree = 5}, 1, 5);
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
	g_autoptr(GHashTable) first = edge_set(&graph, GRAPH_ALL_MEMBERS, 0, 8);
	g_autoptr(GHashTable) second = edge_set(&graph, GRAPH_ALL_MEMBERS, 1, 8);

	cr_assert_gt(count_missing(first, second), g_hash_table_size(first) * 49 / 50);
}

/* The last member takes the number of the one that leaves, so the order changes too. */
Test(graph, a_member_that_leaves_changes_at_most_twice_its_own_edges)
{
	struct seeded random = seeded_start("graph", 1);
	uint64_t ids[1024];
	struct graph graph = {.member_count = ARRAY_SIZE(ids), .ids = ids};

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		ids[i] = seeded_next(&random);
	for (int trial = 0; trial < 100; trial++) {
		uint32_t leaver = seeded_below(&random, graph.member_count);
		g_autoptr(GHashTable) own = edge_set(&graph, leaver, 0, 1);
		g_autoptr(GHashTable) before = edge_set(&graph, GRAPH_ALL_MEMBERS, 0, 1);

		ids[leaver] = ids[--graph.member_count];

		g_autoptr(GHashTable) after = edge_set(&graph, GRAPH_ALL_MEMBERS, 0, 1);

		cr_assert_leq(count_missing(before, after) + count_missing(after, before),
			      2 * g_hash_table_size(own));
	}
}

Test(graph, stays_connected_when_a_tenth_dies)
{
	struct seeded random = seeded_start("graph", 1);

	for (int trial = 0; trial < 120; trial++) {
		uint32_t n = 10 + seeded_below(&random, trial % 3 ? 100 : 2000);
		uint32_t rack = seeded_below(&random, n), alive = n, start = 0;
		struct graph graph = {.member_count = n};
		g_autofree bool *dead = g_new0(bool, n);

		while (n - alive < n / 10) {
			uint32_t victim = trial % 2 ? rack++ % n : seeded_below(&random, n);

			alive -= !dead[victim];
			dead[victim] = true;
		}
		while (dead[start])
			start++;
		cr_assert_eq(explore(&graph, 1 + trial % 5, start, dead).members, alive);
	}
}
