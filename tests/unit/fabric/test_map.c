/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/vector.h"
#include "fabric/tally.h"
#include "model_fabric.h"
#include "seeded.h"

#define SMALL .hosts = 12, .hosts_per_leaf = 3, .spines = 4
#define LARGE .hosts = 128, .hosts_per_leaf = 16, .spines = 8
#define THREE_TIERS                                                                                \
	.hosts = 128, .rails = 2, .hosts_per_leaf = 8, .spines = 4, .pods = 4, .cores = 4

static uint32_t
true_port(const struct model *model, const struct map_port *port)
{
	return strtoul(port->node + 1, NULL, 10) * model->rails + strtoul(port->name + 3, NULL, 10);
}

static void
expect_one_each(struct tally *pairs, const char *what)
{
	struct tally firsts = {0};

	for (size_t i = 0; i < pairs->count; i++)
		cr_assert_eq(tally_add(&firsts, pairs->entries[i].a, 0, 1), i, "%s", what);
	tally_free(&firsts);
	tally_free(pairs);
}

/* Whatever the map says must be true, however little it says. Returns it. */
static struct fabric_map *
checked(const struct model *model, struct map_builder *builder)
{
	struct fabric_map *map = map_build(builder, NULL, NULL);
	struct tally merged = {0}, split = {0}, merged_links = {0}, split_links = {0};

	for (size_t i = 0; i < map->port_count; i++)
		if (map->ports[i].leaf != MAP_NONE)
			tally_add(&merged, map->ports[i].leaf,
				  model->leaf_of[true_port(model, &map->ports[i])], 1);
	FOR_EACH(pair, map->pairs, map->pair_count) {
		for (unsigned int path = 0; path < pair->path_count; path++) {
			const struct map_route *route = map_route_of(map, pair, path);
			const struct map_hop *hops = map_hops_of(map, route);
			struct model_route truth =
				model_route(model, true_port(model, &map->ports[pair->sender]),
					    true_port(model, &map->ports[pair->receiver]), path);

			for (unsigned int i = 0; i < route->hop_count && !route->spoiled; i++) {
				if (hops[i].at != MAP_NONE)
					tally_add(&merged, hops[i].at, truth.switches[i], 1);
				if (hops[i].at != MAP_NONE && !map->switches[hops[i].at].unjoined)
					tally_add(&split, truth.switches[i], hops[i].at, 1);
				if (hops[i].link == MAP_NONE)
					continue;
				tally_add(&split_links, truth.links[i], hops[i].link, 1);
				if (ip_is_set(&map->links[hops[i].link].to_address))
					tally_add(&merged_links, hops[i].link, truth.links[i], 1);
			}
		}
	}
	expect_one_each(&merged, "two switches were made one");
	expect_one_each(&split, "one switch was made two, without saying so");
	expect_one_each(&merged_links, "two links were made one");
	expect_one_each(&split_links, "one link was made two");
	cr_assert_eq(map->miswiring_count, 0, "%s", map->miswirings[0].summary);
	return map;
}

struct shape {
	unsigned int tiers[MODEL_TIERS], unjoined, links;
	double known_least, known_most;
};

static void
expect_shape(const struct fabric_map *map, struct shape expected)
{
	struct shape found = {0};
	double known = (double)map->coverage.routes_known / (double)map->coverage.routes;

	for (size_t i = 0; i < map->switch_count; i++) {
		cr_assert(map->switches[i].tier >= 1 && map->switches[i].tier <= MODEL_TIERS);
		found.tiers[map->switches[i].tier - 1]++;
		found.unjoined += map->switches[i].unjoined;
	}
	for (int tier = 0; tier < MODEL_TIERS; tier++)
		cr_expect_eq(found.tiers[tier], expected.tiers[tier], "tier %d has %u", tier + 1,
			     found.tiers[tier]);
	cr_expect_eq(found.unjoined, expected.unjoined, "%u unjoined", found.unjoined);
	cr_expect_eq(map->link_count, expected.links, "%zu links", map->link_count);
	cr_expect(known >= (expected.known_least ?: 1) && known <= (expected.known_most ?: 1),
		  "%.3f known", known);
}

