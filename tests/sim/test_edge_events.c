/* SPDX-License-Identifier: BSD-3-Clause */
/* What an edge reports when its clocks, its link or its settings are out of the ordinary. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "edge_trial.h"
#include "fit_defaults.h"

static struct seeded dice;
static struct sim_world world;
static struct fit_settings settings;
static struct trial trial;

static void
start(void)
{
	dice = seeded_start("edge events", 1);
	world = sim_world_quiet(&dice);
	settings = fit_settings_default();
}

TestSuite(edge_events, .init = start);

static void
run_for(int64_t duration_ms)
{
	trial_run(&trial, &world, &settings, duration_ms * NS_PER_MS, &dice);
	cr_expect_eq(trial.windows.wrong + trial.nic.wrong, 0);
	cr_expect_eq(trial.live.wrong + trial.carried.wrong, 0);
}

static void
expect_near(int64_t value, int64_t wanted, int64_t within)
{
	cr_expect_leq(llabs(value - wanted), within, "%lld is not near %lld", (long long)value,
		      (long long)wanted);
}

static void
fit_nics(void)
{
	for (int i = 0; i < DIRECTIONS; i++) {
		world.hosts[i].has_nic = true;
		world.hosts[i].nic_clock = sim_clock_random(&dice, 0);
	}
}

Test(edge_events, live_offset_comes_soon_and_stays_tight)
{
	world.links[FORWARD].delay_ns = world.links[BACKWARD].delay_ns = 300;
	run_for(12000);
	trial_print(&trial, "300 ns path");
	cr_expect_leq(trial.first_live_ns, 500 * NS_PER_MS);
	cr_expect_leq(score_median_half_width_ns(&trial.carried), 750);
}

Test(edge_events, last_partial_window_is_as_good_as_the_others)
{
	run_for(4030);
	cr_expect_eq(trial.windows.given, 2);
	expect_near(trial.last.end_ns - trial.last.start_ns, 30 * NS_PER_MS, 2 * NS_PER_MS);
	cr_expect_leq(score_rms_ns(&trial.windows), 5);
}

Test(edge_events, a_run_too_short_gives_no_figure)
{
	run_for(60);
	cr_expect_str_eq(trial.last.status, "too_few_samples");
	cr_expect_not(trial.last.has_offset);
}

Test(edge_events, microsecond_cadence_and_short_windows)
{
	world.cadence_ns = NS_PER_US;
	world.links[FORWARD].queue_mean_ns = world.links[BACKWARD].queue_mean_ns = 500;
	settings.window_ns = 100 * NS_PER_MS;
	run_for(220);
	cr_expect_eq(trial.windows.given, 3);
	cr_expect_leq(score_rms_ns(&trial.windows), 3);
	expect_near((int64_t)trial.last_whole.sent, 100000, 100);
}

Test(edge_events, windows_of_minutes)
{
	world.cadence_ns = 8 * NS_PER_MS;
	world.hosts[FORWARD].clock = sim_clock_random(&dice, 20);
	settings.window_ns = 120 * NS_PER_S;
	run_for(241000);
	cr_expect_eq(trial.windows.given, 3);
	cr_expect_leq(score_rms_ns(&trial.windows), 30);
	cr_expect_leq(score_median_half_width_ns(&trial.windows), 2500);
}

Test(edge_events, cadence_of_seconds)
{
	world.cadence_ns = 3 * NS_PER_S;
	settings.window_ns = 30 * NS_PER_S;
	run_for(299000);
	cr_expect_geq(trial.windows.given, 9);
	cr_expect_leq(score_rms_ns(&trial.windows), 20);
}

Test(edge_events, a_step_in_the_first_slices_is_not_taken_for_drift)
{
	world.hosts[BACKWARD].clock.step_at_ns = 130 * NS_PER_MS;
	world.hosts[BACKWARD].clock.step_ns = 250 * NS_PER_MS;
	run_for(7900);
	cr_expect_eq(trial.windows.given, 1);
}

Test(edge_events, a_declared_delay_tightens_the_interval)
{
	settings.min_delay_ns = 1900;
	run_for(7900);
	expect_near((int64_t)score_median_half_width_ns(&trial.windows), 115, 20);
}

Test(edge_events, late_transmit_stamps_widen_the_interval_by_their_slack)
{
	world.hosts[FORWARD].late_tx_ns = 5000;
	run_for(7900);
	cr_expect_eq(trial.windows.given, 2);
	expect_near((int64_t)score_median_half_width_ns(&trial.windows), 2100, 150);
}

/* A stamp that may be late is also about an earlier instant, when the offset was another. */
Test(edge_events, slack_allows_for_the_drift_during_it)
{
	world.cadence_ns = 100 * NS_PER_US;
	world.hosts[FORWARD].late_tx_ns = 50 * NS_PER_US;
	world.links[FORWARD] = world.links[BACKWARD] = (struct sim_link){.delay_ns = 30};
	for (int sign = -1; sign <= 1; sign += 2) {
		world.hosts[BACKWARD].clock.rate_ppb = sign * 8e6;
		run_for(1900);
	}
	cr_expect_eq(trial.windows.given, 2);
}

Test(edge_events, an_outage_gives_no_samples_and_is_recovered_from)
{
	world.links[BACKWARD].change_at_ns = 3900 * NS_PER_MS;
	world.links[BACKWARD].change_for_ns = 5000 * NS_PER_MS;
	world.links[BACKWARD].change_cuts = true;
	run_for(15900);
	cr_expect_eq(trial.statuses[FIT_NO_SAMPLES], 1);
	cr_expect_eq(trial.windows.given, 3);
	cr_expect_leq(score_rms_ns(&trial.windows), 3);
}

