/* SPDX-License-Identifier: BSD-3-Clause */
/* In any world that keeps to the assumptions, the truth is never outside an interval. */
#include <criterion/criterion.h>
#include <inttypes.h>

#include "edge_trial.h"
#include "random_world.h"

#define QUICK_WORLDS 300
#define EXCHANGES_MAX 6000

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
		world->hosts[side].clock.step_ns = sign * log_uniform(random, 2e7, 2e9);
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
	struct fit_settings settings = random_settings(random);
	int64_t duration_ns = MIN(world.cadence_ns * EXCHANGES_MAX, 60 * NS_PER_S);

	world.paths = 1 + seeded_below(random, PATHS_MAX);
	world.lies = seeded_chance(random, 0.3);
	for (int i = 0; i < DIRECTIONS; i++) {
		world.hosts[i] = random_host(random, &settings);
		world.links[i] = random_link(random, &settings, 100 * NS_PER_US, duration_ns);
		if (seeded_chance(random, 0.2)) {
			world.hosts[i].stall_at_ns = (int64_t)seeded_below(random, duration_ns);
			world.hosts[i].stall_for_ns =
				log_uniform(random, 1e5, (double)duration_ns / 3);
		}
	}
	trial->carry_ns = log_uniform(random, 1e8, 3e10);
	add_upset(&world, random, duration_ns);
	trial->notice_ns = 250 * NS_PER_MS + 16 * world.cadence_ns;
	trial_run(trial, &world, &settings, duration_ns, random);
}

static unsigned
wrong_so_far(const struct trial *trial)
{
	return trial->windows.wrong + trial->nic.wrong + trial->live.wrong + trial->carried.wrong;
}

Test(edge_intervals, hold_the_truth_in_random_worlds)
{
	static struct trial trial;
	unsigned long worlds = random_world_count(QUICK_WORLDS);
	struct seeded random = seeded_start("random worlds", 1);

	for (unsigned long i = 0; i < worlds; i++) {
		unsigned wrong = wrong_so_far(&trial);
		uint64_t seed = random.state;

		try_world(&trial, &random);
		cr_expect_eq(wrong_so_far(&trial), wrong, "SONDE_WORLDS=1 SONDE_SEED=%" PRIu64,
			     seed);
	}
	trial_print(&trial, "random worlds");
	fprintf(stderr,
		"random worlds: %u windows with a step, %u with a contradiction; not scored, for a "
		"step too fresh to notice: %u windows, %u live, %u carried\n",
		trial.statuses[FIT_CLOCK_STEP], trial.statuses[FIT_CONTRADICTION],
		trial.windows.unscored, trial.live.unscored, trial.carried.unscored);

	if (worlds < QUICK_WORLDS)
		return;
	/* Giving no figure is never wrong, so it must be rare. */
	cr_expect_geq(trial.windows.given, 0.85 * trial.windows.asked);
	cr_expect_geq(trial.live.given, 0.85 * trial.live.asked);
	cr_expect_gt(trial.nic.given, 0);
	cr_expect_leq(trial.statuses[FIT_CONTRADICTION], trial.windows.asked / 1000);
}
