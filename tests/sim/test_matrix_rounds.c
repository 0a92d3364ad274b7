/* SPDX-License-Identifier: BSD-3-Clause */
/* The real leader of a matrix, with a model in place of the hosts that it gives orders to. */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "matrix/matrix.h"
#include "matrix/saved_matrix.h"
#include "probe/engine.h"
#include "render/matrix_view.h"
#include "seeded.h"

/* The order, a hello each way, the offer, the answer and the reply. */
#define CONTROL_MESSAGES 6
#define CONTROL_MESSAGE_NS 300000
#define LEADER_NS_PER_PAIR 20000
#define NO_HOST UINT32_MAX

struct cluster {
	uint32_t hosts, rails;
	bool routed;
	uint32_t dead_host;             /* its port 1 is dead */
	double stall_chance;            /* of a host sleeping through a pair's exchanges */
	uint32_t slow_host;             /* its port 1 answers after a first attempt has ended */
	unsigned int orders_until_loss; /* after this many, host 1 is silent; 0: never */
	unsigned int parallel;
};

struct reply {
	uint32_t host;
	int64_t due_ns;
	struct matrix_report report;
};

struct world {
	const struct cluster *cluster;
	struct seeded random;
	int64_t now_ns;
	unsigned int orders_to_host_1;
	GQueue replies; /* by when they are due */
};

static json_t *
surveys_of(const struct cluster *cluster)
{
	json_t *surveys = json_object();

	for (uint32_t host = 0; host < cluster->hosts; host++) {
		g_autofree char *name = g_strdup_printf("gpu%02u", host);
		json_t *ports = json_array();

		for (uint32_t rail = 0; rail < cluster->rails; rail++)
			json_array_append_new(ports, OBJECT({"port", phrase("%u", rail)},
							    {"rail", phrase("%u", rail)},
							    {"state", phrase("up")}));
		json_object_set_new(surveys, name,
				    OBJECT({"status", phrase("success")}, {"ports", ports}));
	}
	return surveys;
}

static bool
uses_port_1(uint32_t of_host, uint32_t host, const struct matrix_probe *probe)
{
	return (host == of_host && probe->port[0] == '1') ||
	       (strtoul(probe->peer + strlen("gpu"), NULL, 10) == of_host &&
		probe->peer_port[0] == '1');
}

/* Returns how long it takes. */
static int64_t
measure_pair(struct world *world, uint32_t host, const struct matrix_probe *probe,
	     const struct matrix_pace *pace, struct matrix_cell *cell)
{
	const struct cluster *cluster = world->cluster;
	bool stalled = seeded_chance(&world->random, cluster->stall_chance);
	bool slow_port = uses_port_1(cluster->slow_host, host, probe);
	bool answered = (cluster->routed || strcmp(probe->port, probe->peer_port) == 0) &&
			!uses_port_1(cluster->dead_host, host, probe) && !stalled &&
			!(slow_port && probe->hasty);

	*cell = (struct matrix_cell){
		.sent = pace->exchanges,
		.completed = answered * pace->exchanges,
		.stamps = answered ? STAMP_NIC : STAMP_NONE,
		.unconfirmed = (stalled || probe->hasty) * !answered * pace->exchanges,
		.rtt_p50_ns = slow_port ? 60 * NS_PER_MS : 4000,
	};
	cell->one_way_ns = cell->rtt_p50_ns / 2;
	return (pace->exchanges + 1) * pace->cadence_ns +
	       (answered       ? 0
		: probe->hasty ? HASTY_TIMEOUT_NS
			       : 6 * EXCHANGE_TIMEOUT_NS) +
	       CONTROL_MESSAGES * CONTROL_MESSAGE_NS +
	       seeded_exponential(&world->random, 2 * NS_PER_MS);
}

static int
by_due_time(const void *left, const void *right, UNUSED void *context)
{
	const struct reply *a = left, *b = right;

	return (a->due_ns > b->due_ns) - (a->due_ns < b->due_ns);
}

static bool
obey(void *context, uint32_t host, UNUSED const char *node, const struct matrix_order *order,
     int64_t timeout_ns)
{
	struct world *world = context;
	unsigned int last_order = world->cluster->orders_until_loss;
	struct reply *reply = g_new0(struct reply, 1);
	struct matrix_report *report = &reply->report;
	int64_t takes_ns = 2 * CONTROL_MESSAGE_NS;

	world->now_ns += order->probe_count * LEADER_NS_PER_PAIR;
	if (host == 1 && last_order > 0 && ++world->orders_to_host_1 > last_order) {
		report->error = g_strdup("it does not answer");
		takes_ns = timeout_ns;
	}
	for (size_t i = 0; report->error == NULL && i < order->probe_count; i++) {
		int64_t pair_ns =
			measure_pair(world, host, &order->probes[i], &order->pace,
				     &APPEND(report->outcomes, report->outcome_count)->cell);

		takes_ns = MAX(takes_ns, pair_ns);
	}
	reply->host = host;
	reply->due_ns = world->now_ns + takes_ns;
	g_queue_insert_sorted(&world->replies, reply, by_due_time, NULL);
	return true;
}

