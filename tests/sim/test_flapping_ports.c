/* SPDX-License-Identifier: BSD-3-Clause */
/* Outages that no link shows, among whole daemons: whose port they count against, and for how long.
 */
#include <criterion/criterion.h>

#include "base/phrase.h"
#include "scratch.h"
#include "sim_cluster.h"

#define HOSTS 12
#define PATHS 8

static struct sim_network network = {.hosts_per_leaf = 3, .spines = 2};
static struct sim_cluster *cluster;
static struct seeded random_source;

/* What one port of so many gets by default. */
static void
start_as_one_of(unsigned int rails)
{
	struct sim_cluster_settings settings = sim_cluster_plain(HOSTS);

	scratch_create();
	random_source = seeded_start("flapping ports", 1);
	network.hash_seed = seeded_next(&random_source);
	settings.probe_budget_per_s = 240 / rails;
	settings.cadence_ns = AUTO_CADENCE_MIN_NS;
	settings.limits.max_loss = MAX_LOSS_DEFAULT;
	settings.network = &network;
	settings.queue_packets = 512;
	cluster = sim_cluster_create(settings, &random_source);
	for (unsigned int host = 0; host < HOSTS; host++)
		sim_node_start(&cluster->nodes[host]);
	sim_cluster_run(cluster, 8);
}

static void
start(void)
{
	start_as_one_of(8);
}

static void
start_slowly(void)
{
	start_as_one_of(16);
}

static void
finish(void)
{
	sim_cluster_destroy(cluster);
	scratch_remove();
}

TestSuite(flapping_ports, .init = start, .fini = finish);

static double
figure(unsigned int host, const char *key)
{
	const struct sim_node *node = &cluster->nodes[host];
	json_auto_t *port = health_monitor_describe_port(node->monitor, 0, sim_local_ns(node));

	return number_of(port, key);
}

static double
all_flaps(void)
{
	double flaps = 0;

	for (unsigned int host = 0; host < HOSTS; host++)
		flaps += figure(host, "flaps");
	return flaps;
}

/* "kind scope node certainty;" for each fault. */
static char *
diagnosis(bool mapped)
{
	struct fabric_map *map =
		mapped ? sim_network_map(&network, HOSTS, 1, PATHS, (bool[HOSTS]){0}) : NULL;
	GString *text = g_string_new(NULL);
	json_auto_t *reply = NULL;
	struct sim_inquiry inquiry;
	const json_t *fault;
	size_t i;

	sim_inquiry_begin(&inquiry, &cluster->nodes[0]);
	inquiry.map = map;
	while ((reply = sim_inquiry_poll(&inquiry)) == NULL)
		sim_cluster_run(cluster, SIM_STEP_NS / 1e9);
	json_array_foreach(json_object_get(reply, "faults"), i, fault)
		g_string_append_printf(text, "%s %s %s %s;", text_of(fault, "kind"),
				       text_of(fault, "scope"), text_of(fault, "node"),
				       flag_of(fault, "certain") ? "sure" : "unsure");
	map_unref(map);
	return g_string_free(text, false);
}

static void
expect_diagnosis(bool mapped, const char *expected)
{
	g_autofree char *found = diagnosis(mapped);

	cr_expect_str_eq(found, expected);
}

/* The cables lose all that goes this way for a second, and then work for seven. */
static void
drop(struct sim_cable *cables, size_t count, enum sim_way way)
{
	for (size_t i = 0; i < count; i++)
		cables[i].loss_chance[way] = 1;
	sim_cluster_run(cluster, 1.04);
	for (size_t i = 0; i < count; i++)
		cables[i].loss_chance[way] = 0;
	sim_cluster_run(cluster, 7.1);
}

Test(flapping_ports, a_port_is_held_from_its_third_outage_until_it_has_been_quiet)
{
	const struct port_health *health = health_monitor_port(cluster->nodes[4].monitor, 0);

	for (int i = 1; i <= 3; i++) {
		cr_assert_eq(figure(4, "hold_left_ns"), 0);
		drop(&network.access[0][4], 1, i % 2);
		cr_assert(figure(4, "flaps") == i && all_flaps() == i);
	}
	expect_diagnosis(true, "flapping port n4 sure;");
	sim_cluster_run(cluster, 48);
	cr_assert_eq(health->state, PORT_DEGRADED);
	expect_diagnosis(false, "flapping port n4 sure;");
	sim_cluster_run(cluster, 9);
	cr_assert_eq(health->state, PORT_HEALTHY);
	expect_diagnosis(true, "");
}

