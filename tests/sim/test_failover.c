/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "node/message.h"
#include "scratch.h"
#include "sim_cluster.h"

static struct seeded dice;
static struct sim_cluster *cluster;

static void
start_cluster(unsigned int count)
{
	dice = seeded_start(criterion_current_test->name, 1);
	cluster = sim_cluster_create(sim_cluster_plain(count), &dice);
	for (unsigned int i = 0; i < count; i++)
		sim_node_start(&cluster->nodes[i]);
	sim_cluster_await(cluster, 0, "n0", 5);
	sim_cluster_run(cluster, 3);
}

static void
end_cluster(void)
{
	sim_cluster_destroy(cluster);
	scratch_remove();
}

TestSuite(failover, .init = scratch_create, .fini = end_cluster);

static const struct node_time *
time_of(unsigned int index)
{
	return node_time(cluster->nodes[index].node);
}

static void
split(unsigned int first, unsigned int last, int side)
{
	for (unsigned int i = first; i <= last; i++)
		cluster->nodes[i].side = side;
}

Test(failover, the_next_takes_over_without_a_step_and_the_first_returns_as_a_follower)
{
	start_cluster(16);

	uint64_t first_id = time_of(5)->timescale.id;

	sim_node_kill(&cluster->nodes[0]);
	sim_cluster_await(cluster, 0, "n1", 10);
	cr_assert_eq(time_of(5)->timescale.parent_id, first_id);
	cr_assert_gt(time_of(5)->timescale.join_doubt_ns, 0);

	uint64_t second_id = time_of(5)->timescale.id;

	sim_node_start(&cluster->nodes[0]);
	sim_cluster_await(cluster, 0, "n1", 5);
	sim_cluster_run(cluster, 8);
	cr_assert(sim_cluster_agrees(cluster, 0, "n1") && time_of(0)->timescale.id == second_id);
	cr_assert_eq(cluster->audit.steps, 0);
}

Test(failover, the_first_several_candidates_may_die_together)
{
	start_cluster(32);
	for (int i = 0; i < 5; i++)
		sim_node_kill(&cluster->nodes[i]);
	sim_cluster_await(cluster, 0, "n5", 10);
	cr_assert_eq(cluster->audit.steps, 0);
}

Test(failover, a_restart_keeps_the_timescale_even_of_the_whole_fleet)
{
	start_cluster(8);

	uint64_t id = time_of(0)->timescale.id;

	for (unsigned int restarted = 1; restarted <= cluster->count;
	     restarted += cluster->count - 1) {
		for (unsigned int i = 0; i < restarted; i++)
			sim_node_kill(&cluster->nodes[i]);
		sim_cluster_run(cluster, 1);
		for (unsigned int i = 0; i < restarted; i++)
			sim_node_start(&cluster->nodes[i]);
		sim_cluster_run(cluster, 6);
		cr_assert(sim_cluster_agrees(cluster, 0, "n0") && time_of(7)->timescale.id == id);
	}
}

Test(failover, a_rebooted_reference_of_two_takes_the_time_back_from_the_other)
{
	start_cluster(2);

	uint64_t id = time_of(1)->timescale.id;

	sim_node_kill(&cluster->nodes[0]);
	sim_cluster_run(cluster, 5);
	cr_assert_eq(time_of(1)->state, TIME_HOLDOVER);
	sim_node_reboot(&cluster->nodes[0]);
	sim_node_start(&cluster->nodes[0]);
	sim_cluster_await(cluster, 0, "n0", 5);
	cr_assert_eq(time_of(1)->timescale.parent_id, id);
	cr_assert_eq(cluster->audit.steps, 0);
}

Test(failover, a_solve_is_never_credited_to_a_later_boot)
{
	start_cluster(4);
	cluster->nodes[0].solve_takes_ns = 700 * NS_PER_MS;
	cluster->status_chance = 1;
	sim_cluster_run(cluster, 0.4);

	/* A clock so like the old one that nothing but the boot id tells them apart. */
	struct sim_clock clock = cluster->nodes[2].boot->host.clock;

	clock.origin_ns += NS_PER_MS;
	sim_node_kill(&cluster->nodes[2]);
	sim_node_reboot(&cluster->nodes[2]);
	cluster->nodes[2].boot->host.clock = clock;
	sim_node_start(&cluster->nodes[2]);
	sim_cluster_await(cluster, 0, "n0", 5);
	cr_assert_gt(cluster->audit.live_clocks, 0);
}

