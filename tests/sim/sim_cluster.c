/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_cluster.h"

#include <criterion/criterion.h>
#include <glib.h>
#include <math.h>
#include <sodium.h>
#include <unistd.h>

#include "base/vector.h"
#include "client/segment.h"
#include "fit_defaults.h"
#include "fleet/neighbours.h"
#include "random_world.h"
#include "scratch.h"

#define WANDER_PPB_PER_S 50
#define UNIX_EPOCH_NS (1790000000 * NS_PER_S)
#define REPUBLISH_NS (250 * NS_PER_MS)
#define CONNECTION_TIMEOUT_NS (4 * NS_PER_S)
#define PROBE_GAP_NS (20 * NS_PER_US)
#define PROBE_PATHS 8
#define PASSES_PER_STEP 4

/* Nodes draw their ids and nonces from libsodium, and a seed must repeat those too. */
static struct seeded sodium_random;

static uint32_t
draw_word(void)
{
	return seeded_next(&sodium_random);
}

static void
draw_bytes(void *const bytes, const size_t count)
{
	for (size_t i = 0; i < count; i++)
		((uint8_t *)bytes)[i] = draw_word();
}

static randombytes_implementation seeded_sodium = {.random = draw_word, .buf = draw_bytes};

static void
solve(void *context, struct solve_job *job)
{
	struct sim_node *node = context;

	job->rc = solver_solve(node->solver, &job->problem, job->nodes);
	node->job = job;
	node->solved_ns = node->cluster->true_ns + node->solve_takes_ns;
}

static void
publish(void *context, const struct node_time *time)
{
	static const enum sonde_state states[] = {[TIME_NONE] = SONDE_NO_TIME,
						  [TIME_IN_SYNC] = SONDE_IN_SYNC,
						  [TIME_HOLDOVER] = SONDE_HOLDOVER};
	struct sim_node *node = context;
	const struct published_time published = {
		.state = states[time->state],
		.timescale_id = time->timescale.id,
		.reference = time->timescale.reference,
		.model = time->cluster,
		.max_wander_ppb_per_s = node->cluster->settings.fit.max_wander_ppb_per_s,
		.expires_raw_ns = time->expires_ns,
		.utc = time->has_utc ? &time->utc : NULL,
	};

	publisher_time(node->publisher, sim_local_ns(node), &published);
	node->publish_ns = sim_local_ns(node) + REPUBLISH_NS;
	if (time->state != TIME_NONE) {
		node->stored = time->timescale;
		audit_timescale(node->cluster, &time->timescale);
	}
}

static struct wall_claim
read_wall(void *context)
{
	const struct sim_node *node = context;
	struct timex kernel;
	int state = sim_adjtimex(&node->wall, &node->cluster->calendar, node->cluster->true_ns,
				 &kernel);

	return wall_claim_of(&kernel, state, sim_local_ns(node) - 1, sim_local_ns(node) + 1);
}

static void
store_fleet(void *context, GBytes *packed, uint64_t electorate_id)
{
	struct sim_node *node = context;

	g_bytes_unref(node->storing_fleet);
	node->storing_fleet = packed;
	node->storing_id = electorate_id;
	node->stored_ns = node->cluster->true_ns + node->store_takes_ns;
}

static bool
finish_storing(struct sim_node *node)
{
	if (node->storing_fleet == NULL)
		return false;
	g_bytes_unref(node->stored_fleet);
	node->stored_fleet = g_steal_pointer(&node->storing_fleet);
	node_fleet_stored(node->node, node->storing_id);
	return true;
}

static const struct node_actions actions = {
	.send = post_send,
	.journal = audit_record,
	.start_edge = session_start,
	.stop_edge = session_stop,
	.solve = solve,
	.publish = publish,
	.store_fleet = store_fleet,
	.read_wall = read_wall,
};

static const struct node_actions whole_daemon_actions = {
	.send = post_send,
	.journal = audit_record,
	.start_edge = poller_start_edge,
	.stop_edge = poller_stop_edge,
	.set_cadence = poller_set_cadence,
	.pass_question = poller_pass_question,
	.pass_receipt = poller_pass_receipt,
	.count_round_trips = poller_count_round_trips,
	.solve = solve,
	.publish = publish,
	.store_fleet = store_fleet,
	.read_wall = read_wall,
};