static struct matrix *
run_matrix(const struct cluster *cluster, int64_t *elapsed_ns)
{
	struct world world = {cluster, seeded_start("matrix rounds", 1)};
	struct matrix_leader leader = {obey, &world, .run_id = 1};
	json_t *surveys = surveys_of(cluster);
	struct matrix_settings settings = MATRIX_SETTINGS_DEFAULT;
	struct check check = {0};
	struct matrix *matrix;
	struct error err;

	cr_assert_eq(matrix_settings_check(&settings, &err), 0);
	cr_assert_geq(settings.pace.exchanges, 100);
	settings.parallel = cluster->parallel;
	check_read(&check, surveys);
	check_judge(&check);
	cr_assert_eq(matrix_start(&settings, &check, &leader, 0, &matrix, &err), 0, "%s", err.text);
	check_free(&check);
	json_decref(surveys);
	for (struct reply *reply; (reply = g_queue_pop_head(&world.replies)) != NULL;
	     g_free(reply)) {
		world.now_ns = MAX(world.now_ns, reply->due_ns);
		matrix_take_report(matrix, reply->host, &reply->report, world.now_ns);
	}
	cr_assert_not(matrix_is_running(matrix));
	*elapsed_ns = world.now_ns;
	printf("%u hosts of %u rails, %s: %.1f s of simulated time\n", cluster->hosts,
	       cluster->rails, cluster->routed ? "routed" : "not routed", *elapsed_ns / 1e9);
	return matrix;
}

static json_t *
result_of(struct matrix *matrix)
{
	json_t *result = matrix_page(matrix, 0, SIZE_MAX, 0);

	cr_assert_str_eq(text_of(result, "state"), "completed");
	matrix_add_verdict(result);
	matrix_destroy(matrix);
	return result;
}

Test(matrix_rounds, sixty_four_hosts_of_eight_rails_take_under_a_minute)
{
	for (int routed = 0; routed < 2; routed++) {
		int64_t elapsed_ns;
		struct matrix *matrix =
			run_matrix(&(struct cluster){64, 8, routed, 17, 0, NO_HOST}, &elapsed_ns);
		json_t *progress = matrix_progress(matrix, elapsed_ns);

		cr_assert_eq(number_of(progress, "pairs_done"), 512 * 511);
		cr_assert_leq(elapsed_ns, 60 * NS_PER_S);
		json_decref(progress);
		matrix_destroy(matrix);
	}
}

Test(matrix_rounds, a_moments_stall_is_no_dead_pair)
{
	int64_t elapsed_ns;
	json_t *result = result_of(
		run_matrix(&(struct cluster){8, 2, true, NO_HOST, 0.03, NO_HOST}, &elapsed_ns));

	cr_assert(flag_of(result, "passed"));
	json_decref(result);
}

Test(matrix_rounds, rounds_that_overlap_measure_every_pair_sooner)
{
	struct cluster cluster = {12, 1, true, NO_HOST, 0, NO_HOST, .parallel = 2};
	int64_t serial_ns, overlapped_ns;
	json_t *result;

	matrix_destroy(run_matrix(&cluster, &serial_ns));
	cluster.parallel = 8;
	result = result_of(run_matrix(&cluster, &overlapped_ns));
	cr_assert(flag_of(result, "passed"));
	cr_assert_eq(number_of(result, "pairs_done"), 12 * 11);
	cr_assert_lt(overlapped_ns, serial_ns / 2);
	json_decref(result);
}

Test(matrix_rounds, a_long_delay_is_slow_and_not_dead)
{
	int64_t elapsed_ns;
	json_t *result =
		result_of(run_matrix(&(struct cluster){8, 2, true, NO_HOST, 0, 3}, &elapsed_ns));
	const json_t *faults = json_object_get(result, "faults"), *cell;
	size_t i;

	json_array_foreach(json_object_get(result, "cells"), i, cell)
		cr_assert(text_is(cell, "state", "ok") || text_is(cell, "state", "slow"));
	cr_assert_eq(json_array_size(faults), 1);
	cr_assert_str_eq(text_of(json_array_get(faults, 0), "kind"), "slow");
	json_decref(result);
}

Test(matrix_rounds, a_lost_host_fails_the_run_though_no_pair_is_dead)
{
	int64_t elapsed_ns;
	/* The third round is within the hosts, between rails that are not routed. */
	json_t *result = result_of(
		run_matrix(&(struct cluster){2, 2, false, NO_HOST, 0, NO_HOST, 2}, &elapsed_ns));
	const json_t *cell;
	size_t i;

	json_array_foreach(json_object_get(result, "cells"), i, cell)
		cr_assert(text_is(cell, "state", "ok") || text_is(cell, "state", "unrouted"));
	cr_assert_not(flag_of(result, "passed"));
	json_decref(result);
}

Test(matrix_rounds, a_dead_port_among_unrouted_rails_is_one_fault_and_one_mark)
{
	int64_t elapsed_ns;
	json_t *result =
		result_of(run_matrix(&(struct cluster){16, 8, false, 2, 0, NO_HOST}, &elapsed_ns));
	const json_t *faults = json_object_get(result, "faults");
	char shown[8192] = "";
	FILE *out = fmemopen(shown, sizeof(shown), "w");

	cr_assert_eq(json_array_size(faults), 1);
	cr_assert_str_eq(text_of(json_array_get(faults, 0), "summary"), "gpu02 1");
	matrix_print(out, result, false);
	fclose(out);
	cr_assert_not_null(strstr(shown, "gpu00    1 -.X..... ........ | ........\n"), "%s", shown);
	cr_assert_not_null(strstr(shown, "gpu02    3 XX-XXXXX XXXXXXXX | .X......\n"));
	cr_assert_not_null(strstr(
		shown,
		"Not passed: 1890 of 16256 pairs ok against 50.0 us, 30 dead, 14336 unrouted"));
	json_decref(result);
}