Test(failover, a_minority_holds_over_then_has_no_time_then_rejoins)
{
	start_cluster(16);

	uint64_t old_id = time_of(0)->timescale.id;

	split(0, 2, 1);
	sim_cluster_await(cluster, 0, "n3", 10);
	sim_cluster_run(cluster, 2);
	for (unsigned int i = 0; i <= 2; i++)
		cr_assert(time_of(i)->state == TIME_HOLDOVER && time_of(i)->timescale.id == old_id);
	cr_assert_neq(time_of(3)->timescale.id, old_id);

	int64_t width_ns = cluster->nodes[1].latest_ns - cluster->nodes[1].earliest_ns;

	sim_cluster_run(cluster, 2);
	cr_assert_gt(cluster->nodes[1].latest_ns - cluster->nodes[1].earliest_ns, width_ns);
	sim_cluster_run(cluster, 10);
	for (unsigned int i = 0; i <= 2; i++)
		cr_assert_eq(time_of(i)->state, TIME_NONE);
	split(0, 2, 0);
	sim_cluster_await(cluster, 0, "n3", 8);
}

/* Short links, and oscillators that part as fast as is allowed: no bound has anything to spare. */
Test(failover, holdover_and_the_join_hold_at_the_wander_limit)
{
	struct sim_cluster_settings settings = sim_cluster_plain(3);

	dice = seeded_start("limit", 1);
	settings.holdover_ns = 30 * NS_PER_S;
	cluster = sim_cluster_create(settings, &dice);
	for (unsigned int i = 0; i < cluster->count; i++) {
		cluster->nodes[i].boot->host.clock = (struct sim_clock){
			.rate_ppb = 4e6 * (2 - i),
			.wander_ppb_per_s = (i == 0 ? 1 : -1) * settings.fit.max_wander_ppb_per_s,
			.sweep_s = 1000};
		for (unsigned int to = 0; to < cluster->count; to++)
			cluster->links[i][to] = (struct sim_link){.delay_ns = 2};
		sim_node_start(&cluster->nodes[i]);
	}
	sim_cluster_run(cluster, 6);
	split(0, 0, 1);
	split(2, 2, 2);
	sim_cluster_run(cluster, 28);
	cr_assert_eq(time_of(2)->state, TIME_HOLDOVER);
	split(2, 2, 0);
	sim_cluster_await(cluster, 0, "n1", 10);
	sim_cluster_run(cluster, 2);
	cr_assert_eq(cluster->audit.joins, 1);
	/* They have parted by 100 ppb/s times the time squared. */
	cr_assert_lt(time_of(2)->timescale.join_doubt_ns, 120 * NS_PER_US);
}

Test(failover, of_two_equal_halves_only_that_of_the_first_candidate_keeps_time)
{
	start_cluster(4);
	split(2, 3, 1);
	sim_cluster_run(cluster, 20);
	cr_assert(sim_cluster_agrees(cluster, 0, "n0"));
	cr_assert(time_of(2)->state == TIME_NONE && time_of(3)->state == TIME_NONE);
}

Test(failover, nodes_that_start_slowly_in_reverse_order_end_on_one_timescale)
{
	dice = seeded_start("reverse", 1);
	cluster = sim_cluster_create(sim_cluster_plain(12), &dice);
	for (int i = 11; i >= 0; i--) {
		sim_node_start(&cluster->nodes[i]);
		sim_cluster_run(cluster, 2);
	}
	sim_cluster_await(cluster, 0, NULL, 5);
	cr_assert_eq(time_of(0)->timescale.term, 1);
}