static void
close_segment(struct sim_node *node)
{
	sonde_close(node->reader);
	publisher_close(node->publisher);
}

/* One publisher serves a whole boot, since closing it would read this machine's clock. */
static void
open_segment(struct sim_node *node)
{
	struct path run_dir = scratch_path("");
	struct error err;

	cr_assert_eq(publisher_open(run_dir.text, &node->publisher, &err), 0, "%s", err.text);
	cr_assert_eq(sonde_open(run_dir.text, &node->reader), 0);
	node->segment = CONTAINER_OF(((struct sonde_head *)node->reader)->generation,
				     struct segment, generation);
	cr_assert_eq(unlink(scratch_path(SEGMENT_FILE).text), 0);
}

void
sim_node_reboot(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;

	node->boot = calloc(1, sizeof(*node->boot));
	node->boot->id = seeded_next(cluster->random) | 1;
	if (cluster->settings.random_hosts)
		node->boot->host = random_host(cluster->random, &cluster->settings.fit);
	else
		node->boot->host.clock = sim_clock_random(cluster->random, WANDER_PPB_PER_S);
	SLIST_INSERT_HEAD(&cluster->boots, node->boot, entry);
	close_segment(node);
	open_segment(node);
}

/* A list keeps the others' first addresses. A name server has those of today. */
static void
make_plan(const struct sim_node *node, struct plan *plan)
{
	const struct sim_cluster *cluster = node->cluster;
	bool uses_dns = cluster->settings.uses_dns;
	struct plan_settings settings = {.control_port = CONTROL_PORT_DEFAULT,
					 .degree = cluster->settings.degree,
					 .voters = cluster->settings.voters,
					 .shape = cluster->settings.shape};
	g_autoptr(GString) nodes = g_string_new(NULL);
	struct members found = {0};
	struct error err;

	for (size_t i = 0; i < (node->list_count ?: cluster->count); i++) {
		const struct sim_node *listed =
			&cluster->nodes[node->list_count ? node->list[i] : i];
		char host[SIM_HOST_SIZE];

		post_address(listed, uses_dns || listed == node ? listed->moves : 0, host);
		g_string_append_printf(nodes, "%s=%s ", listed->name, host);
		if (!uses_dns)
			continue;

		g_autofree char *text =
			endpoint_text(&(struct endpoint){host, CONTROL_PORT_DEFAULT});

		members_add(&found, listed == node ? node->name : text);
		found.list[i].unnamed = listed != node;
		endpoint_set(&found.list[i].address, host, CONTROL_PORT_DEFAULT);
		endpoint_set(&found.list[i].listed, host, CONTROL_PORT_DEFAULT);
	}
	settings.nodes = uses_dns ? NULL : nodes->str;
	cr_assert_eq(plan_create(&settings, node->name, uses_dns ? &found : NULL, plan, &err), 0,
		     "%s", err.text);
	members_free(&found);
}

void
sim_node_replan(struct sim_node *node)
{
	struct plan fresh;

	if (node->node == NULL)
		return;
	make_plan(node, &fresh);
	node_replan(node->node, &fresh);
	plan_free(&fresh);
	node->tick_ns = INT64_MIN;
}

struct sim_cluster_settings
sim_cluster_plain(unsigned int count)
{
	return (struct sim_cluster_settings){.count = count,
					     .ports = 1,
					     .shape = PLAN_SHAPE_UNSET,
					     .degree = 4,
					     .cadence_ns = SIM_STEP_NS,
					     .holdover_ns = 10 * NS_PER_S,
					     .fit = fit_settings_default()};
}

struct sim_cluster *
sim_cluster_create(struct sim_cluster_settings settings, struct seeded *random)
{
	struct sim_cluster *cluster = calloc(1, sizeof(*cluster));

	cluster->settings = settings;
	cluster->seed = random->state;
	cluster->random = random;
	cluster->status_chance = 0.004;
	cluster->calendar.start_ns = UNIX_EPOCH_NS;
	cluster->count = settings.count;
	cluster->nodes = g_new0(struct sim_node, settings.count);
	cluster->links = g_new(struct sim_link *, settings.count);
	cr_assert_geq(sodium_init(), 0);
	sodium_random.state = ~random->state;
	randombytes_set_implementation(&seeded_sodium);
	for (unsigned int i = 0; i < settings.count; i++) {
		struct sim_node *node = &cluster->nodes[i];

		*node = (struct sim_node){.cluster = cluster, .solver = solver_create()};
		snprintf(node->name, sizeof(node->name), "n%u", (uint16_t)i);
		TAILQ_INIT(&node->inbox);
		node->heard_ns = g_new0(int64_t, settings.count);
		cluster->links[i] = g_new(struct sim_link, settings.count);
		sim_node_reboot(node);
		for (unsigned int to = 0; to < settings.count; to++) {
			cluster->links[i][to] = sim_link_quiet();
			cluster->links[i][to].delay_ns += (int64_t)seeded_below(random, 100);
		}
	}
	if (getenv("SONDE_SIM_LOG") == NULL && fileno(stderr) == STDERR_FILENO)
		stderr = fopen("/dev/null", "we");
	return cluster;
}

