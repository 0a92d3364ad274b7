/* SPDX-License-Identifier: BSD-3-Clause */
/* Whatever befalls a fleet, no interval misses the truth, and it recovers once the faults end. */
#include <criterion/criterion.h>

#include "base/vector.h"
#include "random_world.h"
#include "scratch.h"
#include "sim_cluster.h"

#define QUICK_WORLDS 24
#define NODES_MAX 7
#define FAULTS 12
#define DURATION_NS (60 * NS_PER_S)
/* Three default windows. */
#define RECOVERY_S 12

TestSuite(fleet_intervals, .init = scratch_create, .fini = scratch_remove);

static struct sim_cluster *
random_cluster(struct seeded *random)
{
	uint64_t seed = random->state;
	struct sim_cluster_settings settings =
		sim_cluster_plain(2 + seeded_below(random, NODES_MAX - 1));
	int64_t longest_ns = log_uniform(random, 15, 1e5);
	struct sim_cluster *cluster;

	settings.ports = 1 + seeded_chance(random, 0.2);
	settings.shape = (int)seeded_below(random, GRAPH_STAR + 1);
	settings.cadence_ns = SIM_STEP_NS * log_uniform(random, 1, 5);
	settings.holdover_ns = log_uniform(random, 1e9, 6e10);
	settings.fit = random_settings(random);
	settings.voters = seeded_chance(random, 0.5) ? 3 : VOTERS_DEFAULT;
	settings.random_hosts = true;
	settings.lies = seeded_chance(random, 0.3);
	cluster = sim_cluster_create(settings, random);
	cluster->seed = seed;
	for (unsigned int from = 0; from < cluster->count; from++)
		for (unsigned int to = 0; to < cluster->count; to++)
			cluster->links[from][to] =
				random_link(random, &settings.fit, longest_ns, DURATION_NS);
	return cluster;
}

static struct sim_post
random_post(struct seeded *random)
{
	if (seeded_chance(random, 0.4))
		return (struct sim_post){0};
	return (struct sim_post){.loss_chance = seeded_uniform(random, 0, 0.3),
				 .duplicate_chance = seeded_uniform(random, 0, 0.1),
				 .late_chance = seeded_uniform(random, 0, 0.5),
				 .late_mean_ns = (double)log_uniform(random, 2e7, 5e9),
				 .queues = seeded_chance(random, 0.5)};
}

/* Half of all faults strike the reference. */
static struct sim_node *
pick_victim(struct sim_cluster *cluster)
{
	struct sim_node *node = &cluster->nodes[seeded_below(cluster->random, cluster->count)];

	if (node->stored.id != 0 && seeded_chance(cluster->random, 0.5))
		return &cluster->nodes[sim_node_number(node->stored.reference)];
	return node;
}

static void
restart(struct sim_node *node, double reboot_chance)
{
	sim_node_kill(node);
	if (seeded_chance(node->cluster->random, reboot_chance))
		sim_node_reboot(node);
	sim_node_start(node);
}

/* Its list becomes that of the nodes from this number on, or of all if there are none. */
static void
list_from(struct sim_node *node, unsigned int first)
{
	for (node->list_count = 0; first < node->cluster->count; first++)
		*APPEND(node->list, node->list_count) = first;
	sim_node_replan(node);
}

static void
strike_all(struct sim_cluster *cluster)
{
	struct seeded *random = cluster->random;
	uint64_t fault = seeded_below(random, 6);

	for (unsigned int i = 0; i < cluster->count; i++) {
		struct sim_node *node = &cluster->nodes[i];

		if (fault == 0)
			restart(node, 0.3);
		else if (fault == 1 && i > 0 && cluster->count > 2 && seeded_chance(random, 0.8))
			list_from(node, 1);
		else if (fault > 1)
			node->side = seeded_chance(random, 0.3);
	}
}

