/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdio.h>

#include "base/phrase.h"
#include "fabric/fabric_file.h"
#include "fabric/map_reply.h"
#include "model_fabric.h"
#include "seeded.h"

#define SMALL .hosts = 12, .hosts_per_leaf = 3, .spines = 2

static uint32_t *
leaf_of(struct model *model, unsigned int host, unsigned int rail)
{
	return &model->leaf_of[host * model->rails + rail];
}

static void
trade(uint32_t *a, uint32_t *b)
{
	uint32_t first = *a;

	*a = *b;
	*b = first;
}

/* The summaries, joined by "; ". */
static void
expect_findings(struct map_builder *builder, const struct fabric_file *saved, const char *expected)
{
	struct fabric_map *map = map_build(builder, saved, saved);
	g_autoptr(GString) found = g_string_new("");

	for (size_t i = 0; i < map->miswiring_count; i++)
		g_string_append_printf(found, "%s%s", i > 0 ? "; " : "",
				       map->miswirings[i].summary);
	cr_expect_str_eq(found->str, expected, "found \"%s\", not \"%s\"", found->str, expected);
	map_unref(map);
}

static struct fabric_file *
save(const struct model *model)
{
	struct fabric_map *map = map_build(model_builder(model), NULL, NULL);
	json_auto_t *reply = map_reply(map);
	struct fabric_file *file;
	struct error err;

	cr_assert_eq(fabric_file_of_map(reply, &file, &err), 0, "%s", err.text);
	map_unref(map);
	return file;
}

Test(wiring, two_cables_swapped_on_one_host_are_one_finding)
{
	for (unsigned int rails = 2; rails <= MODEL_RAILS_MAX; rails++) {
		struct model model = {SMALL, .rails = rails};

		model_start(&model);
		trade(leaf_of(&model, 4, 0), leaf_of(&model, 4, 1));
		expect_findings(model_builder(&model), NULL,
				"the cables of n4 eth0 and eth1 are swapped");
		model_free(&model);
	}
}

Test(wiring, a_swap_between_leaves_that_serve_two_rails_each)
{
	struct model model = {SMALL, .rails = 4, .rails_per_leaf = 2};

	model_start(&model);
	trade(leaf_of(&model, 4, 1), leaf_of(&model, 4, 2));
	expect_findings(model_builder(&model), NULL, "the cables of n4 eth1 and eth2 are swapped");
	model_free(&model);
}

Test(wiring, cables_swapped_between_two_hosts_are_one_finding)
{
	struct model model = {SMALL, .rails = 3};

	model_start(&model);
	trade(leaf_of(&model, 1, 2), leaf_of(&model, 7, 2));
	expect_findings(model_builder(&model), NULL,
			"the cables of n1 eth2 and n7 eth2 are swapped");
	model_free(&model);
}

Test(wiring, any_one_port_on_any_wrong_leaf_is_found)
{
	struct seeded random = seeded_start("stray ports", 1);

	for (int round = 0; round < 60; round++) {
		/* The last leaf is not full. */
		struct model model = {.hosts = 27,
				      .hosts_per_leaf = 6,
				      .spines = 2,
				      .rails = 3 + seeded_below(&random, 3),
				      .seed = seeded_next(&random)};
		unsigned int host = seeded_below(&random, 27),
			     rail = seeded_below(&random, model.rails);
		char expected[80];

		model_start(&model);
		*leaf_of(&model, host, rail) = (*leaf_of(&model, host, rail) + 1 +
						seeded_below(&random, model.leaves - 1)) %
					       model.leaves;
		snprintf(expected, sizeof(expected), "n%u eth%u is cabled to the wrong leaf", host,
			 rail);
		expect_findings(model_builder(&model), NULL, expected);
		model_free(&model);
	}
}

Test(wiring, a_stray_port_is_found_on_a_rail_with_leaves_of_half_or_twice_the_size)
{
	for (unsigned int size = 4; size <= 16; size *= 4) {
		struct model model = {.hosts = 48,
				      .hosts_per_leaf = 8,
				      .spines = 2,
				      .rails = 4,
				      .leaf_sizes[3] = size};

		model_start(&model);
		*leaf_of(&model, 2, 3) = *leaf_of(&model, 40, 3);
		expect_findings(model_builder(&model), NULL, "n2 eth3 is cabled to the wrong leaf");
		model_free(&model);
	}
}

