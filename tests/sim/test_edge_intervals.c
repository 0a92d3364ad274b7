/* SPDX-License-Identifier: BSD-3-Clause */
/* In any world that keeps to the assumptions, the truth is never outside an interval. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "edge_trial.h"

#define QUICK_WORLDS 300
#define EXCHANGES_MAX 6000

static int64_t
log_uniform(struct seeded *random, double least, double most)
{
	return llround(exp(seeded_uniform(random, log(least), log(most))));
}

/* Half of all worlds sit at the limit, where a missing term shows. */
static struct sim_clock
random_clock(struct seeded *random, double max_wander_ppb_per_s)
{
	double share = seeded_chance(random, 0.5) ? 1 : seeded_uniform(random, 0, 1);
	struct sim_clock clock = sim_clock_random(random, share * max_wander_ppb_per_s);

	clock.rate_ppb *= (double)log_uniform(random, 1, 10);
	return clock;
}

static struct sim_host
random_host(struct seeded *random, const struct fit_settings *settings, int64_t duration_ns)
{
	struct sim_host host = {.clock = random_clock(random, settings->max_wander_ppb_per_s)};

	host.jitter_ns = seeded_uniform(random, 0, 2);
	if (seeded_chance(random, 0.3))
		host.late_tx_ns = log_uniform(random, 10, 20000);
	if (seeded_chance(random, 0.3))
		host.bad_stamp_chance = 2e-4;
	if (seeded_chance(random, 0.2)) {
		host.stall_at_ns = (int64_t)seeded_below(random, duration_ns);
		host.stall_for_ns = log_uniform(random, 1e5, 2e8);
	}
	host.has_nic = seeded_chance(random, 0.5);
	host.nic_clock = random_clock(random, settings->max_nic_wander_ppb_per_s);
	host.tie_error_ns = (int64_t)seeded_uniform(random, -500, 500);
	return host;
}

static struct sim_link
random_link(struct seeded *random, int64_t least_delay_ns, int64_t duration_ns)
{
	struct sim_link link = {.delay_ns = least_delay_ns + log_uniform(random, 15, 1e5)};

	for (int path = 0; path < PATHS_MAX; path++)
		link.path_extra_ns[path] = (int64_t)seeded_below(random, link.delay_ns);
	link.queue_chance = seeded_uniform(random, 0, 0.9);
	link.queue_mean_ns = (double)log_uniform(random, 100, 1e5);
	if (seeded_chance(random, 0.3))
		link.loss_chance = seeded_uniform(random, 0, 0.2);
	if (seeded_chance(random, 0.2))
		link.duplicate_chance = 0.05;
	if (seeded_chance(random, 0.3)) {
		link.change_at_ns = (int64_t)seeded_below(random, duration_ns);
		link.change_for_ns = (int64_t)seeded_below(random, duration_ns);
		link.change_ns = log_uniform(random, 100, 2e6);
	}
	return link;
}

/* A step can be noticed only where stamps come before and after it. */
static void
add_upset(struct sim_world *world, struct seeded *random, int64_t duration_ns)
{
	unsigned side = seeded_below(random, DIRECTIONS);
	int64_t at_ns = duration_ns / 2 + (int64_t)seeded_below(random, duration_ns / 2);
	int64_t sign = seeded_chance(random, 0.5) ? 1 : -1;

	switch (seeded_below(random, 6)) {
	case 0:
		world->hosts[side].clock.step_at_ns = at_ns;
		world->hosts[side].clock.step_ns = sign * log_uniform(random, 2e7, 2e8);
		world->hosts[FORWARD].stall_for_ns = world->hosts[BACKWARD].stall_for_ns = 0;
		break;
	case 1:
		world->links[side].change_at_ns = at_ns / 2;
		world->links[side].change_for_ns = (int64_t)seeded_below(random, duration_ns / 2);
		world->links[side].change_cuts = true;
		break;
	case 2:
		world->hosts[side].nic_clock.step_at_ns = at_ns;
		world->hosts[side].nic_clock.step_ns = log_uniform(random, 1, 1e4);
		world->hosts[side].nic_step_seen = true;
		break;
	default:
		break;
	}
}

static void
try_world(struct trial *trial, struct seeded *random)
{
	struct sim_world world = {.cadence_ns = log_uniform(random, 2e5, 2e8)};
	struct fit_settings settings = fit_settings_default();
	int64_t duration_ns = MIN(world.cadence_ns * EXCHANGES_MAX, 60 * NS_PER_S);

	settings.window_ns = log_uniform(random, 5e7, 2e10);
	settings.max_wander_ppb_per_s = (double)log_uniform(random, 1, 2000);
	if (seeded_chance(random, 0.3))
		settings.min_delay_ns = log_uniform(random, 100, 10000);
	world.paths = 1 + seeded_below(random, PATHS_MAX);
	for (int i = 0; i < DIRECTIONS; i++) {
		world.hosts[i] = random_host(random, &settings, duration_ns);
		world.links[i] = random_link(random, settings.min_delay_ns, duration_ns);
	}
	add_upset(&world, random, duration_ns);
	trial->notice_ns = 250 * NS_PER_MS + 16 * world.cadence_ns;
	trial_run(trial, &world, &settings, duration_ns, random);
}

static unsigned
wrong_so_far(const struct trial *trial)
{
	return trial->windows.wrong + trial->nic.wrong + trial->live.wrong + trial->carried.wrong;
}

/* $SONDE_WORLDS asks for a longer run. */
Test(edge_intervals, hold_the_truth_in_random_worlds)
{
	static struct trial trial;
	const char *asked = getenv("SONDE_WORLDS");
	unsigned long worlds = asked != NULL ? strtoul(asked, NULL, 10) : QUICK_WORLDS;
	struct seeded random = seeded_start("random worlds", 1);

	for (unsigned long i = 0; i < worlds; i++) {
		unsigned wrong = wrong_so_far(&trial);
		uint64_t seed = random.state;

		try_world(&trial, &random);
		cr_expect_eq(wrong_so_far(&trial), wrong, "SONDE_WORLDS=1 SONDE_SEED=%" PRIu64,
			     seed);
	}
	trial_print(&trial, "random worlds");
	fprintf(stderr, "random worlds: %u windows with a step, %u with a contradiction\n",
		trial.statuses[FIT_CLOCK_STEP], trial.statuses[FIT_CONTRADICTION]);

	/* Giving no figure is never wrong, so it must be rare. */
	cr_expect_geq(trial.windows.given, 0.85 * trial.windows.asked);
	cr_expect_geq(trial.live.given, 0.85 * trial.live.asked);
	cr_expect_gt(trial.nic.given, 0);
	cr_expect_leq(trial.statuses[FIT_CONTRADICTION], trial.windows.asked / 1000);
}