static void
strike_one(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;
	struct seeded *random = cluster->random;

	switch (seeded_below(random, 8)) {
	case 0:
		restart(node, 0.5);
		break;
	case 1:
		node->frozen_until_ns = cluster->true_ns + log_uniform(random, 1e8, 2e10);
		break;
	case 2:
		node->unplugged = true;
		break;
	case 3:
		node->side = 2;
		break;
	case 4:
		node->solve_takes_ns = log_uniform(random, 2e7, 3e9);
		break;
	case 5:
		if (node->node != NULL)
			sim_node_set_port(node, seeded_below(random, cluster->settings.ports),
					  false);
		break;
	default:
		sim_node_kill(node);
		break;
	}
}

static void
mend(struct sim_node *node)
{
	node->side = 0;
	node->unplugged = false;
	node->frozen_until_ns = node->solve_takes_ns = 0;
	if (node->list_count > 0)
		list_from(node, node->cluster->count);
	if (node->node == NULL)
		restart(node, 0.3);
	for (unsigned int port = 0; port < node->cluster->settings.ports; port++)
		sim_node_set_port(node, port, true);
}

static void
mend_some(struct sim_cluster *cluster, double chance)
{
	for (unsigned int i = 0; i < cluster->count; i++)
		if (seeded_chance(cluster->random, chance))
			mend(&cluster->nodes[i]);
}

/* Those that a node probes, and that have this status if one is given. */
static unsigned int
count_edges(const struct sim_cluster *cluster, const char *wanted)
{
	unsigned int count = 0;

	FOR_EACH(node, cluster->nodes, cluster->count) {
		json_t *description = node_describe(node->node, sim_local_ns(node)), *edge;
		const char *role, *status;
		size_t i;

		json_array_foreach(json_object_get(description, "edges"), i, edge)
			count += json_unpack(edge, "{ss ss}", "role", &role, "status", &status) ==
					 0 &&
				 strcmp(role, "probes") == 0 &&
				 (wanted == NULL || strcmp(status, wanted) == 0);
		json_decref(description);
	}
	return count;
}

static void
try_world(struct sim_audit *audit, struct seeded *random)
{
	struct sim_cluster *cluster = random_cluster(random);

	cluster->audit = *audit;
	mend_some(cluster, 1);
	sim_cluster_run(cluster, 0.4);

	unsigned int edges = count_edges(cluster, NULL);

	for (int fault = 0; fault < FAULTS; fault++) {
		cluster->post = random_post(random);
		sim_cluster_run(cluster, seeded_uniform(random, 0.1, 4));
		if (seeded_chance(random, 0.3))
			strike_all(cluster);
		else
			strike_one(pick_victim(cluster));
		sim_cluster_run(cluster, (double)log_uniform(random, 200, 15000) / 1000);
		mend_some(cluster, 0.75);
	}
	cluster->post = (struct sim_post){0};
	mend_some(cluster, 1);
	sim_cluster_run(cluster, RECOVERY_S);
	sim_cluster_await(cluster, 0, NULL, 0);
	cr_assert(edges > 0 && count_edges(cluster, RECORD_STATUS_OK) == edges,
		  "SONDE_SEED=%lu: not all %u edges have recovered", cluster->seed, edges);
	*audit = cluster->audit;
	sim_cluster_destroy(cluster);
}

Test(fleet_intervals, hold_the_truth_in_random_worlds)
{
	unsigned long worlds = random_world_count(QUICK_WORLDS);
	struct seeded random = seeded_start("random fleets", 1);
	struct sim_audit audit = {0};
	FILE *report = stderr; /* a cluster silences the nodes' logs */

	for (unsigned long i = 0; i < worlds; i++)
		try_world(&audit, &random);
	fprintf(report,
		"random fleets: %lu edge records, %lu clock records, %lu joins, %lu live edges, "
		"%lu live clocks, %lu readings (%lu in holdover), %lu through libsonde\n",
		audit.edge_records, audit.clock_records, audit.joins, audit.live_edges,
		audit.live_clocks, audit.readings, audit.holdover_readings,
		audit.libsonde_readings);

	/* An audit that finds nothing to check proves nothing. */
	if (worlds >= QUICK_WORLDS)
		cr_expect(audit.edge_records > 100 * worlds && audit.clock_records > 50 * worlds &&
			  audit.joins > worlds && audit.live_edges > worlds &&
			  audit.live_clocks > worlds && audit.holdover_readings > 500 * worlds &&
			  audit.libsonde_readings > 5000 * worlds);
}
