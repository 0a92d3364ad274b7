/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_cluster.h"

#include <criterion/criterion.h>
#include <math.h>

#include "nanotime.h"
#include "reducer.h"
#include "sim_link.h"

#define STEP_NS (20 * NS_PER_MS)
#define WANDER_PPB_PER_S 50
#define UNIX_EPOCH_NS (1790000000 * NS_PER_S)
/* Cluster time runs at an oscillator's rate, which is this close to true time's. */
#define RATE_ERROR_MAX 50e-6

struct sim_circuit {
	struct sim_node *owner, *peer;
	struct edge_run *run;
	uint32_t session_id, seq;
	struct reducer *reducer; /* NULL at the end that reflects */
	const struct sim_circuit *far_end;
	bool stopped;
	struct sim_circuit *next;
};

static int64_t
local_ns(const struct sim_node *node)
{
	return sim_clock_read(&node->clock, node->cluster->true_ns, 0);
}

static struct sim_node *
node_named(struct sim_cluster *cluster, const char *name)
{
	return &cluster->nodes[strtoul(name + 1, NULL, 10)];
}

static bool
send_message(void *context, const char *to, json_t *message)
{
	struct sim_node *from = context, *receiver = node_named(from->cluster, to);
	bool reaches = receiver->node != NULL && receiver->side == from->side;

	json_object_set_new(message, "from",
			    json_string(from->plan.members.list[from->plan.self].name));
	if (reaches)
		json_array_append(receiver->inbox, message);
	json_decref(message);
	return reaches;
}

static void
discard_record(UNUSED void *context, json_t *record, UNUSED bool own)
{
	json_decref(record);
}

static void *
start_edge(void *context, struct edge_run *run, const struct edge_order *order,
	   UNUSED struct error *err)
{
	struct sim_node *owner = context;
	struct sim_cluster *cluster = owner->cluster;
	struct sim_circuit *circuit = malloc(sizeof(*circuit));

	*circuit = (struct sim_circuit){
		.owner = owner,
		.peer = &cluster->nodes[order->peer_address[0]],
		.run = run,
		.session_id = order->link.session.id,
		.reducer = order->link.cadence_ns > 0 ? reducer_create(&order->fit) : NULL,
		.next = cluster->circuits,
	};
	for (const struct sim_circuit *other = cluster->circuits; other != NULL;
	     other = other->next)
		if (other->session_id == circuit->session_id && other->owner == circuit->peer)
			circuit->far_end = other;
	return cluster->circuits = circuit;
}

static void
stop_edge(UNUSED void *context, void *circuit)
{
	((struct sim_circuit *)circuit)->stopped = true;
}

static bool
read_no_counts(UNUSED void *context, UNUSED void *circuit, UNUSED struct packet_counts *counts)
{
	return false;
}

static void
solve(void *context, struct solve_job *job)
{
	struct sim_node *node = context;

	job->rc = solver_solve(node->solver, &job->problem, job->nodes);
	node->job = job;
}

static void
store(void *context, const struct node_time *time)
{
	((struct sim_node *)context)->stored = time->timescale;
}

static const struct node_actions actions = {
	.send = send_message,
	.journal = discard_record,
	.start_edge = start_edge,
	.stop_edge = stop_edge,
	.read_counts = read_no_counts,
	.solve = solve,
	.publish = store,
};

static void
reap_circuits(struct sim_cluster *cluster)
{
	for (struct sim_circuit *each = cluster->circuits; each != NULL; each = each->next)
		if (each->far_end != NULL && each->far_end->stopped)
			each->far_end = NULL;
	for (struct sim_circuit **link = &cluster->circuits, *circuit; (circuit = *link) != NULL;) {
		if (!circuit->stopped) {
			link = &circuit->next;
			continue;
		}
		*link = circuit->next;
		node_edge_stopped(circuit->run);
		reducer_destroy(circuit->reducer);
		free(circuit);
	}
}

void
sim_node_reboot(struct sim_node *node)
{
	node->clock = sim_clock_random(&node->cluster->random, WANDER_PPB_PER_S);
	node->boot_id = seeded_next(&node->cluster->random) | 1;
}

