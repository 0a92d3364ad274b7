/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_matrix.h"

#include <glib.h>

#include "base/compare.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "matrix/saved_matrix.h"
#include "probe/engine.h"
#include "seeded.h"

/* The order, a hello each way, the offer, the answer and the reply. */
#define CONTROL_MESSAGES 6
#define CONTROL_MESSAGE_NS 300000
#define LEADER_NS_PER_PAIR 20000
#define CELLS_PER_PAGE 1000
#define PATHS 4
#define LARGE_PER_PATH 2

struct reply {
	uint32_t host;
	int64_t due_ns;
	struct matrix_report report;
};

struct simulation {
	const struct matrix_world *world;
	struct seeded random;
	int64_t now_ns;
	unsigned int orders_to_host_1;
	GQueue replies; /* by when they are due */
};

/* As large as that of a host with RoCE cards. */
static json_t *
survey_of(const struct matrix_world *world)
{
	g_autofree struct port_facts *ports = g_new0(struct port_facts, world->rails);
	g_autofree struct nic_facts *nics = g_new(struct nic_facts, world->rails);
	struct gid gids[] = {{0, "fe80::1", "RoCE v1"},
			     {1, "fe80::1", "RoCE v2"},
			     {2, "10.0.0.1", "RoCE v1"},
			     {3, "10.0.0.1", "RoCE v2"}};
	struct survey survey = {.nics = nics,
				.nic_count = world->rails,
				.from_daemon = true,
				.ports = ports,
				.port_count = world->rails};

	for (uint32_t rail = 0; rail < world->rails; rail++) {
		nics[rail] = (struct nic_facts){.model = "15b3:1021",
						.link_layer = "ethernet",
						.state = "ACTIVE",
						.firmware = "28.39.1002",
						.nic = {.expected = true,
							.fabric = true,
							.link_up = true,
							.rate_gbps = 400},
						.has_pcie = true,
						.pcie = {16, 16, 16, 32, 32, 32},
						.has_device = true,
						.mtu_bytes = 9000,
						.has_rdma = true,
						.gids = gids,
						.gid_count = ARRAY_SIZE(gids)};
		ports[rail].link = PORT_LINK_UP;
		snprintf(nics[rail].name, sizeof(nics[rail].name), "mlx5_%u", rail);
		snprintf(ports[rail].name, sizeof(ports[rail].name), "%u", rail);
		snprintf(ports[rail].rail, sizeof(ports[rail].rail), "%u", rail);
	}
	return fields_write(reply_success(), survey_fields, &survey);
}

static json_t *
surveys_of(const struct matrix_world *world)
{
	json_t *surveys = json_object();

	for (uint32_t host = 0; host < world->hosts; host++) {
		g_autofree char *name = g_strdup_printf("gpu%02u", host);

		json_object_set_new(surveys, name,
				    host < world->hosts - world->silent_hosts
					    ? survey_of(world)
					    : reply_error("unreachable", "it does not answer"));
	}
	for (uint32_t host = 0; host < world->absent_hosts; host++) {
		g_autofree char *name = g_strdup_printf("new%04u", host);
		json_t *reply = reply_error("unreachable", "it has never joined");

		json_object_set_new(reply, "away", json_string("absent"));
		json_object_set_new(surveys, name, reply);
	}
	return surveys;
}

struct matrix *
sim_matrix_create(const struct matrix_world *world)
{
	struct seeded random = seeded_start("matrix sample", 1);
	json_auto_t *surveys = surveys_of(world);
	struct matrix_settings settings = MATRIX_SETTINGS_DEFAULT;
	struct check check = {0};
	struct matrix *matrix = NULL;
	struct error err;

	settings.pattern = world->pattern;
	settings.servers = world->servers;
	settings.peers = world->peers;
	settings.parallel = world->parallel;
	check_read(&check, surveys);
	check_judge(&check);
	if (matrix_settings_check(&settings, &err) < 0 ||
	    matrix_create(&settings, &check, 1 + seeded_below(&random, INT32_MAX), &matrix, &err) <
		    0)
		g_error("%s", err.text);
	check_free(&check);
	return matrix;
}

static enum port_flaw
flaw_of(const struct matrix_world *world, uint32_t host, const char *port)
{
	return host == world->flawed_host && strcmp(port, "1") == 0 ? world->flaw : FLAW_NONE;
}

static void
send_large(struct matrix_cell *cell, bool swallowed, enum direction way)
{
	cell->large_sent[FORWARD] = cell->large_sent[BACKWARD] = PATHS * LARGE_PER_PATH;
	if (!swallowed)
		return;
	for (int i = 0; i < PATHS; i++)
		*APPEND(cell->paths, cell->path_count) = (struct matrix_path){
			cell->sent / PATHS, cell->sent / PATHS, cell->rtt_p50_ns,
			.large_sent = {LARGE_PER_PATH, LARGE_PER_PATH}};
	cell->large_lost[way] = cell->paths[1].large_lost[way] = LARGE_PER_PATH;
}