static void
step_clock_of(unsigned int index, int64_t step_ns)
{
	cluster->nodes[index].boot->host.clock.step_at_ns = cluster->true_ns + 1;
	cluster->nodes[index].boot->host.clock.step_ns = step_ns;
	cluster->unchecked_from_ns = cluster->true_ns;
	cluster->unchecked_until_ns = cluster->true_ns + 800 * NS_PER_MS;
	sim_cluster_run(cluster, 2);
	sim_cluster_await(cluster, 0, "n0", 3);
}

Test(failover, no_node_holds_over_across_a_step_of_its_own_clock_or_the_references)
{
	start_cluster(12);
	step_clock_of(5, 250 * NS_PER_MS);
	sim_cluster_run(cluster, 3);
	step_clock_of(0, 40 * NS_PER_US);
}

Test(failover, a_step_is_noticed_without_any_loop_to_show_it)
{
	start_cluster(2);
	step_clock_of(1, -40 * NS_PER_US);
}

Test(failover, a_reference_whose_probes_fail_hands_over_to_one_whose_probes_work)
{
	start_cluster(9);
	cluster->nodes[0].unplugged = cluster->nodes[1].unplugged = true;
	sim_cluster_run(cluster, 7);
	for (unsigned int i = 2; i < cluster->count; i++)
		cr_assert(time_of(i)->state == TIME_IN_SYNC &&
			  strcmp(time_of(i)->timescale.reference, "n2") == 0);
	sim_cluster_run(cluster, 15);
	cr_assert(time_of(0)->state == TIME_NONE && time_of(2)->timescale.term == 2);
	cluster->nodes[0].unplugged = cluster->nodes[1].unplugged = false;
	sim_cluster_await(cluster, 0, "n2", 5);
	cr_assert_eq(cluster->audit.steps, 0);
}

Test(failover, a_restart_of_all_after_a_failover_waits_for_the_last_reference)
{
	start_cluster(5);
	sim_node_kill(&cluster->nodes[0]);
	sim_cluster_await(cluster, 0, "n1", 10);

	uint64_t id = time_of(1)->timescale.id;

	for (unsigned int i = 1; i < cluster->count; i++)
		sim_node_kill(&cluster->nodes[i]);
	for (unsigned int i = 0; i < cluster->count; i++)
		if (i != 1)
			sim_node_start(&cluster->nodes[i]);
	sim_cluster_run(cluster, 1.5);
	sim_node_start(&cluster->nodes[1]);
	sim_cluster_await(cluster, 0, "n0", 5);
	cr_assert_eq(time_of(3)->timescale.parent_id, id);
}

Test(failover, neither_a_lost_nor_a_foreign_state_file_changes_the_timescale)
{
	start_cluster(5);

	uint64_t id = time_of(0)->timescale.id;

	sim_node_kill(&cluster->nodes[0]);
	cluster->nodes[0].stored = (struct timescale){0};
	sim_node_start(&cluster->nodes[0]);
	sim_cluster_run(cluster, 2);
	sim_node_kill(&cluster->nodes[4]);
	cluster->nodes[4].stored = (struct timescale){7, 9, "n4", cluster->nodes[4].boot->id};
	sim_node_start(&cluster->nodes[4]);
	sim_cluster_run(cluster, 3);
	cr_assert(sim_cluster_agrees(cluster, 0, "n0") && time_of(4)->timescale.id == id);
}

Test(failover, a_first_candidate_that_reaches_only_the_second_holds_nobody_up)
{
	start_cluster(7);
	cluster->nodes[0].cut_from = ~UINT64_C(3);
	sim_node_kill(&cluster->nodes[5]);
	sim_node_kill(&cluster->nodes[6]);
	sim_cluster_run(cluster, 12);
	for (unsigned int i = 1; i <= 4; i++)
		cr_assert_eq(time_of(i)->state, TIME_IN_SYNC);
}

Test(failover, a_reference_that_leaves_costs_no_time_even_without_a_holdover)
{
	struct sim_cluster_settings settings = sim_cluster_plain(3);

	dice = seeded_start("no holdover", 1);
	settings.holdover_ns = 0;
	cluster = sim_cluster_create(settings, &dice);
	for (unsigned int i = 0; i < cluster->count; i++)
		sim_node_start(&cluster->nodes[i]);
	sim_cluster_run(cluster, 3);
	sim_node_leave(&cluster->nodes[0]);
	for (int tenths = 0; tenths < 60; tenths++) {
		sim_cluster_run(cluster, 0.1);
		cr_assert_eq(time_of(2)->state, TIME_IN_SYNC);
	}
}