struct sim_cluster *
sim_cluster_create(const char *name, unsigned int count)
{
	struct sim_cluster *cluster = calloc(1, sizeof(*cluster));
	char nodes[32], self[16];
	struct plan_settings settings = {
		.nodes = nodes, .control_port = 1, .degree = 4, .shape = PLAN_SHAPE_UNSET};
	struct error err;

	cluster->random = seeded_start(name, 1);
	cluster->count = count;
	cr_assert_eq(cluster_key_load(NULL, &cluster->key, &err), 0);
	snprintf(nodes, sizeof(nodes), "n[0-%u]", count - 1);
	for (unsigned int i = 0; i < count; i++) {
		struct sim_node *node = &cluster->nodes[i];

		*node = (struct sim_node){
			.cluster = cluster, .solver = solver_create(), .inbox = json_array()};
		snprintf(self, sizeof(self), "n%u", i);
		cr_assert_eq(plan_create(&settings, self, &node->plan, &err), 0, "%s", err.text);
		sim_node_reboot(node);
	}
	if (getenv("SONDE_SIM_LOG") == NULL)
		stderr = fopen("/dev/null", "we");
	return cluster;
}

void
sim_cluster_destroy(struct sim_cluster *cluster)
{
	for (struct sim_node *node = cluster->nodes; node < cluster->nodes + cluster->count;
	     node++) {
		sim_node_kill(node);
		plan_free(&node->plan);
		solver_destroy(node->solver);
		json_decref(node->inbox);
	}
	free(cluster);
}

void
sim_node_start(struct sim_node *node)
{
	struct sim_cluster *cluster = node->cluster;
	struct node_settings settings = {.boot_id = node->boot_id,
					 .cadence_ns = STEP_NS,
					 .holdover_ns = 10 * NS_PER_S,
					 .probe_bytes = PROBE_BYTES_MIN,
					 .fit = fit_settings_default(),
					 .key = &cluster->key,
					 .stored = node->stored};
	/* The wall clocks disagree by far more than any interval, so a fresh start would show. */
	int64_t wall_ns =
		UNIX_EPOCH_NS + cluster->true_ns + (node - cluster->nodes + 1) * 10 * NS_PER_MS;

	node->node = node_create(&settings, &node->plan, &actions, node, local_ns(node));
	node->tick_ns = local_ns(node);
	node_wall_reading(node->node, &(struct wall_reading){local_ns(node), wall_ns, 0});
	node_set_port(
		node->node, 0,
		&(struct greeting_port){"sim", "0", true, {node - cluster->nodes}, .paths = 1});
}

void
sim_node_kill(struct sim_node *node)
{
	if (node->node == NULL)
		return;
	node_stop(node->node, local_ns(node));
	reap_circuits(node->cluster);
	node_destroy(node->node);
	node->node = NULL;
	node->job = NULL;
	node->has_reading = false;
	json_array_clear(node->inbox);
}

static struct passage
cross(struct sim_cluster *cluster, const struct sim_node *from, const struct sim_node *to,
      int64_t true_ns)
{
	const struct sim_link link = sim_link_quiet();
	/* Each link is lopsided by its own amount. */
	int64_t arrival_ns = true_ns + sim_link_carry(&link, 0, true_ns, &cluster->random) +
			     (int64_t)((from->boot_id ^ to->boot_id >> 8) % 100);

	return (struct passage){
		{.ns = sim_clock_read(&from->clock, true_ns, 0), .source = STAMP_USER},
		{.ns = sim_clock_read(&to->clock, arrival_ns, 0), .source = STAMP_USER}};
}

static void
exchange_once(struct sim_cluster *cluster, struct sim_circuit *circuit)
{
	struct exchange exchange = {.sent_ns = local_ns(circuit->owner), .seq = circuit->seq++};
	const struct slice *slice;

	exchange.completed = circuit->far_end != NULL &&
			     circuit->owner->side == circuit->peer->side &&
			     !circuit->owner->unplugged && !circuit->peer->unplugged;
	for (int part = 0; exchange.completed && part < 2; part++) {
		int64_t true_ns = cluster->true_ns + part * 2 * NS_PER_US;

		exchange.passages[FORWARD][part] =
			cross(cluster, circuit->owner, circuit->peer, true_ns);
		exchange.passages[BACKWARD][part] =
			cross(cluster, circuit->peer, circuit->owner, true_ns + 200 * NS_PER_US);
	}
	if ((slice = reducer_add(circuit->reducer, &exchange)) != NULL)
		node_edge_slice(circuit->run, slice);
}

