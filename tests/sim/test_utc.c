/* SPDX-License-Identifier: BSD-3-Clause */
/* UTC from a fleet's wall clocks, as `now`, libsonde and the journal give it. */
#include <criterion/criterion.h>

#include "base/compare.h"
#include "base/phrase.h"
#include "client/instant.h"
#include "random_world.h"
#include "scratch.h"
#include "sim_cluster.h"

#define QUICK_WORLDS 24
#define MIDNIGHT_NS (1798761600 * NS_PER_S)
#define STEP_S (SIM_STEP_NS / 1e9)

TestSuite(utc, .init = scratch_create, .fini = scratch_remove);

struct tally {
	unsigned long readings, in_holdover, in_leap, from_libsonde;
};

static int64_t
integer_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static json_t *
now_of(const struct sim_node *node)
{
	return node_describe_time(node->node, sim_local_ns(node));
}

/* 0 if UTC is unknown. */
static int64_t
width_ns(const struct sim_node *node)
{
	json_auto_t *now = now_of(node);

	return integer_of(now, "utc_latest_ns") - integer_of(now, "utc_earliest_ns");
}

static void
hold(const struct sim_node *node, const char *what, int64_t earliest_ns, int64_t latest_ns,
     int64_t true_ns)
{
	const struct sim_cluster *cluster = node->cluster;
	int64_t truth_ns = sim_unix_ns(&cluster->calendar, true_ns);

	if (earliest_ns > truth_ns || latest_ns < truth_ns)
		cr_assert_fail(
			"SONDE_SEED=%lu, at %.2f s: UTC by %s of %s lies %ld to %ld from the truth",
			cluster->seed, true_ns / 1e9, what, node->name, earliest_ns - truth_ns,
			latest_ns - truth_ns);
}

static void
check_node(const struct sim_node *node, struct tally *tally)
{
	const struct sim_cluster *cluster = node->cluster;
	json_auto_t *now = now_of(node);
	struct sonde_utc utc;
	int64_t past_ns =
		MAX(cluster->true_ns - (int64_t)seeded_below(cluster->random, 3 * NS_PER_S), 0);
	int64_t raw_ns = sim_clock_read(&node->boot->host.clock, past_ns, 0);

	if (instant_to_utc(node->segment, &(struct sonde_stamp){raw_ns, raw_ns, raw_ns}, &utc)) {
		hold(node, "libsonde", utc.earliest_ns, utc.latest_ns, past_ns);
		tally->from_libsonde++;
	}
	if (!json_is_integer(json_object_get(now, "utc_ns")))
		return;
	hold(node, "now", integer_of(now, "utc_earliest_ns"), integer_of(now, "utc_latest_ns"),
	     cluster->true_ns);
	tally->readings++;
	tally->in_holdover += text_is(now, "state", "holdover");
	tally->in_leap += llabs(integer_of(now, "utc_ns") - MIDNIGHT_NS) < NS_PER_S;
}

static void
run_checked(struct sim_cluster *cluster, double seconds, struct tally *tally)
{
	for (int step = 0; step < seconds / STEP_S; step++) {
		sim_cluster_run(cluster, STEP_S);
		for (unsigned int i = 0; i < cluster->count; i++)
			if (sim_node_awake(&cluster->nodes[i]))
				check_node(&cluster->nodes[i], tally);
	}
}

/* Most are off by all that their bound allows, which is the hardest for the vote. */
static struct sim_wall
honest_wall(struct seeded *random)
{
	int64_t bound_us = log_uniform(random, 5, 2e5);
	double share = seeded_chance(random, 0.3) ? seeded_uniform(random, 0, 1) : 1;

	return (struct sim_wall){
		.error_ns = (int64_t)(share * bound_us * NS_PER_US) *
			    (seeded_chance(random, 0.5) ? 1 : -1),
		.bound_us = bound_us,
		.poll_s = log_uniform(random, 1, 16),
		.announces_for_ns = log_uniform(random, 1e9, 1e11),
	};
}

/* Liars agree with each other. Some are only wrong about the leap. */
static struct sim_wall
lying_wall(struct seeded *random, int true_leap_s)
{
	struct sim_wall wall = honest_wall(random);

	if (seeded_chance(random, 0.4))
		wall.wrong_leap_s = true_leap_s != 0 ? -true_leap_s : -1;
	else
		wall.error_ns =
			log_uniform(random, 1e5, 1e13) * (seeded_chance(random, 0.5) ? 1 : -1);
	return wall;
}

