/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Beyond the assumptions: what is noticed, and how wrong an interval can be where nothing is. Each
 * test is a row of the table in docs/method.md.
 */
#include <criterion/criterion.h>

#include "edge_trial.h"
#include "fit_defaults.h"

#define PATH_NS 2000

static struct seeded dice;
static struct sim_world world;
static struct fit_settings settings;
static struct trial trial;

static void
start(void)
{
	dice = seeded_start("broken assumptions", 1);
	world = sim_world_quiet(&dice);
	world.cadence_ns = 4 * NS_PER_MS;
	settings = fit_settings_default();
}

TestSuite(broken_assumptions, .init = start);

static void
run_windows(int count)
{
	trial_run(&trial, &world, &settings, count * settings.window_ns - 100 * NS_PER_MS, &dice);
}

static unsigned
alarms(void)
{
	return trial.statuses[FIT_CLOCK_STEP] + trial.statuses[FIT_CONTRADICTION];
}

static void
wander_at(double ppb_per_s)
{
	world.hosts[FORWARD].clock.wander_ppb_per_s = ppb_per_s;
	world.hosts[FORWARD].clock.sweep_s = 30;
	world.hosts[FORWARD].clock.phase_s = 0;
}

Test(broken_assumptions, wander_of_a_hundred_times_the_limit_is_noticed)
{
	wander_at(10000);
	run_windows(3);
	cr_expect_eq(alarms(), 3);
}

Test(broken_assumptions, wander_of_ten_times_the_limit_is_not_and_spoils_drifts_and_holdover)
{
	wander_at(1000);
	trial.carry_ns = 10 * NS_PER_S;
	run_windows(3);
	cr_expect_eq(alarms(), 0);
	cr_expect_eq(trial.windows.wrong + trial.live.worst_miss_ns, 0);
	cr_expect_gt(trial.live.wrong, 0);
	cr_expect_gt(trial.carried.worst_miss_ns, 10 * NS_PER_US);
}

Test(broken_assumptions, bad_stamps_that_break_a_pool_now_and_then_do_no_harm)
{
	world.hosts[BACKWARD].bad_stamp_chance = 0.02;
	run_windows(8);
	cr_expect_eq(trial.windows.wrong + trial.live.wrong, 0);
	cr_expect_geq(trial.windows.given, 7);
}

Test(broken_assumptions, bad_stamps_in_every_pool_miss_by_less_than_the_way_back)
{
	world.hosts[BACKWARD].bad_stamp_chance = 0.3;
	run_windows(4);
	cr_expect_gt(trial.windows.wrong, 0);
	cr_expect_leq(MAX(trial.windows.worst_miss_ns, trial.live.worst_miss_ns), PATH_NS);
}

Test(broken_assumptions, a_steady_bias_is_not_noticed_while_round_trips_are_positive)
{
	world.hosts[BACKWARD].rx_bias_ns = -(PATH_NS + 1000);
	run_windows(2);
	cr_expect_eq(alarms(), 0);
	cr_expect_eq(trial.windows.wrong, 2);
	cr_expect_leq(trial.windows.worst_miss_ns, 1020);
}

Test(broken_assumptions, a_bias_longer_than_the_round_trip_gives_no_figure)
{
	world.hosts[BACKWARD].rx_bias_ns = -(2 * PATH_NS + 1000);
	run_windows(2);
	cr_expect_eq(trial.windows.given + trial.live.given, 0);
}

static void
step_by(int64_t step_ns)
{
	world.hosts[BACKWARD].clock.step_at_ns = 5900 * NS_PER_MS;
	world.hosts[BACKWARD].clock.step_ns = step_ns;
}

Test(broken_assumptions, a_step_just_over_the_round_trip_is_noticed)
{
	step_by(2 * PATH_NS + 400);
	run_windows(4);
	cr_expect_eq(trial.statuses[FIT_CLOCK_STEP], 1);
	cr_expect_eq(trial.windows.given, 3);
	cr_expect_eq(trial.windows.wrong + trial.live.wrong, 0);
}

Test(broken_assumptions, a_shorter_step_is_not_and_intervals_miss_by_less_than_it_for_a_while)
{
	step_by(2 * PATH_NS - 1000);
	run_windows(4);
	cr_expect_eq(alarms(), 0);
	cr_expect_gt(trial.windows.wrong + trial.live.wrong, 0);
	cr_expect_leq(trial.live.wrong, 5 * 4); /* five seconds of them */
	cr_expect_lt(MAX(trial.windows.worst_miss_ns, trial.live.worst_miss_ns),
		     2 * PATH_NS - 1000);
}

Test(broken_assumptions, a_declared_delay_over_half_the_round_trip_is_a_contradiction)
{
	settings.min_delay_ns = PATH_NS + 200;
	run_windows(2);
	cr_expect_eq(trial.statuses[FIT_CONTRADICTION], 2);
	cr_expect_eq(trial.live.given, 0);
}

Test(broken_assumptions, one_that_only_the_shorter_direction_breaks_is_not_noticed)
{
	settings.min_delay_ns = 1500;
	world.links[FORWARD].delay_ns = 1200;
	run_windows(2);
	cr_expect_eq(alarms(), 0);
	cr_expect_eq(trial.windows.wrong, 2);
	cr_expect_leq(trial.windows.worst_miss_ns, 300);
}
