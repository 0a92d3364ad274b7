/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "sim_fleet.h"

#define ONE_IN_TWENTY 0.05
#define WANDER_PPB_PER_S 20

/* "Five edges a node" at its sparsest: five in all, of which the node probes about half. */
#define FIVE_EDGES .rail_count = 1, .degree = 5

static void
check(const char *name, struct fleet_world world, int runs, double most_rms_ns)
{
	static struct fleet_trial trial;
	struct seeded random = seeded_start(name, 4);

	for (int run = 0; run < runs; run++)
		fleet_trial_run(&trial, &world, &random);
	fleet_trial_print(&trial, name);
	cr_expect_geq(trial.windows.given, world.node_count);
	cr_expect_eq(trial.windows.wrong + trial.live.wrong + trial.early.wrong, 0);
	cr_expect_eq(trial.set_aside, 0);
	cr_expect_leq(score_rms_ns(&trial.windows), most_rms_ns);
	/* Live offsets are extrapolated, so wander adds to their error. */
	cr_expect_leq(score_rms_ns(&trial.live), most_rms_ns + 2 * world.wander_ppb_per_s);
	cr_expect_eq(trial.lopsided > 0, world.lopsided_share > 0);
	cr_expect_eq(trial.lopsided_named, trial.lopsided);
	if (world.wander_ppb_per_s <= WANDER_PPB_PER_S)
		cr_expect_eq(trial.others_named, 0);
}

Test(network, of_32_nodes)
{
	check("32 nodes", (struct fleet_world){.node_count = 32, FIVE_EDGES}, 5, 25);
}

Test(network, of_32_nodes_with_lopsided_links)
{
	check("32 nodes, lopsided",
	      (struct fleet_world){.node_count = 32, FIVE_EDGES, .lopsided_share = ONE_IN_TWENTY},
	      5, 30);
}

Test(network, of_32_nodes_staggered_with_wander)
{
	check("32 nodes, staggered, wander",
	      (struct fleet_world){.node_count = 32,
				   FIVE_EDGES,
				   .staggered = true,
				   .wander_ppb_per_s = WANDER_PPB_PER_S},
	      5, 30);
}

Test(network, of_32_nodes_on_the_default_graph)
{
	check("32 nodes, default graph",
	      (struct fleet_world){
		      .node_count = 32, .rail_count = 1, .lopsided_share = ONE_IN_TWENTY},
	      2, 20);
}

Test(network, intervals_hold_near_the_greatest_wander)
{
	check("32 nodes, 99 ppb/s",
	      (struct fleet_world){
		      .node_count = 32, FIVE_EDGES, .staggered = true, .wander_ppb_per_s = 99},
	      2, 100);
}

Test(network, of_1024_nodes)
{
	check("1,024 nodes", (struct fleet_world){.node_count = 1024, FIVE_EDGES}, 1, 25);
}

Test(network, of_1024_nodes_with_lopsided_links)
{
	check("1,024 nodes, lopsided",
	      (struct fleet_world){.node_count = 1024, FIVE_EDGES, .lopsided_share = ONE_IN_TWENTY},
	      1, 30);
}

Test(network, of_1024_nodes_staggered_with_wander)
{
	check("1,024 nodes, staggered, wander",
	      (struct fleet_world){.node_count = 1024,
				   FIVE_EDGES,
				   .staggered = true,
				   .wander_ppb_per_s = WANDER_PPB_PER_S},
	      1, 30);
}

Test(network, of_64_hosts_of_8_rails_with_nic_clocks)
{
	check("64 hosts of 8 rails",
	      (struct fleet_world){.node_count = 64,
				   .rail_count = 8,
				   .nic_clocks = true,
				   .staggered = true,
				   .lopsided_share = ONE_IN_TWENTY,
				   .wander_ppb_per_s = WANDER_PPB_PER_S},
	      1, 25);
}