static void
expect_map(struct model model, struct shape shape)
{
	model.seed = seeded_start("map", 1).state;
	model_start(&model);

	struct fabric_map *map = checked(&model, model_builder(&model));

	expect_shape(map, shape);
	cr_expect_eq(map->coverage.routes_spoiled, 0);
	map_unref(map);
	model_free(&model);
}

#define CASE(name, model_fields, ...)                                                              \
	Test(map, name)                                                                            \
	{                                                                                          \
		expect_map((struct model){UNWRAP model_fields}, (struct shape){__VA_ARGS__});      \
	}
#define UNWRAP(...) __VA_ARGS__

CASE(leaves_and_spines, (SMALL), .tiers = {4, 4}, .links = 32)
CASE(ipv6, (SMALL, .ipv6 = true), .tiers = {4, 4}, .links = 32)
CASE(scattered_addresses, (LARGE, .scattered = true), .tiers = {8, 8}, .links = 128)
CASE(two_leaves, (.hosts = 6, .hosts_per_leaf = 3, .spines = 4), .tiers = {2, 4}, .links = 16)
CASE(one_spine, (.hosts = 12, .hosts_per_leaf = 3, .spines = 1), .tiers = {4, 1}, .links = 8)
CASE(one_leaf, (.hosts = 4, .hosts_per_leaf = 4, .spines = 1), .tiers = {1})
CASE(one_host_a_leaf, (.hosts = 8, .hosts_per_leaf = 1, .spines = 2), .tiers = {8, 2}, .links = 32)
CASE(parallel_links, (SMALL, .cables = 2), .tiers = {4, 4}, .links = 64)
CASE(parallel_links_to_one_spine, (.hosts = 12, .hosts_per_leaf = 3, .spines = 1, .cables = 2),
     .tiers = {4, 1}, .links = 16)
CASE(a_leaf_of_several_rails, (SMALL, .rails = 4, .rails_per_leaf = 4), .tiers = {4, 4},
     .links = 32)
CASE(three_tiers, (THREE_TIERS), .tiers = {32, 16, 16}, .links = 384)
CASE(one_gateway_a_leaf, (SMALL, .gateways = GATEWAY_PER_LEAF), .tiers = {4, 4}, .links = 32)
CASE(anycast_gateway, (SMALL, .gateways = GATEWAY_ANYCAST), .tiers = {4, 4}, .links = 32)
CASE(loopback_spines, (SMALL, .answering[1] = FROM_LOOPBACK), .tiers = {4, 4}, .links = 32)
CASE(loopbacks_everywhere,
     (SMALL, .answering = {FROM_LOOPBACK, FROM_LOOPBACK}, .gateways = GATEWAY_LOOPBACK),
     .tiers = {4, 4}, .links = 32)
CASE(loopbacks_in_three_tiers,
     (THREE_TIERS, .answering = {FROM_LOOPBACK, FROM_LOOPBACK, FROM_LOOPBACK}),
     .tiers = {32, 16, 16}, .links = 384)
/* Nothing tells which of the spines' sixteen interfaces belong together. */
CASE(loopback_leaves, (SMALL, .answering[0] = FROM_LOOPBACK), .tiers = {4, 16}, .unjoined = 16,
     .links = 16, .known_least = 0.18, .known_most = 0.19)
CASE(leaves_that_answer_by_the_way_back, (SMALL, .answering[0] = FROM_WAY_BACK), .tiers = {4, 16},
     .unjoined = 16, .links = 16, .known_least = 0.18, .known_most = 0.19)
CASE(a_silent_leaf, (SMALL, .silent_leaves = 1), .tiers = {4, 4}, .links = 32)
CASE(a_silent_spine, (SMALL, .silent_spines = 1), .tiers = {4, 4}, .links = 32)
CASE(two_silent_spines, (SMALL, .silent_spines = 2), .tiers = {4, 10}, .unjoined = 8, .links = 24,
     .known_least = 0.5, .known_most = 0.7)
/* A route is lost only where both of its later hops are missing. */
CASE(gaps, (SMALL, .gap_ratio = 0.3), .tiers = {4, 4}, .links = 32, .known_least = 0.88,
     .known_most = 0.96)
CASE(gaps_and_parallel_links, (SMALL, .cables = 2, .gap_ratio = 0.3), .tiers = {4, 4}, .links = 64,
     .known_least = 0.5, .known_most = 0.65)