Test(wiring, on_a_rail_of_two_leaves_only_a_port_out_of_order_is_astray)
{
	for (unsigned int host = 0; host < 8; host++) {
		struct model model = {.hosts = 8, .hosts_per_leaf = 4, .spines = 2, .rails = 3};
		char expected[80] = "";

		model_start(&model);
		*leaf_of(&model, host, 2) = *leaf_of(&model, 7 - host, 2);
		/* Those two make leaves of five hosts in a row and three. */
		if (host != 3 && host != 4)
			snprintf(expected, sizeof(expected), "n%u eth2 is cabled to the wrong leaf",
				 host);
		expect_findings(model_builder(&model), NULL, expected);
		model_free(&model);
	}
}

Test(wiring, rails_with_leaves_of_other_sizes_are_in_order)
{
	for (unsigned int usual = 2; usual <= 8; usual++) {
		for (unsigned int other = 2; other <= 9; other++) {
			for (unsigned int hosts = usual + 1; hosts <= 30;
			     hosts += hosts > 2 * MAX(usual, other) ? 7 : 1) {
				struct model model = {.hosts = hosts,
						      .hosts_per_leaf = usual,
						      .spines = 1,
						      .rails = 3 + hosts % 2,
						      .leaf_sizes[2] = other};

				model_start(&model);

				struct fabric_map *map =
					map_build(model_builder(&model), NULL, NULL);

				cr_expect_eq(map->miswiring_count, 0,
					     "%u hosts on leaves of %u and %u", hosts, usual,
					     other);
				map_unref(map);
				model_free(&model);
			}
		}
	}
}

/* The map meets a host's ports in any order, since its peers may report before it. */
Test(wiring, two_ports_on_one_rail_are_told_apart_by_name)
{
	for (int swapped = 0; swapped < 2; swapped++) {
		struct model model = {.hosts = 48, .hosts_per_leaf = 8, .spines = 2, .rails = 2};
		struct map_builder *builder = map_builder_create();

		model_start(&model);
		if (swapped)
			trade(leaf_of(&model, 4, 0), leaf_of(&model, 4, 1));
		for (unsigned int host = 0; host < model.hosts; host++) {
			struct host_routes routes = model_host(&model, host);

			memcpy(routes.ports[1].rail, routes.ports[0].rail, PORT_NAME_SIZE);
			map_builder_add(builder, &routes);
			host_routes_free(&routes);
		}
		expect_findings(builder, NULL,
				swapped ? "the cables of n4 eth0 and eth1 are swapped" : "");
		model_free(&model);
	}
}

/* As in a large fleet's first minute, under an ICMP limit and with hosts yet to report. */
Test(wiring, a_fabric_that_is_hardly_traced_is_in_order)
{
	struct seeded random = seeded_start("hardly traced", 1);

	for (int round = 0; round < 24; round++) {
		struct model model = {.hosts = 100,
				      .rails = 4,
				      .hosts_per_leaf = 16,
				      .spines = 8,
				      .gateways = round % 4,
				      .answering = {round % 4 > 0, round % 4 > 1},
				      .gap_ratio = seeded_uniform(&random, 0.75, 0.98),
				      .seed = seeded_next(&random)};
		struct map_builder *builder = map_builder_create();

		model_start(&model);
		for (unsigned int host = 0; host < model.hosts; host++) {
			struct host_routes routes = model_host(&model, host);

			if (round < 12 || seeded_chance(&random, 0.85))
				map_builder_add(builder, &routes);
			host_routes_free(&routes);
		}
		expect_findings(builder, NULL, "");
		model_free(&model);
	}
}

Test(wiring, a_fabric_without_a_pattern_is_in_order)
{
	struct seeded random = seeded_start("no pattern", 1);

	for (int round = 0; round < 20; round++) {
		struct model model = {.hosts = 64, .hosts_per_leaf = 16, .spines = 2, .rails = 4};

		model_start(&model);
		for (unsigned int port = 0; port < 64 * 4; port++)
			model.leaf_of[port] = round % 2 ? seeded_below(&random, model.leaves)
							: port % 4 * 4 + seeded_below(&random, 4);
		expect_findings(model_builder(&model), NULL, "");
		model_free(&model);
	}
}