Test(flapping_ports, one_that_stays_out_is_dead_and_is_still_held_when_it_returns)
{
	for (int i = 0; i < 6; i++) {
		network.access[0][4].unplugged = i % 2 == 0;
		sim_cluster_run(cluster, i % 2 == 0 ? 1 : 4);
	}
	network.access[0][4].unplugged = true;
	sim_cluster_run(cluster, 3);
	expect_diagnosis(true, "flapping port n4 sure;");
	sim_cluster_run(cluster, 10);
	expect_diagnosis(true, "dead port n4 sure;");
	network.access[0][4].unplugged = false;
	sim_cluster_run(cluster, 6);
	cr_assert(figure(4, "flaps") == 4 && all_flaps() == 4);
	cr_assert_gt(figure(4, "hold_left_ns"), 60e9);
}

Test(flapping_ports, the_late_answers_of_a_starved_peer_hide_no_outage)
{
	struct sim_node *peer = &cluster->nodes[5];

	while (!sim_nodes_have_edge(&cluster->nodes[4], peer, 0))
		peer = &cluster->nodes[(peer - cluster->nodes + 1) % HOSTS];
	for (int i = 1; i <= 32; i++) {
		network.access[0][4].loss_chance[SIM_UP] = i % 7 == 0;
		peer->frozen_until_ns = cluster->true_ns + 600 * NS_PER_MS;
		sim_cluster_run(cluster, 1.2);
	}
	cr_assert(figure(4, "flaps") == 4 && all_flaps() == 4);
}

Test(flapping_ports, a_leaf_whose_ports_all_drop_is_one_fault)
{
	for (int i = 0; i < 3; i++)
		drop(&network.access[0][3], 3, SIM_UP);
	expect_diagnosis(true, "flapping switch  sure;");
	expect_diagnosis(
		false, "flapping port n3 unsure;flapping port n4 unsure;flapping port n5 unsure;");
}

Test(flapping_ports, stalls_restarts_steady_loss_and_one_bad_uplink_count_against_nobody)
{
	network.access[0][1].loss_chance[SIM_UP] = 0.8;
	for (int i = 0; i < 4; i++) {
		cluster->nodes[7].frozen_until_ns = cluster->true_ns + (i + 1) * 600 * NS_PER_MS;
		cluster->nodes[8].core_frozen_until_ns = cluster->true_ns + 1200 * NS_PER_MS;
		sim_node_kill(&cluster->nodes[10]);
		sim_cluster_run(cluster, 2);
		sim_node_start(&cluster->nodes[10]);
		drop(&network.uplinks[0][1][0], 1, i % 2);
	}
	cr_assert_leq(figure(1, "flaps"), 1, "only the beginning of its loss looks like a drop");
	cr_assert_eq(all_flaps(), figure(1, "flaps"));
}

Test(sixteen_rails, outages_are_found_at_their_cadence, .init = start_slowly, .fini = finish)
{
	for (int i = 0; i < 6; i++)
		drop(&network.access[0][4], 1, i % 2);
	cr_assert_eq(figure(4, "flaps"), 6, "%g", figure(4, "flaps"));
	cr_assert_eq(all_flaps(), 6);
}

Test(flapping_ports, a_link_that_drops_once_in_a_bandwidth_test_is_healthy_before_that_ends)
{
	const struct sim_node *node = &cluster->nodes[4];

	node_announce_load(node->node, 10 * NS_PER_S);
	network.access[0][4].unplugged = true;
	sim_cluster_run(cluster, 1);
	cr_assert_eq(health_monitor_port(node->monitor, 0)->state, PORT_DOWN);
	network.access[0][4].unplugged = false;
	sim_cluster_run(cluster, 11);
	cr_assert(node_is_under_load(node->node));
	cr_assert_eq(health_monitor_port(node->monitor, 0)->state, PORT_HEALTHY);
}