CASE(gaps_in_three_tiers, (THREE_TIERS, .gap_ratio = 0.1), .tiers = {32, 16, 16}, .links = 384,
     .known_least = 0.95)

/* One route in fifty has a hop replaced, by another router's address or by one that is nobody's. */
static void
forge_hops(const struct model *model, struct host_routes *routes, struct seeded *random)
{
	for (size_t i = 0; i < routes->peer_count; i++) {
		struct traced_route *route = &routes->peers[i].paths[0];

		if (route->hop_count < 3 || !seeded_chance(random, 0.16))
			continue;

		uint32_t ports = model->hosts * model->rails;
		struct model_route other = model_route(model, seeded_below(random, ports),
						       seeded_below(random, ports), 0);
		struct ip_address forged = model_address(
			model, seeded_chance(random, 0.5) && other.count > 1
				       ? other.links[1 + seeded_below(random, other.count - 1)]
				       : 0x800000 + seeded_below(random, 0x700000));

		route->hops[1 + seeded_below(random, route->hop_count - 1)] =
			host_routes_number(routes, &forged);
	}
}

Test(map, spoiled_routes_change_nothing_else)
{
	struct seeded random = seeded_start("spoiled routes", 1);

	for (int round = 0; round < 30; round++) {
		struct model model = round % 3 > 0 ? (struct model){SMALL} : (struct model){LARGE};
		struct map_builder *builder = map_builder_create();

		model.seed = seeded_next(&random);
		model_start(&model);
		for (unsigned int host = 0; host < model.hosts; host++) {
			struct host_routes routes = model_host(&model, host);

			forge_hops(&model, &routes, &random);
			map_builder_add(builder, &routes);
			host_routes_free(&routes);
		}

		struct fabric_map *map = checked(&model, builder);
		unsigned int spines = model.spines;

		expect_shape(map, (struct shape){.tiers = {model.leaves, spines},
						 .links = 2 * model.leaves * spines,
						 .known_least = 0.96});
		cr_assert_gt(map->coverage.routes_spoiled, 0);
		map_unref(map);
		model_free(&model);
	}
}

Test(map, names_do_not_depend_on_which_hosts_report_or_in_what_order)
{
	struct model model = {SMALL};
	struct map_builder *some = map_builder_create();

	model_start(&model);
	for (unsigned int host = model.hosts - 1; host > 0; host--) {
		struct host_routes routes = model_host(&model, host);

		map_builder_add(some, &routes);
		host_routes_free(&routes);
	}

	struct fabric_map *a = checked(&model, model_builder(&model)), *b = checked(&model, some);

	cr_assert_eq(a->switch_count, b->switch_count);
	for (size_t i = 0; i < a->switch_count; i++)
		cr_expect_str_eq(a->switches[i].name, b->switches[i].name);
	cr_expect_str_eq(a->switches[0].name, "leaf-10.64.0.1");
	cr_expect_str_eq(a->switches[4].name, "spine-10.64.0.0");
	/* The host that has not reported is placed by the routes towards it. */
	cr_expect_eq(b->ports[map_find_port(b, "n0", "eth0")].leaf, 0);
	map_unref(a);
	map_unref(b);
	model_free(&model);
}

Test(map, a_link_has_its_reverse_and_the_addresses_of_both_ends)
{
	struct model model = {SMALL, .cables = 2};

	model_start(&model);

	struct fabric_map *map = checked(&model, model_builder(&model));
	size_t flows = 0;

	for (size_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &map->links[i];

		cr_assert_eq(map->links[link->reverse].reverse, i);
		cr_assert_eq(link->from_address.bytes[15] ^ link->to_address.bytes[15], 1);
		flows += link->flows;
	}
	cr_expect_eq(flows, 2 * 12 * 9 * MODEL_PATHS);
	cr_expect(map->coverage.links == 64 && map->coverage.links_covered == 64);
	map_unref(map);
	model_free(&model);
}

Test(map, nothing_makes_an_empty_map)
{
	struct fabric_map *map = map_build(map_builder_create(), NULL, NULL);

	cr_expect(map->switch_count == 0 && map_find_port(map, "n0", "eth0") == MAP_NONE);
	map_unref(map);
}
