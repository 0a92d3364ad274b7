/* SPDX-License-Identifier: BSD-3-Clause */
/* The notice of a bandwidth test reaches every member, and ends. */
#include <criterion/criterion.h>

#include "scratch.h"
#include "sim_cluster.h"

#define HOSTS 8

static struct sim_cluster *cluster;
static struct seeded random_source;

static void
start(void)
{
	struct sim_cluster_settings settings = sim_cluster_plain(HOSTS);

	scratch_create();
	random_source = seeded_start("load notice", 1);
	settings.cadence_ns = 5 * SIM_STEP_NS;
	cluster = sim_cluster_create(settings, &random_source);
	for (unsigned int host = 0; host < HOSTS; host++)
		sim_node_start(&cluster->nodes[host]);
	sim_cluster_run(cluster, 3);
}

static void
finish(void)
{
	sim_cluster_destroy(cluster);
	scratch_remove();
}

TestSuite(load_notice, .init = start, .fini = finish);

static unsigned int
count_under_load(void)
{
	unsigned int count = 0;

	for (unsigned int host = 0; host < HOSTS; host++)
		count += node_is_under_load(cluster->nodes[host].node);
	return count;
}

Test(load_notice, it_ends_though_greetings_are_late)
{
	cluster->post = (struct sim_post){.late_chance = 1, .late_mean_ns = 0.7e9};
	for (unsigned int host = 0; host < 2; host++) {
		node_announce_load(cluster->nodes[host].node, 2 * NS_PER_S);
		sim_cluster_run(cluster, 5);
		cr_assert_eq(count_under_load(), HOSTS);
		sim_cluster_run(cluster, 10);
		cr_assert_eq(count_under_load(), 0);
	}
}

Test(load_notice, the_longer_of_two_holds_and_a_restarted_host_can_give_another)
{
	node_announce_load(cluster->nodes[0].node, NS_PER_S);
	node_announce_load(cluster->nodes[5].node, 10 * NS_PER_S);
	sim_cluster_run(cluster, 12);
	cr_assert_eq(count_under_load(), HOSTS);
	sim_cluster_run(cluster, 4);

	sim_node_kill(&cluster->nodes[3]);
	sim_node_start(&cluster->nodes[3]);
	sim_cluster_run(cluster, 3);
	cr_assert_eq(count_under_load(), 0);
	node_announce_load(cluster->nodes[3].node, NS_PER_S);
	sim_cluster_run(cluster, 1);
	cr_assert_eq(count_under_load(), HOSTS);
}
