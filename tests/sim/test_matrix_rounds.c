/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "matrix/matrix_grid.h"
#include "matrix/order_log.h"
#include "matrix/saved_matrix.h"
#include "render/matrix_view.h"
#include "render/table.h"
#include "sim_matrix.h"

static struct matrix *
run_matrix(const struct matrix_world *world, int64_t *elapsed_ns)
{
	struct matrix_run run = sim_matrix_run(world, sim_matrix_create(world));

	cr_assert_not(matrix_is_running(run.matrix));
	cr_assert_leq(run.most_unanswered, MATRIX_ORDERS_AT_ONCE);
	*elapsed_ns = run.elapsed_ns;
	printf("%s of %u hosts of %u rails, %s: %.1f s of simulated time\n",
	       matrix_pattern_names[world->pattern], world->hosts, world->rails,
	       world->routed ? "routed" : "not routed", *elapsed_ns / 1e9);
	return run.matrix;
}

static json_t *
result_of(struct matrix *matrix)
{
	json_t *result = sim_matrix_fetch(matrix, 0);

	cr_assert_str_eq(text_of(result, "state"), "completed");
	matrix_add_verdict(result);
	matrix_destroy(matrix);
	return result;
}

static char *
view_of(const json_t *result)
{
	char *shown;
	size_t bytes;
	FILE *out = open_memstream(&shown, &bytes);

	matrix_print(out, result, false);
	fclose(out);
	return shown;
}

Test(matrix_rounds, sixty_four_hosts_of_eight_rails_take_under_a_minute)
{
	for (int routed = 0; routed < 2; routed++) {
		int64_t elapsed_ns;
		struct matrix *matrix = run_matrix(
			&(struct matrix_world){64, 8, routed, FLAW_DEAD, 17}, &elapsed_ns);
		json_t *progress = matrix_progress(matrix, elapsed_ns);

		cr_assert_eq(number_of(progress, "pairs_done"), 512 * 511);
		cr_assert(json_is_false(reply_field(progress, "coverage.sampled")));
		cr_assert_leq(elapsed_ns, 60 * NS_PER_S);
		json_decref(progress);
		matrix_destroy(matrix);
	}
}

Test(matrix_rounds, a_moments_stall_is_no_dead_pair)
{
	int64_t elapsed_ns;
	json_t *result = result_of(
		run_matrix(&(struct matrix_world){8, 2, true, .stall_chance = 0.03}, &elapsed_ns));

	cr_assert(flag_of(result, "passed"));
	json_decref(result);
}

Test(matrix_rounds, rounds_that_overlap_measure_every_pair_sooner)
{
	struct matrix_world world = {12, 1, true, .parallel = 2};
	int64_t serial_ns, overlapped_ns;
	json_t *result;

	matrix_destroy(run_matrix(&world, &serial_ns));
	world.parallel = 8;
	result = result_of(run_matrix(&world, &overlapped_ns));
	cr_assert(flag_of(result, "passed"));
	cr_assert_eq(number_of(result, "pairs_done"), 12 * 11);
	cr_assert_lt(overlapped_ns, serial_ns / 2);
	json_decref(result);
}

Test(matrix_rounds, a_long_delay_is_slow_and_not_dead)
{
	int64_t elapsed_ns;
	json_t *result = result_of(
		run_matrix(&(struct matrix_world){8, 2, true, FLAW_LATE, 3}, &elapsed_ns));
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
	json_t *result = result_of(run_matrix(
		&(struct matrix_world){2, 2, false, .orders_until_loss = 2}, &elapsed_ns));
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
	json_t *result = result_of(
		run_matrix(&(struct matrix_world){16, 8, false, FLAW_DEAD, 2}, &elapsed_ns));
	const json_t *faults = json_object_get(result, "faults");
	g_autofree char *shown = view_of(result);

	cr_assert_eq(json_array_size(faults), 1);
	cr_assert_str_eq(text_of(json_array_get(faults, 0), "summary"), "gpu02 1");
	cr_assert_not_null(strstr(shown, "gpu00    1 -.X..... ........ | ........\n"), "%s", shown);
	cr_assert_not_null(strstr(shown, "gpu02    3 XX-XXXXX XXXXXXXX | .X......\n"));
	cr_assert_not_null(strstr(
		shown,
		"Not passed: 1890 of 16256 pairs ok against 50.0 us, 30 dead, 14336 unrouted"));
	json_decref(result);
}

static void
assert_one_fault(const json_t *result, const char *kind, const char *node)
{
	const json_t *faults = json_object_get(result, "faults"),
		     *fault = json_array_get(faults, 0);
	g_autofree char *said = json_dumps(faults, 0);

	cr_assert(json_array_size(faults) == 1 && text_is(fault, "kind", kind) &&
			  text_is(fault, "node", node) && text_is(fault, "port", "1") &&
			  flag_of(fault, "certain"),
		  "%s", said);
	cr_assert_not(flag_of(result, "passed"));
}

Test(matrix_rounds, a_sample_of_512_hosts_names_and_shows_one_lossy_port)
{
	struct matrix_world world = {512, 8, false, FLAW_LOSSY, 301};
	int64_t elapsed_ns;
	json_auto_t *result = result_of(run_matrix(&world, &elapsed_ns));
	g_autofree char *shown = view_of(result);
	g_auto(GStrv) lines = g_strsplit(shown, "\n", 0);

	assert_one_fault(result, "lossy", "gpu301");
	cr_assert_leq(elapsed_ns, 60 * NS_PER_S);
	cr_assert(json_is_true(reply_field(result, "coverage.sampled")));
	cr_assert_eq(reply_integer(result, "coverage.pairs_possible"), 4096 * 4095);
	cr_assert_eq(reply_integer(result, "coverage.peers_min"), 16);
	cr_assert_eq(json_array_size(json_object_get(result, "ports")), 4096);
	cr_assert_eq(json_array_size(json_object_get(result, "cells")), number_of(result, "pairs"));

	fputs(shown, stdout);
	cr_assert_leq(g_strv_length(lines), 50);
	cr_assert_str_eq(lines[5], "gpu256  ........ ........ ........ ........ ........ .....L.. "
				   "........ ........");
	cr_assert(g_str_has_prefix(lines[13], "gpu301 "));
	cr_assert_not_null(strstr(shown, " out of 16773120 pairs, with 16 to 18 peers a port; 4096 "
					 "of 4096 ports completed an exchange.\n"));
}

