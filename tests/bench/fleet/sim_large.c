/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs 1,024 whole nodes in the simulator, and prints how good their live time is. */
#include <criterion/criterion.h>
#include <math.h>

#include "scratch.h"
#include "sim_cluster.h"

#define NODES 1024

TestSuite(large, .init = scratch_create, .fini = scratch_remove);

static void
run(const char *name, int voters, bool wanders)
{
	struct sim_cluster_settings settings = sim_cluster_plain(NODES);
	struct seeded random = seeded_start("large", 1);
	struct sim_cluster *cluster;

	settings.voters = voters;
	settings.degree = 0;
	/* As the default budget gives a host of one port. */
	settings.cadence_ns = 2 * SIM_STEP_NS;
	cluster = sim_cluster_create(settings, &random);
	cluster->status_chance = 0;
	for (unsigned int i = 0; i < NODES; i++) {
		cluster->nodes[i].boot->host.clock.wander_ppb_per_s *= wanders;
		sim_node_start(&cluster->nodes[i]);
	}
	sim_cluster_await(cluster, 0, "n0", 12);
	sim_cluster_run(cluster, 6);
	cluster->audit = (struct sim_audit){0};
	sim_cluster_run(cluster, 4);
	cr_assert_eq(cluster->audit.holdover_readings, 0);
	printf("%s %.2f %.1f\n", name,
	       sqrt(cluster->audit.squared_errors / cluster->audit.readings),
	       cluster->audit.half_widths_ns / cluster->audit.readings);
	fflush(stdout);
	sim_cluster_destroy(cluster);
}

Test(large, through_relays)
{
	run("relayed", VOTERS_DEFAULT, false);
}

Test(large, through_relays_with_wander)
{
	run("wandering", VOTERS_DEFAULT, true);
}

Test(large, without_relays)
{
	run("direct", NODES, false);
}
