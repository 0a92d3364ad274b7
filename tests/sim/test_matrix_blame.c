/* SPDX-License-Identifier: BSD-3-Clause */
/* The verdicts of a full mesh on a routed fabric, through the saved form of its map. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "../unit/fabric/model_fabric.h"
#include "base/phrase.h"
#include "fabric/map_reply.h"
#include "fabric/map_routes.h"
#include "matrix/matrix_rows.h"
#include "matrix/saved_matrix.h"
#include "seeded.h"

#define EXCHANGES 96
#define WORLDS 20

enum site {
	UPLINK,
	SPINE,
	UPLINKS,
	PORT,
};

struct world {
	unsigned int hosts, hosts_per_leaf, spines;
	bool mapped;
	enum site site;
	double loss_ratio, gap_ratio;

	struct model model;
	struct model_route bad; /* from host 0, whose port, leaf, uplink or spine is at fault */
};

static double
loss_on(const struct world *world, uint32_t from, uint32_t to, unsigned int path)
{
	struct model_route route = model_route(&world->model, from, to, path);
	bool hit = world->site == PORT && from == 0;

	if (route.count > 1)
		hit |= (world->site == UPLINK && route.links[1] == world->bad.links[1]) ||
		       (world->site == SPINE && route.switches[1] == world->bad.switches[1]) ||
		       (world->site == UPLINKS && route.switches[0] == world->bad.switches[0]);
	return hit ? world->loss_ratio : 0;
}

static int
draw_lost(struct seeded *random, int packets, double ratio)
{
	int lost = 0;

	while (ratio > 0 && packets-- > 0)
		lost += seeded_chance(random, ratio);
	return lost;
}

static struct matrix_path
measure_path(const double ratios[DIRECTIONS], struct seeded *random)
{
	struct matrix_path path = {EXCHANGES / MODEL_PATHS};

	for (int i = 0; i < path.sent; i++) {
		int out = draw_lost(random, 3, ratios[FORWARD]);
		int back = out < 3 ? draw_lost(random, 3, ratios[BACKWARD]) : 0;

		path.lost[FORWARD] += out;
		path.lost[BACKWARD] += back;
		path.uncounted[BACKWARD] += out < 3 ? 0 : 3;
		path.completed += out + back == 0;
	}
	path.rtt_p50_ns = path.completed > 0 ? 9000 : DELAY_UNKNOWN;
	for (int way = 0; path.completed > 0 && way < DIRECTIONS; way++) {
		path.large_sent[way] = 2;
		path.large_lost[way] = draw_lost(random, 2, ratios[way]);
	}
	return path;
}

static struct matrix_cell
measure(const struct world *world, uint32_t src, uint32_t dst, struct matrix_path *paths,
	struct seeded *random)
{
	struct matrix_cell cell = {EXCHANGES,          .stamps = STAMP_NIC, .rtt_min_ns = 8000,
				   .rtt_p50_ns = 9000, .one_way_ns = 4500,  .paths = paths};

	for (unsigned int i = 0; i < MODEL_PATHS; i++) {
		paths[i] = measure_path(
			(double[]){loss_on(world, src, dst, i), loss_on(world, dst, src, i)},
			random);
		cell.completed += paths[i].completed;
		for (int way = 0; way < DIRECTIONS; way++) {
			cell.lost[way] += paths[i].lost[way];
			cell.large_sent[way] += paths[i].large_sent[way];
			cell.large_lost[way] += paths[i].large_lost[way];
		}
	}
	if (cell.completed < cell.sent || cell.large_lost[FORWARD] + cell.large_lost[BACKWARD] > 0)
		cell.path_count = MODEL_PATHS;
	return cell;
}

/* As in a real run, the better of two attempts is kept, but for a port that is known to be bad. */
static json_t *
cell_of(const struct world *world, uint32_t src, uint32_t dst, struct seeded *random)
{
	struct matrix_path paths[2][MODEL_PATHS];
	g_autofree char *from = g_strdup_printf("n%u", src), *to = g_strdup_printf("n%u", dst);
	struct cell_row row = {from, to, "eth0", "eth0", .timed = true, .probed = true};
	struct matrix_cell again = measure(world, src, dst, paths[1], random);

	row.cell = measure(world, src, dst, paths[0], random);
	if (src != 0 && dst != 0 && again.completed >= row.cell.completed)
		row.cell = again;
	row.state = row.cell.completed < row.cell.sent ? PAIR_LOSSY : PAIR_OK;
	return fields_to_json(cell_row_fields, &row);
}