static void
start_all(struct sim_cluster *cluster)
{
	for (unsigned int i = 0; i < cluster->count; i++)
		sim_node_start(&cluster->nodes[i]);
}

static void
try_world(struct seeded *random, struct tally *tally)
{
	uint64_t seed = random->state;
	struct sim_cluster *cluster =
		sim_cluster_create(sim_cluster_plain(3 + seeded_below(random, 5)), random);
	unsigned int synchronised = cluster->count - seeded_below(random, 2);
	unsigned int liars = (synchronised - 1) / 2;
	int leap_s = seeded_chance(random, 0.7) ? -1 : (int)seeded_below(random, 2);
	struct sim_wall lie = lying_wall(random, leap_s);
	/* Often the reference, which is also a liar. */
	struct sim_node *victim =
		&cluster->nodes[seeded_chance(random, 0.5) ? 0
							   : seeded_below(random, cluster->count)];

	cluster->seed = seed;
	cluster->calendar = (struct sim_calendar){
		MIDNIGHT_NS - (int64_t)seeded_uniform(random, 1e9, 12e9), MIDNIGHT_NS, leap_s};
	for (unsigned int i = 0; i < synchronised; i++)
		cluster->nodes[i].wall = i < liars ? lie : honest_wall(random);
	if (seeded_chance(random, 0.5))
		cluster->post = (struct sim_post){
			.loss_chance = 0.1, .late_chance = 0.2, .late_mean_ns = 2e8};
	start_all(cluster);
	run_checked(cluster, seeded_uniform(random, 3, 7), tally);
	if (seeded_chance(random, 0.5))
		victim->side = 1;
	else
		victim->frozen_until_ns = cluster->true_ns + 7 * NS_PER_S;
	run_checked(cluster, 7, tally);
	victim->side = 0;
	cluster->post = (struct sim_post){0};
	run_checked(cluster, 4, tally);
	for (unsigned int i = 0; i < cluster->count; i++)
		cr_assert_gt(width_ns(&cluster->nodes[i]), 0, "SONDE_SEED=%lu: n%u has no UTC",
			     seed, i);
	cr_assert_gt(cluster->audit.utc_records, 0);
	sim_cluster_destroy(cluster);
}

Test(utc, holds_the_truth_with_a_minority_of_liars_and_a_leap_second)
{
	unsigned long worlds = random_world_count(QUICK_WORLDS);
	struct seeded random = seeded_start("utc", 1);
	struct tally tally = {0};
	FILE *report = stderr;

	for (unsigned long i = 0; i < worlds; i++)
		try_world(&random, &tally);
	fprintf(report,
		"utc: %lu readings (%lu in holdover, %lu within 1 s of midnight), %lu through "
		"libsonde\n",
		tally.readings, tally.in_holdover, tally.in_leap, tally.from_libsonde);
	if (worlds >= QUICK_WORLDS)
		cr_expect(tally.readings > 2000 * worlds && tally.in_holdover > 100 * worlds &&
			  tally.in_leap > 200 * worlds && tally.from_libsonde > 2000 * worlds);
}

Test(utc, honest_hosts_give_at_most_twice_the_median_width)
{
	/* 500 ppm on each side, from a host's reading until the solve after next. */
	const int64_t carrying_ns = 2 * (2 * 250 + 60) * NS_PER_MS / 2000;
	struct seeded random = seeded_start("utc width", 1);

	for (unsigned long world = 0; world < random_world_count(QUICK_WORLDS); world++) {
		uint64_t seed = random.state;
		unsigned int count = 1 + seeded_below(&random, 7);
		struct sim_cluster *cluster = sim_cluster_create(sim_cluster_plain(count), &random);
		struct tally tally = {0};
		int64_t bounds_us[7];

		cluster->seed = seed;
		for (unsigned int i = 0; i < count; i++) {
			cluster->nodes[i].wall = honest_wall(&random);
			cluster->nodes[i].wall.poll_s = 1;
			bounds_us[i] = cluster->nodes[i].wall.bound_us;
		}
		qsort(bounds_us, count, sizeof(bounds_us[0]), compare_int64s);
		start_all(cluster);
		sim_cluster_run(cluster, 2);
		for (int step = 0; step < 30; step++) {
			run_checked(cluster, STEP_S, &tally);
			for (unsigned int i = 0; i < count; i++)
				cr_assert_leq(width_ns(&cluster->nodes[i]),
					      2 * 2 * bounds_us[(count - 1) / 2] * NS_PER_US +
						      carrying_ns,
					      "SONDE_SEED=%lu", seed);
		}
		cr_assert_eq(tally.readings, 30 * count);
		sim_cluster_destroy(cluster);
	}
}