/* The second time, it was the first that had been forced. */
Test(failover, a_forced_timescale_gives_way_whoever_won_the_last_meeting)
{
	struct error err;

	start_cluster(5);
	for (unsigned int forced = 2; forced-- > 0;) {
		uint64_t id;

		cluster->nodes[forced].side = 1;
		sim_cluster_run(cluster, 8);
		id = time_of(4)->timescale.id;
		cr_assert_eq(node_force_quorum(cluster->nodes[forced].node,
					       sim_local_ns(&cluster->nodes[forced]), &err),
			     0);
		sim_cluster_await(cluster, 1, cluster->nodes[forced].name, 2);
		cluster->nodes[forced].side = 0;
		sim_cluster_await(cluster, 0, NULL, 5);
		cr_assert_eq(time_of(forced)->timescale.id, id);
	}
}

/* Two of five cannot agree that the other three, who are a majority, have no more votes. */
Test(failover, a_change_of_the_voters_needs_the_old_majority_too)
{
	start_cluster(5);
	split(3, 4, 1);
	sim_cluster_run(cluster, 58.5);
	split(2, 2, 1);
	sim_cluster_await(cluster, 1, "n2", 10);
	sim_cluster_run(cluster, 3);
	cr_assert_neq(time_of(0)->state, TIME_IN_SYNC);
}

/* Its voters' ballots wait behind the reports, of which it can read only half. */
Test(failover, a_reference_that_is_swamped_by_reports_keeps_its_majority)
{
	struct sim_cluster_settings settings = sim_cluster_plain(24);
	struct sim_node *reference;

	dice = seeded_start("swamped", 1);
	settings.voters = 3;
	cluster = sim_cluster_create(settings, &dice);
	reference = &cluster->nodes[0];
	for (unsigned int i = 0; i < cluster->count; i++)
		sim_node_start(&cluster->nodes[i]);
	sim_cluster_await(cluster, 0, "n0", 5);
	sim_cluster_run(cluster, 3);
	reference->report_takes_ns = 2 * REFRESH_NS / cluster->count;
	for (int tenths = 0; tenths < 100; tenths++) {
		sim_cluster_run(cluster, 0.1);
		cr_assert_eq(node_reference(reference->node), reference->plan.self, "after %d ds",
			     tenths);
	}
	reference->report_takes_ns = 0;
	sim_cluster_await(cluster, 0, "n0", 2);
}

/*
 * As by `systemctl restart` on all hosts: each comes back while others are still leaving. One of
 * those may then lead, under a timescale that continues the last.
 */
Test(failover, an_orderly_restart_of_all_never_starts_from_the_wall_clock)
{
	start_cluster(5);
	for (int round = 0; round < 6; round++) {
		uint64_t id = time_of(0)->timescale.id;
		double stop_s[5] = {0}, down_s[5] = {0};

		for (unsigned int i = 0; i < cluster->count; i++) {
			stop_s[i] = seeded_uniform(&dice, 0, round % 2 == 0 ? 1 : 0.01);
			down_s[i] = seeded_uniform(&dice, 0.05, 0.5);
		}
		for (int step = 0; step < 400; step++) {
			for (unsigned int i = 0; i < cluster->count; i++)
				if (stop_s[i] >= 0 && (stop_s[i] -= 0.02) < 0)
					sim_node_leave(&cluster->nodes[i]);
				else if (cluster->nodes[i].node == NULL && (down_s[i] -= 0.02) < 0)
					sim_node_start(&cluster->nodes[i]);
			sim_cluster_run(cluster, 0.02);
		}
		sim_cluster_await(cluster, 0, NULL, 5);
		cr_assert(time_of(0)->timescale.id == id || time_of(0)->timescale.parent_id == id);
	}
}