Test(wiring, with_one_rail_only_a_saved_map_tells)
{
	struct model model = {SMALL};

	model_start(&model);

	struct fabric_file *saved = save(&model);

	expect_findings(model_builder(&model), saved, "");
	*leaf_of(&model, 1, 0) = 2;
	expect_findings(model_builder(&model), NULL, "");
	expect_findings(model_builder(&model), saved, "n1 eth0 is cabled to the wrong leaf");
	*leaf_of(&model, 7, 0) = 0;
	expect_findings(model_builder(&model), saved,
			"the cables of n1 eth0 and n7 eth0 are swapped");
	fabric_file_unref(saved);
	model_free(&model);
}

Test(wiring, a_swap_that_both_the_saved_map_and_the_pattern_show_is_one_finding)
{
	struct model model = {SMALL, .rails = 4, .gateways = GATEWAY_PER_LEAF};

	model_start(&model);

	struct fabric_file *saved = save(&model);

	trade(leaf_of(&model, 4, 0), leaf_of(&model, 4, 3));
	expect_findings(model_builder(&model), saved, "the cables of n4 eth0 and eth3 are swapped");
	fabric_file_unref(saved);
	model_free(&model);
}

/* Hosts retrace at different times. The moved one knows its new first hops at once. */
Test(wiring, routes_from_before_a_swap_do_not_hide_it_or_join_the_leaves)
{
	struct model before = {SMALL, .rails = 3, .gateways = GATEWAY_LOOPBACK,
			       .answering = {FROM_LOOPBACK, FROM_LOOPBACK}};
	struct model after = before;

	model_start(&before);
	model_start(&after);
	trade(leaf_of(&after, 0, 0), leaf_of(&after, 0, 1));
	for (unsigned int fresh = 1; fresh <= before.hosts; fresh++) {
		struct map_builder *builder = map_builder_create();

		for (unsigned int host = 0; host < before.hosts; host++) {
			struct host_routes routes =
				model_host(host < fresh ? &after : &before, host);

			map_builder_add(builder, &routes);
			host_routes_free(&routes);
		}
		expect_findings(builder, NULL, "the cables of n0 eth0 and eth1 are swapped");
	}
	model_free(&before);
	model_free(&after);
}

/* The routes are `traced`'s, and each port hears the leaf that it is on in `heard`. */
static struct map_builder *
with_lldp(const struct model *traced, struct model *heard)
{
	struct map_builder *builder = map_builder_create();

	for (unsigned int host = 0; host < traced->hosts; host++) {
		struct host_routes routes = model_host(traced, host);

		for (unsigned int rail = 0; rail < traced->rails; rail++) {
			struct port_cabling *cabling = &routes.ports[rail].cabling;

			cabling->chassis = 1 + *leaf_of(heard, host, rail);
			snprintf(cabling->system_name, sizeof(cabling->system_name), "sw%u",
				 *leaf_of(heard, host, rail));
		}
		map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}
	return builder;
}

Test(wiring, lldp_names_leaves_and_shows_a_swap_that_left_nothing_to_trace)
{
	for (int untraced = 0; untraced < 2; untraced++) {
		struct model traced = {SMALL, .rails = 2, .untraced = untraced}, heard = traced;

		model_start(&traced);
		model_start(&heard);

		struct fabric_map *map = map_build(with_lldp(&traced, &heard), NULL, NULL);

		cr_expect_str_eq(
			map->switches[map->ports[map_find_port(map, "n4", "eth1")].leaf].name,
			"sw5");
		cr_expect_eq(map->miswiring_count, 0);
		trade(leaf_of(&heard, 4, 0), leaf_of(&heard, 4, 1));
		expect_findings(with_lldp(&traced, &heard), NULL,
				"the cables of n4 eth0 and eth1 are swapped");
		map_unref(map);
		model_free(&traced);
		model_free(&heard);
	}
}