static struct sim_cluster *
synchronised_cluster(unsigned int count, struct seeded *random)
{
	struct sim_cluster *cluster = sim_cluster_create(sim_cluster_plain(count), random);

	for (unsigned int i = 0; i < count; i++)
		cluster->nodes[i].wall.bound_us = 1000;
	start_all(cluster);
	sim_cluster_run(cluster, 2);
	return cluster;
}

static void
expect_reason(struct sim_cluster *cluster, const char *reason)
{
	sim_cluster_run(cluster, 1);
	for (unsigned int i = 0; i < cluster->count; i++) {
		json_auto_t *now = now_of(&cluster->nodes[i]);

		cr_assert_str_eq(text_of(now, "utc_reason"), reason);
		cr_assert_eq(json_is_null(json_object_get(now, "utc_ns")), reason[0] != '\0');
	}
}

Test(utc, names_hosts_outside_and_is_unknown_without_a_majority)
{
	struct seeded random = seeded_start("utc names", 1);
	struct sim_cluster *cluster = synchronised_cluster(5, &random);

	cluster->nodes[0].wall.error_ns = 20 * NS_PER_MS;
	cluster->nodes[3].wall = (struct sim_wall){.error_ns = -3 * NS_PER_S};
	expect_reason(cluster, "");

	json_auto_t *now = now_of(&cluster->nodes[4]);
	const json_t *outside = json_object_get(now, "utc_outside");

	cr_assert_eq(integer_of(now, "utc_host_count"), 4);
	cr_assert_eq(json_array_size(outside), 2);
	cr_expect_str_eq(text_of(json_array_get(outside, 0), "node"), "n3");
	cr_expect_float_eq(number_of(json_array_get(outside, 0), "wall_error_ns"), -3e9, 1e5);
	cr_expect_str_eq(text_of(json_array_get(outside, 1), "node"), "n0");

	cluster->nodes[1].wall.error_ns = 20 * NS_PER_MS;
	expect_reason(cluster, "disagreement");
	for (unsigned int i = 0; i < 4; i++)
		cluster->nodes[i].wall.bound_us = 0;
	expect_reason(cluster, "");
	cluster->nodes[4].wall.bound_us = 0;
	expect_reason(cluster, "unsynchronised");
	sim_cluster_destroy(cluster);
}

Test(utc, widens_by_the_kernels_tolerance_in_holdover_and_ends_with_it)
{
	struct seeded random = seeded_start("utc holdover", 1);
	struct sim_cluster *cluster = synchronised_cluster(3, &random);
	struct sim_node *alone = &cluster->nodes[2];
	struct tally tally = {0};
	int64_t before_ns;

	alone->side = 1;
	run_checked(cluster, 1, &tally);
	before_ns = width_ns(alone);
	run_checked(cluster, 8, &tally);
	cr_expect_float_eq(width_ns(alone) - before_ns, 8e6, 1e4);
	run_checked(cluster, 5, &tally);
	cr_expect_eq(width_ns(alone), 0);
	cr_expect(width_ns(&cluster->nodes[0]) > 0 && width_ns(&cluster->nodes[0]) < 3 * NS_PER_MS);
	sim_cluster_destroy(cluster);
}

Test(utc, a_new_reference_does_not_take_the_old_ones_wall_clock_for_it)
{
	struct seeded random = seeded_start("utc chrony", 1);
	struct sim_cluster_settings settings = sim_cluster_plain(3);
	struct sim_cluster *cluster;
	struct tally tally = {0};

	settings.feeds_chrony = true;
	cluster = sim_cluster_create(settings, &random);
	cluster->calendar.start_ns = MIDNIGHT_NS;
	/* They follow a clock that is 5 s out, and nothing renews their bounds once that is gone.
	 */
	for (unsigned int i = 0; i < cluster->count; i++)
		cluster->nodes[i].wall = (struct sim_wall){5 * NS_PER_S, i > 0, .poll_s = 86400};
	start_all(cluster);
	sim_cluster_await(cluster, 0, "n0", 5);
	sim_node_kill(&cluster->nodes[0]);
	run_checked(cluster, 70, &tally);

	for (unsigned int i = 1; i < cluster->count; i++)
		cluster->nodes[i].wall = (struct sim_wall){.bound_us = 1000};
	run_checked(cluster, 2, &tally);
	cr_expect_gt(tally.readings, 0);
	sim_cluster_destroy(cluster);
}