static json_t *
faults_of(struct world *world, struct seeded *random)
{
	json_auto_t *matrix =
		OBJECT({"cells", json_array()}, {"threshold_ns", json_integer(50000)});
	json_auto_t *nodes = json_array();

	world->model = (struct model){world->hosts,
				      1,
				      world->hosts_per_leaf,
				      world->spines,
				      .gap_ratio = world->gap_ratio,
				      .seed = (uint64_t)seeded_uniform(random, 1, 1e9)};
	model_start(&world->model);
	world->bad = model_route(&world->model, 0, world->hosts - 1, 0);
	for (uint32_t src = 0; src < world->hosts; src++) {
		json_array_append_new(nodes, phrase("n%u", src));
		for (uint32_t dst = 0; dst < world->hosts; dst++)
			if (src != dst)
				json_array_append_new(json_object_get(matrix, "cells"),
						      cell_of(world, src, dst, random));
	}
	if (world->mapped) {
		struct fabric_map *map = map_build(model_builder(&world->model), NULL, NULL);
		json_auto_t *reply = map_reply(map);

		json_object_set_new(reply, "routes", map_list_routes(map, nodes));
		matrix_add_map(matrix, reply);
		map_unref(map);
	}
	model_free(&world->model);
	matrix_add_verdict(matrix);
	cr_assert(json_is_array(json_object_get(matrix, "faults")));
	return field_of(matrix, "faults");
}

/* Fails at a wrong verdict. Returns how many worlds had one finding: certain, and of this scope. */
static int
count_named(struct world world, const char *scope)
{
	struct seeded random = seeded_start("matrix_blame", 1);
	int named = 0;

	for (int i = 0; i < WORLDS; i++) {
		json_auto_t *faults = faults_of(&world, &random);
		json_t *fault;
		size_t j;

		json_array_foreach(faults, j, fault) {
			bool certain = flag_of(fault, "certain");

			cr_expect(!text_is(fault, "kind", "mtu"), "%s", text_of(fault, "summary"));
			cr_expect(!certain || !text_is(fault, "scope", "port") ||
					  (world.site == PORT && text_is(fault, "node", "n0")),
				  "%s: %s", text_of(fault, "summary"), text_of(fault, "evidence"));
			named += json_array_size(faults) == 1 && certain &&
				 text_is(fault, "scope", scope);
		}
	}
	printf("%u hosts, %s, site %d loses %g: %s named in %d of %d\n", world.hosts,
	       world.mapped ? "a map" : "no map", world.site, world.loss_ratio, scope, named,
	       WORLDS);
	return named;
}

Test(matrix_blame, a_lossy_uplink_is_named)
{
	cr_expect_geq(count_named((struct world){9, 3, 3, true, UPLINK, 0.05}, "link"), 16);
	cr_expect_geq(count_named((struct world){24, 6, 4, true, UPLINK, 0.05}, "link"), 16);
}

Test(matrix_blame, a_dead_spine_is_named)
{
	cr_expect_geq(count_named((struct world){9, 3, 3, true, SPINE, 1}, "switch"), 16);
	cr_expect_geq(count_named((struct world){24, 6, 4, true, SPINE, 1}, "switch"), 16);
}

Test(matrix_blame, routes_with_gaps_do_not_blur_a_fault)
{
	cr_expect_geq(count_named((struct world){9, 3, 3, true, SPINE, 1, 0.15}, "switch"), 16);
	cr_expect_geq(count_named((struct world){9, 3, 3, true, UPLINK, 0.05, 0.15}, "link"), 16);
}

Test(matrix_blame, no_port_is_blamed_for_the_fabric)
{
	static const double ratios[] = {0.01, 0.02, 0.05, 0.2};

	for (int mapped = 0; mapped < 2; mapped++)
		for (size_t i = 0; i < ARRAY_SIZE(ratios); i++) {
			count_named((struct world){9, 3, 3, mapped, UPLINK, ratios[i]}, "link");
			count_named((struct world){9, 3, 3, mapped, UPLINKS, ratios[i]}, "switch");
		}
}

Test(matrix_blame, a_lossy_port_is_still_named)
{
	for (int mapped = 0; mapped < 2; mapped++)
		cr_expect_geq(count_named((struct world){9, 3, 3, mapped, PORT, 0.03}, "port"), 16);
}