void
sim_cluster_destroy(struct sim_cluster *cluster)
{
	for (unsigned int i = 0; i < cluster->count; i++)
		sim_node_kill(&cluster->nodes[i]);
	FOR_EACH(node, cluster->nodes, cluster->count) {
		g_free(cluster->links[node - cluster->nodes]);
		g_free(node->heard_ns);
		g_free(node->list);
		g_bytes_unref(node->stored_fleet);
		solver_destroy(node->solver);
		post_clear(node);
		close_segment(node);
	}
	for (struct sim_boot *first; (first = SLIST_FIRST(&cluster->boots)) != NULL;) {
		SLIST_REMOVE_HEAD(&cluster->boots, entry);
		free(first);
	}
	audit_clear(cluster);
	g_free(cluster->nodes);
	g_free(cluster->links);
	free(cluster);
}

void
sim_node_set_port(struct sim_node *node, unsigned int port, bool open)
{
	bool whole = node->poller != NULL;
	struct greeting_port described = {.open = open,
					  .sleeps = whole,
					  .paths = whole ? PROBE_PATHS : 1,
					  .large_bytes = whole ? SIM_LARGE_BYTES : 0};

	described.address[0] = node - node->cluster->nodes;
	described.address[1] = (node - node->cluster->nodes) >> 8;
	snprintf(described.name, sizeof(described.name), "sim%u", port);
	snprintf(described.rail, sizeof(described.rail), "%u", port);
	node_set_port(node->node, port, &described);
	node->tick_ns = INT64_MIN;
}

bool
sim_nodes_have_edge(const struct sim_node *node, const struct sim_node *other, unsigned int rail)
{
	uint32_t member = members_find(&node->plan.members, other->name);
	struct neighbours neighbours = {0};
	char name[16];
	bool has_edge;

	snprintf(name, sizeof(name), "%u", rail);
	neighbours_update(&neighbours, &node->plan,
			  node->plan.members.list[node->plan.self].state == MEMBER_UNKNOWN);
	has_edge = g_hash_table_contains(
		neighbours_on_rail(&neighbours, name, node->cluster->settings.ports),
		GUINT_TO_POINTER(member));
	neighbours_free(&neighbours);
	return has_edge;
}

void
sim_node_start(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;
	struct node_settings settings = {.boot_id = node->boot->id,
					 .cadence_ns = cluster->settings.cadence_ns,
					 .holdover_ns = cluster->settings.holdover_ns,
					 .probe_bytes = PROBE_BYTES_MIN,
					 .fit = cluster->settings.fit,
					 .feeds_chrony = cluster->settings.feeds_chrony,
					 .stored = node->stored,
					 .stored_fleet = node->stored_fleet};
	/* The wall clocks disagree by far more than any interval, so a fresh start would show. */
	int64_t wall_ns =
		UNIX_EPOCH_NS + cluster->true_ns + (node - cluster->nodes + 1) * 10 * NS_PER_MS;

	make_plan(node, &node->plan);
	node->started_ns = cluster->true_ns + 1;
	node->publish_ns = INT64_MIN;
	if (cluster->settings.network != NULL) {
		settings.gap_ns = PROBE_GAP_NS;
		settings.probe_budget_per_s = cluster->settings.probe_budget_per_s;
		settings.keeps_to_budgets = settings.probe_budget_per_s > 0;
		node->poller = poller_create(node);
	}
	node->node = node_create(&settings, &node->plan,
				 node->poller != NULL ? &whole_daemon_actions : &actions, node,
				 sim_local_ns(node));
	if (node->poller != NULL)
		health_start(node);
	node_wall_reading(node->node, &(struct wall_reading){sim_local_ns(node), wall_ns, 0});
	for (unsigned int port = 0; port < cluster->settings.ports; port++)
		sim_node_set_port(node, port, true);
}

