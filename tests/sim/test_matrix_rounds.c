/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The real matrix, with a model in place of the daemons: a round lasts as long as its slowest pair.
 */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "base/phrase.h"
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
	uint32_t dead_host;  /* its port 1 is dead */
	double stall_chance; /* of a host sleeping through a pair's exchanges */
	uint32_t slow_host;  /* its port 1 answers after a first attempt has ended */
};

static json_t *
check_of(const struct cluster *cluster)
{
	json_t *hosts = json_array();

	for (uint32_t host = 0; host < cluster->hosts; host++) {
		json_t *ports = json_array();

		for (uint32_t rail = 0; rail < cluster->rails; rail++)
			json_array_append_new(ports, OBJECT({"port", phrase("%u", rail)},
							    {"rail", phrase("%u", rail)},
							    {"state", phrase("up")}));
		json_array_append_new(hosts,
				      OBJECT({"node", phrase("gpu%02u", host)}, {"ports", ports}));
	}
	return OBJECT({"hosts", hosts});
}

static int64_t
measure_pair(const struct cluster *cluster, struct seeded *random, struct matrix *matrix,
	     const struct matrix_settings *settings, const struct matrix_task *task)
{
	bool stalled = seeded_chance(random, cluster->stall_chance);
	bool slow_port = (task->host == cluster->slow_host && task->port[0] == '1') ||
			 (task->peer_host == cluster->slow_host && task->peer_port[0] == '1');
	bool answered = (cluster->routed || strcmp(task->port, task->peer_port) == 0) &&
			!(task->host == cluster->dead_host && task->port[0] == '1') &&
			!(task->peer_host == cluster->dead_host && task->peer_port[0] == '1') &&
			!stalled && !(slow_port && task->hasty);
	struct matrix_cell cell = {
		.figures = {[CELL_SENT] = settings->exchanges,
			    [CELL_COMPLETED] = answered * settings->exchanges,
			    [CELL_STAMPS] = answered ? STAMP_NIC : STAMP_NONE,
			    [CELL_UNCONFIRMED] =
				    (stalled || task->hasty) * !answered * settings->exchanges,
			    [CELL_RTT_P50_NS] = slow_port ? 60 * NS_PER_MS : 4000}};

	cell.figures[CELL_ONE_WAY_NS] = cell.figures[CELL_RTT_P50_NS] / 2;
	matrix_fill(matrix, task->cell, &cell);
	return (settings->exchanges + 1) * settings->cadence_ns +
	       (answered      ? 0
		: task->hasty ? HASTY_TIMEOUT_NS
			      : 6 * EXCHANGE_TIMEOUT_NS) +
	       CONTROL_MESSAGES * CONTROL_MESSAGE_NS + seeded_exponential(random, 2 * NS_PER_MS);
}

static struct matrix *
run_matrix(const struct cluster *cluster, int64_t *elapsed_ns)
{
	struct seeded random = seeded_start("matrix rounds", 1);
	json_t *check = check_of(cluster);
	struct matrix_settings settings;
	const struct matrix_task *tasks;
	struct matrix *matrix;
	struct error err;
	size_t count;

	cr_assert_eq(matrix_settings_read(NULL, &settings, &err), 0);
	cr_assert_geq(settings.exchanges, 100);
	cr_assert_eq(matrix_create(&settings, check, &matrix, &err), 0, "%s", err.text);
	json_decref(check);
	for (*elapsed_ns = 0; (count = matrix_next_round(matrix, false, &tasks)) > 0;) {
		int64_t slowest_ns = 0;

		for (size_t i = 0; i < count; i++) {
			int64_t pair_ns =
				measure_pair(cluster, &random, matrix, &settings, &tasks[i]);

			slowest_ns = MAX(slowest_ns, pair_ns);
		}
		*elapsed_ns += slowest_ns + count * LEADER_NS_PER_PAIR;
	}
	printf("%u hosts of %u rails, %s: %.1f s of simulated time\n", cluster->hosts,
	       cluster->rails, cluster->routed ? "routed" : "not routed", *elapsed_ns / 1e9);
	return matrix;
}

static json_t *
result_of(struct matrix *matrix)
{
	json_t *cells = json_array();
	json_t *result = OBJECT({"state", phrase("completed")}, {"cells", cells});

	matrix_describe_progress(matrix, false, result);
	matrix_describe_ports(matrix, result);
	matrix_list_cells(matrix, 0, SIZE_MAX, cells);
	matrix_add_verdict(result);
	matrix_destroy(matrix);
	return result;
}

Test(matrix_rounds, sixty_four_hosts_of_eight_rails_take_under_a_minute)
{
	for (int routed = 0; routed < 2; routed++) {
		json_t *progress = json_object();
		int64_t elapsed_ns;
		struct matrix *matrix =
			run_matrix(&(struct cluster){64, 8, routed, 17, 0, NO_HOST}, &elapsed_ns);

		matrix_describe_progress(matrix, false, progress);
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
	struct matrix *matrix =
		run_matrix(&(struct cluster){2, 2, false, NO_HOST, 0, NO_HOST}, &elapsed_ns);
	json_t *result;

	matrix_lose_host(matrix, 1, "it does not answer");
	result = result_of(matrix);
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