/* Returns how long it takes. */
static int64_t
measure_pair(struct simulation *sim, uint32_t host, const struct matrix_probe *probe,
	     const struct matrix_pace *pace, struct matrix_cell *cell)
{
	const struct matrix_world *world = sim->world;
	enum port_flaw own = flaw_of(world, host, probe->port);
	enum port_flaw flaw =
		own ?: flaw_of(world, atoi(probe->peer + strlen("gpu")), probe->peer_port);
	bool stalled = seeded_chance(&sim->random, world->stall_chance);
	bool answered = (world->routed || strcmp(probe->port, probe->peer_port) == 0) &&
			flaw != FLAW_DEAD && !stalled && !(flaw == FLAW_LATE && probe->hasty);

	*cell = (struct matrix_cell){
		.sent = pace->exchanges,
		.completed = answered * pace->exchanges,
		.stamps = answered ? STAMP_NIC : STAMP_NONE,
		.unconfirmed = (stalled || probe->hasty) * !answered * pace->exchanges,
		.rtt_p50_ns = flaw == FLAW_LATE ? 60 * NS_PER_MS : 4000,
	};
	cell->one_way_ns = cell->rtt_p50_ns / 2;
	for (int64_t i = 0; answered && flaw == FLAW_LOSSY && i < pace->exchanges; i++) {
		int lost = 0;

		for (int packet = 0; packet < PACKETS_PER_TRIPLET; packet++)
			lost += seeded_chance(&sim->random, 0.05);
		cell->lost[own != FLAW_NONE ? BACKWARD : FORWARD] += lost;
		cell->completed -= lost > 0;
	}
	if (answered && probe->hasty && seeded_chance(&sim->random, world->untried_chance))
		cell->untried_paths = PATHS;
	else if (answered)
		send_large(cell,
			   flaw == FLAW_MTU || (probe->hasty &&
						seeded_chance(&sim->random, world->stray_chance)),
			   own != FLAW_NONE ? BACKWARD : FORWARD);
	return (pace->exchanges + 1) * pace->cadence_ns +
	       (cell->completed == cell->sent ? 0
		: probe->hasty                ? HASTY_TIMEOUT_NS
					      : 6 * EXCHANGE_TIMEOUT_NS) +
	       CONTROL_MESSAGES * CONTROL_MESSAGE_NS +
	       seeded_exponential(&sim->random, 2 * NS_PER_MS);
}

static int
by_due_time(const void *left, const void *right, UNUSED void *context)
{
	const struct reply *a = left, *b = right;

	return COMPARE(a->due_ns, b->due_ns);
}

static bool
obey(void *context, uint32_t host, UNUSED const char *node, const struct matrix_order *order,
     int64_t timeout_ns)
{
	struct simulation *sim = context;
	unsigned int last_order = sim->world->orders_until_loss;
	struct reply *reply = g_new0(struct reply, 1);
	struct matrix_report *report = &reply->report;
	int64_t takes_ns = 2 * CONTROL_MESSAGE_NS;

	sim->now_ns += order->probe_count * LEADER_NS_PER_PAIR;
	if (host == 1 && last_order > 0 && ++sim->orders_to_host_1 > last_order) {
		report->error = g_strdup("it does not answer");
		takes_ns = timeout_ns;
	}
	for (size_t i = 0; report->error == NULL && i < order->probe_count; i++) {
		int64_t pair_ns =
			measure_pair(sim, host, &order->probes[i], &order->pace,
				     &APPEND(report->outcomes, report->outcome_count)->cell);

		takes_ns = MAX(takes_ns, pair_ns);
	}
	reply->host = host;
	reply->due_ns = sim->now_ns + takes_ns;
	g_queue_insert_sorted(&sim->replies, reply, by_due_time, NULL);
	return true;
}

struct matrix_run
sim_matrix_run(const struct matrix_world *world, struct matrix *matrix)
{
	struct simulation sim = {world, seeded_start("matrix rounds", 1)};
	struct matrix_run run = {matrix};

	matrix_start(matrix, &(struct matrix_leader){obey, &sim}, 0);
	for (struct reply *reply; (reply = g_queue_pop_head(&sim.replies)) != NULL; g_free(reply)) {
		run.most_unanswered = MAX(run.most_unanswered, sim.replies.length + 1);
		sim.now_ns = MAX(sim.now_ns, reply->due_ns);
		matrix_take_report(matrix, reply->host, &reply->report, sim.now_ns);
	}
	run.elapsed_ns = sim.now_ns;
	return run;
}

json_t *
sim_matrix_fetch(const struct matrix *matrix, int64_t now_ns)
{
	json_t *result = matrix_page(matrix, 0, CELLS_PER_PAGE, now_ns);

	while (json_is_integer(json_object_get(result, "cursor")))
		matrix_join_page(result, matrix_page(matrix, number_of(result, "cursor"),
						     CELLS_PER_PAGE, now_ns));
	return result;
}