void
sim_node_kill(struct sim_node *node)
{
	if (node->node == NULL)
		return;
	node_stop(node->node, sim_local_ns(node));
	sessions_reap(node->cluster);
	g_clear_pointer(&node->poller, poller_destroy);
	g_clear_pointer(&node->monitor, health_monitor_destroy);
	node_destroy(node->node);
	plan_free(&node->plan);
	g_clear_pointer(&node->storing_fleet, g_bytes_unref);
	node->node = NULL;
	node->has_reading = false;
	node->job = NULL;
	node->frozen_until_ns = node->core_frozen_until_ns = 0;
}

void
sim_node_leave(struct sim_node *node)
{
	node->frozen_until_ns = 0;
	node->tick_ns = INT64_MIN;
	if (node->node != NULL)
		node_leave(node->node, sim_local_ns(node));
}

void
sim_node_switch_off(struct sim_node *node)
{
	sim_node_kill(node);
	node->connected_until_ns = node->cluster->true_ns + CONNECTION_TIMEOUT_NS;
}

/* Returns whether anything happened, which may have given others something to do. */
static bool
step_node(struct sim_node *node, bool is_first_pass)
{
	int64_t now_ns = sim_local_ns(node);
	bool solved = node->job != NULL && node->cluster->true_ns >= node->solved_ns;
	bool is_due = node->cluster->true_ns >= node->stored_ns && finish_storing(node);

	if (solved) {
		node->job = NULL;
		node_solved(node->node, now_ns);
	}
	if (node->poller != NULL && is_first_pass) {
		poller_collect(node->poller);
		is_due |= health_step(node);
	}
	is_due |= post_deliver(node) || solved || (is_first_pass && now_ns >= node->tick_ns);
	if (is_due)
		node->tick_ns = node_tick(node->node, now_ns);
	if (now_ns >= node->publish_ns)
		publish(node, node_time(node->node));
	if (node_has_left(node->node)) {
		finish_storing(node);
		sim_node_kill(node);
	}
	return is_due;
}

void
sim_cluster_run(struct sim_cluster *cluster, double seconds)
{
	for (int64_t end_ns = cluster->true_ns + llround(seconds * 1e9);
	     cluster->true_ns < end_ns;) {
		sessions_reap(cluster);
		sessions_exchange(cluster);
		pollers_run(cluster, cluster->true_ns + SIM_STEP_NS);
		cluster->true_ns += SIM_STEP_NS;
		/* A control message takes much less than a step, so several can follow each other.
		 */
		for (int pass = 0, busy = true; pass < PASSES_PER_STEP && busy; pass++) {
			busy = false;
			for (unsigned int i = 0; i < cluster->count; i++)
				if (sim_node_awake(&cluster->nodes[i]))
					busy |= step_node(&cluster->nodes[i], pass == 0);
		}
		for (unsigned int i = 0; i < cluster->count; i++)
			audit_readings(&cluster->nodes[i]);
	}
}

bool
sim_cluster_agrees(const struct sim_cluster *cluster, int side, const char *reference)
{
	uint64_t timescale_id = 0;

	FOR_EACH(node, cluster->nodes, cluster->count) {
		if (node->node == NULL || node->side != side)
			continue;

		const struct node_time *time = node_time(node->node);

		if (time->state != TIME_IN_SYNC ||
		    (timescale_id != 0 && time->timescale.id != timescale_id) ||
		    (reference != NULL && strcmp(time->timescale.reference, reference) != 0))
			return false;
		timescale_id = time->timescale.id;
	}
	return timescale_id != 0;
}

void
sim_cluster_await(struct sim_cluster *cluster, int side, const char *reference, double seconds)
{
	for (int tenths = 0; tenths < seconds * 10 && !sim_cluster_agrees(cluster, side, reference);
	     tenths++)
		sim_cluster_run(cluster, 0.1);
	cr_assert(sim_cluster_agrees(cluster, side, reference),
		  "SONDE_SEED=%lu: at %.1f s side %d does not follow %s", cluster->seed,
		  cluster->true_ns / 1e9, side, reference != NULL ? reference : "one reference");
}