Test(edge_events, delays_and_loss_are_told_apart_by_direction)
{
	const struct edge_record *record = &trial.last_whole;

	world.links[FORWARD].loss_chance = 0.05;
	world.links[FORWARD].queue_chance = 0;
	run_for(9500);
	expect_near((int64_t)record->sent, 5000, 2);
	expect_near((int64_t)record->completed, 4287, 100); /* 0.95^3 */
	expect_near((int64_t)record->pure, 2278, 150);      /* and 0.9^6 */
	expect_near((int64_t)record->lost[FORWARD], 750, 100);
	cr_expect_eq(record->lost[BACKWARD], 0);
	expect_near(record->rtt.min_ns, 3970, 20);
	expect_near(record->rtt.p50_ns, 4000, 70);
	expect_near(record->one_way[FORWARD].p99_ns, 2010, 40);
	expect_near(record->one_way[BACKWARD].p50_ns, 2000, 40);
	expect_near(record->one_way[BACKWARD].p99_ns, 20500, 2500);
	cr_expect_eq(record->tx_source[FORWARD], STAMP_KERNEL);
}

Test(edge_events, a_standing_queue_is_blamed_on_its_direction_within_two_seconds)
{
	world.links[BACKWARD].change_at_ns = 3000 * NS_PER_MS;
	world.links[BACKWARD].change_ns = 500 * NS_PER_US;
	run_for(5200);
	expect_near(trial.recent.one_way[FORWARD].p50_ns, 2000, 100);
	expect_near(trial.recent.one_way[BACKWARD].p50_ns, 502000, 10000);
	expect_near(trial.recent.end_ns - trial.recent.start_ns, 3 * NS_PER_S / 2, NS_PER_S / 2);
	cr_expect_leq(score_rms_ns(&trial.live), 20);
}

Test(edge_events, a_floor_that_rises_for_most_of_a_window_does_not_take_the_estimate_along)
{
	world.links[FORWARD].change_at_ns = 700 * NS_PER_MS;
	world.links[FORWARD].change_for_ns = 2700 * NS_PER_MS;
	world.links[FORWARD].change_ns = 1200;
	run_for(3990);
	cr_expect_leq(score_rms_ns(&trial.windows), 50); /* following the majority gives 600 */
}

Test(edge_events, the_live_offset_keeps_its_course_for_three_seconds_after_a_floor_rises)
{
	world.links[FORWARD].change_at_ns = 6000 * NS_PER_MS;
	world.links[FORWARD].change_ns = 1200;
	run_for(9000);
	cr_expect_leq(score_rms_ns(&trial.live), 30); /* following at once gives 300 */
}

Test(edge_events, each_path_has_its_own_round_trip)
{
	world.paths = 4;
	world.links[FORWARD].path_extra_ns[2] = 6000;
	run_for(4500);
	cr_assert_eq(trial.last_whole.path_count, 4);
	for (unsigned i = 0; i < 4; i++) {
		expect_near((int64_t)trial.last_whole.paths[i].completed, 1250, 2);
		expect_near(trial.last_whole.paths[i].rtt.min_ns, i == 2 ? 9975 : 3975, 25);
	}
}

Test(edge_events, nic_figure_is_free_of_the_tie_to_the_host)
{
	fit_nics();
	world.hosts[FORWARD].cross_stamp_error_ns = 400;
	run_for(11900);
	trial_print(&trial, "NIC clocks");
	cr_expect_eq(trial.nic.given, 3);
	cr_expect_leq(score_rms_ns(&trial.nic), 3);
	expect_near((int64_t)score_median_half_width_ns(&trial.nic), 2000, 50);
	expect_near((int64_t)score_median_half_width_ns(&trial.windows), 2400, 50);
	cr_expect_eq(trial.last.rx_source[BACKWARD], STAMP_NIC);
}

Test(edge_events, one_nic_alone_gives_no_nic_figure)
{
	world.hosts[FORWARD].has_nic = true;
	run_for(3900);
	cr_expect_eq(trial.windows.given, 1);
	cr_expect_eq(trial.nic.given, 0);
}

Test(edge_events, a_new_nic_epoch_restarts_the_nic_fit_alone)
{
	fit_nics();
	world.hosts[BACKWARD].nic_clock.step_at_ns = 6200 * NS_PER_MS;
	world.hosts[BACKWARD].nic_clock.step_ns = 700; /* too small to show in the stamps */
	world.hosts[BACKWARD].nic_step_seen = true;
	run_for(11900);
	cr_expect_eq(trial.windows.given, 3);
	cr_expect_eq(trial.nic.given, 3);
	cr_expect_leq(score_rms_ns(&trial.nic), 3);
}

Test(edge_events, no_nic_figure_is_for_an_instant_after_the_last_packet)
{
	fit_nics();
	world.links[FORWARD].change_at_ns = 5000 * NS_PER_MS;
	world.links[FORWARD].change_cuts = true;
	world.hosts[BACKWARD].nic_clock.step_at_ns = 5100 * NS_PER_MS;
	world.hosts[BACKWARD].nic_clock.step_ns = 50 * NS_PER_US;
	world.hosts[BACKWARD].nic_step_seen = true;
	run_for(7900);
	cr_expect_eq(trial.nic.given, 2);
}

Test(edge_events, a_steered_nic_clock_has_its_own_limit)
{
	fit_nics();
	world.links[FORWARD].delay_ns = world.links[BACKWARD].delay_ns = 50;
	world.hosts[BACKWARD].nic_clock = sim_clock_random(&dice, 1000);
	run_for(19900);
	cr_expect_eq(trial.nic.given, 5);
}