/* On rails that are not routed, only a peer on its own rail can show that a port is dead. */
Test(matrix_rounds, the_thinnest_default_sample_of_any_pattern_finds_a_dead_port)
{
	for (enum matrix_pattern pattern = 0; pattern <= PATTERN_PAIRS; pattern++) {
		struct matrix_world world = {512,
					     8,
					     pattern == PATTERN_PAIRS,
					     FLAW_DEAD,
					     301,
					     .pattern = pattern,
					     .servers = pattern == PATTERN_INCAST ? "gpu[00-63]"
										  : NULL,
					     .peers = 4};
		int64_t elapsed_ns;
		json_auto_t *result = result_of(run_matrix(&world, &elapsed_ns));

		assert_one_fault(result, "dead", "gpu301");
		cr_assert_geq(reply_integer(result, "coverage.peers_min"), 4);
		cr_assert_eq(reply_integer(result, "coverage.ports_answered"), 4095);
	}
}

Test(matrix_rounds, a_sample_spends_no_peers_on_silent_hosts_but_lists_them_all)
{
	struct matrix_world world = {
		12000, 1, true, .silent_hosts = 10900, .absent_hosts = 3000, .peers = 2};
	int64_t elapsed_ns;
	json_auto_t *result = result_of(run_matrix(&world, &elapsed_ns));
	g_autofree char *shown = view_of(result);

	cr_assert_eq(reply_integer(result, "coverage.ports_answered"), 1100);
	cr_assert_not_null(strstr(shown, "Not passed: 2200 of 2200 pairs ok"), "%s", shown);
	cr_assert_not_null(strstr(shown, "A mark for every 6 hosts"));
	cr_assert_not_null(strstr(shown, "(3000): new[0000-2999]\n10880 more findings"));
	cr_assert_eq(json_array_size(json_object_get(result, "ports")), 12000);
}

Test(matrix_rounds, members_that_never_joined_fail_nothing_and_may_leave_an_odd_host)
{
	struct matrix_world world = {5, 1, .absent_hosts = 4001, .pattern = PATTERN_PAIRS};
	int64_t elapsed_ns;
	json_auto_t *result = result_of(run_matrix(&world, &elapsed_ns));

	cr_assert(flag_of(result, "passed"));
	cr_assert_eq(json_array_size(json_object_get(result, "findings")), 1);
	cr_assert_str_eq(
		reply_text(result, "coverage.summary"),
		"all 4 pairs, with 0 to 1 peers a port; 4 of 5 ports completed an exchange; "
		"4001 of 4006 members took no part");
}

Test(matrix_rounds, large_probes_that_are_lost_once_fail_no_pair)
{
	int64_t elapsed_ns;
	json_auto_t *result = result_of(
		run_matrix(&(struct matrix_world){8, 2, true, .stray_chance = 0.1}, &elapsed_ns));

	cr_assert(flag_of(result, "passed"));
}

Test(matrix_rounds, every_pair_of_a_port_that_swallows_large_packets_fails_though_hosts_are_busy)
{
	struct matrix_world world = {8, 2, true, FLAW_MTU, 3, .untried_chance = 0.3};
	int64_t elapsed_ns;
	json_auto_t *result = result_of(run_matrix(&world, &elapsed_ns));
	g_autofree char *shown = view_of(result);

	assert_one_fault(result, "mtu", "gpu03");
	cr_assert_not_null(strstr(shown, "gpu03    4 MMMMMMMM | .M\n"), "%s", shown);
	cr_assert_not_null(
		strstr(shown, "Not passed: 210 of 240 pairs ok against 50.0 us, 30 mtu"));
}

/* What a host was told, of which the first was lost and is sent again after the second. */
struct told {
	struct matrix_order orders[2];
	size_t count;
};

static bool
note_order(void *context, uint32_t host, UNUSED const char *node, const struct matrix_order *order,
	   UNUSED int64_t timeout_ns)
{
	struct told *told = context;

	if (host == 1 && told->count < ARRAY_SIZE(told->orders))
		told->orders[told->count++] = *order;
	return true;
}

Test(matrix_rounds, an_order_that_comes_after_its_cancel_is_not_obeyed)
{
	struct matrix *matrix = sim_matrix_create(&(struct matrix_world){2, 1});
	struct order_log in_turn = {0}, crossed = {0};
	struct told told = {0};

	matrix_start(matrix, &(struct matrix_leader){note_order, &told}, 0);
	matrix_cancel(matrix, 1);
	matrix_destroy(matrix);
	cr_assert(told.count == 2 && told.orders[0].probe_count == 1 &&
		  told.orders[1].probe_count == 0);

	cr_assert(order_log_admit(&in_turn, &told.orders[0]));
	cr_assert(order_log_admit(&in_turn, &told.orders[1]));
	cr_assert(order_log_admit(&crossed, &told.orders[1]));
	cr_assert(order_log_admit(&crossed, &(struct matrix_order){told.orders[0].run_id + 1, 1}));
	cr_assert_not(order_log_admit(&crossed, &told.orders[0]));
}