static void
step_node(struct sim_node *node)
{
	json_t *inbox = node->inbox;
	int64_t now_ns = local_ns(node);
	bool woken = json_array_size(inbox) > 0 || node->job != NULL || now_ns >= node->tick_ns;

	node->inbox = json_array();
	if (node->job != NULL)
		node_solved(node->node, now_ns);
	node->job = NULL;
	for (size_t i = 0; i < json_array_size(inbox); i++)
		if (node_receive(node->node, json_array_get(inbox, i), now_ns) != MESSAGE_TAKEN)
			cr_assert_fail("refused: %s", json_dumps(json_array_get(inbox, i), 0));
	json_decref(inbox);
	if (woken)
		node->tick_ns = node_tick(node->node, now_ns);
}

static void
check_reading(struct sim_cluster *cluster, struct sim_node *node)
{
	const struct node_time *time = node_time(node->node);
	const struct timescale *timescale = &time->timescale;

	if (time->state == TIME_NONE || cluster->true_ns < cluster->unchecked_until_ns) {
		node->has_reading = false;
		return;
	}

	const struct sim_node *reference = node_named(cluster, timescale->reference);
	int64_t now_ns = local_ns(node),
		elapsed_ns = local_ns(reference) - timescale->origin_local_ns;
	int64_t truth_ns = timescale->origin_cluster_ns + elapsed_ns +
			   llround((double)elapsed_ns * timescale->rate_ppb / 1e9);
	struct offset carried =
		offset_carry(&time->cluster, now_ns, fit_settings_default().max_wander_ppb_per_s);
	int64_t earliest_ns = now_ns + carried.lo_ns - cluster->true_ns;
	int64_t latest_ns = now_ns + carried.hi_ns - cluster->true_ns;
	int64_t leeway_ns = STEP_NS * RATE_ERROR_MAX;

	/* A clock that has been rebooted away defines nothing any more. */
	if (reference->boot_id == timescale->reference_boot_id &&
	    (truth_ns < now_ns + carried.lo_ns - 1 || truth_ns > now_ns + carried.hi_ns + 1))
		cr_assert_fail(
			"n%td at %.2f s: the truth is %ld from the estimate, outside %ld to %ld",
			node - cluster->nodes, cluster->true_ns / 1e9,
			truth_ns - now_ns - carried.ns, carried.lo_ns - carried.ns,
			carried.hi_ns - carried.ns);
	cluster->readings++;
	cluster->steps += node->has_reading && (earliest_ns > node->latest_ns + leeway_ns ||
						latest_ns < node->earliest_ns - leeway_ns);
	node->has_reading = true;
	node->earliest_ns = earliest_ns;
	node->latest_ns = latest_ns;
}

void
sim_cluster_run(struct sim_cluster *cluster, double seconds)
{
	for (int64_t end_ns = cluster->true_ns + llround(seconds * 1e9);
	     cluster->true_ns < end_ns;) {
		for (struct sim_circuit *circuit = cluster->circuits; circuit != NULL;
		     circuit = circuit->next)
			if (circuit->reducer != NULL)
				exchange_once(cluster, circuit);
		cluster->true_ns += STEP_NS;
		for (struct sim_node *node = cluster->nodes; node < cluster->nodes + cluster->count;
		     node++) {
			if (node->node == NULL)
				continue;
			step_node(node);
			check_reading(cluster, node);
		}
		reap_circuits(cluster);
	}
}

bool
sim_cluster_agrees(const struct sim_cluster *cluster, int side, const char *reference)
{
	uint64_t timescale_id = 0;

	for (const struct sim_node *node = cluster->nodes; node < cluster->nodes + cluster->count;
	     node++) {
		if (node->node == NULL || node->side != side)
			continue;

		const struct node_time *time = node_time(node->node);

		if (time->state != TIME_IN_SYNC ||
		    (timescale_id != 0 && time->timescale.id != timescale_id) ||
		    (reference != NULL && strcmp(time->timescale.reference, reference) != 0))
			return false;
		timescale_id = time->timescale.id;
	}
	return true;
}

void
sim_cluster_await(struct sim_cluster *cluster, int side, const char *reference, double seconds)
{
	for (int tenths = 0; tenths < seconds * 10 && !sim_cluster_agrees(cluster, side, reference);
	     tenths++)
		sim_cluster_run(cluster, 0.1);
	cr_assert(sim_cluster_agrees(cluster, side, reference),
		  "at %.1f s side %d does not follow %s", cluster->true_ns / 1e9, side,
		  reference != NULL ? reference : "one reference");
}
