/* SPDX-License-Identifier: BSD-3-Clause */
/* The error of a window's offset, at the default settings over a 2 us path unless stated. */
#include <criterion/criterion.h>

#include "edge_trial.h"
#include "fit_defaults.h"

#define WORLDS 6
#define WINDOWS 5
#define PATH_NS 2000
#define UNIX_EPOCH_NS INT64_C(1790000000000000000)

struct accuracy {
	const char *name;
	void (*shape)(struct sim_world *world, struct seeded *random);
	double most_rms_ns, most_half_width_ns; /* 0: any */
	unsigned most_missing;                  /* windows without an estimate, in one world */
	int64_t cadence_ns;                     /* 0: the default */
};

static struct trial trial;

static void
check(struct accuracy accuracy)
{
	struct seeded random = seeded_start(accuracy.name, 1);
	struct fit_settings settings = fit_settings_default();

	for (int i = 0; i < WORLDS; i++) {
		struct sim_world world = sim_world_quiet(&random);
		unsigned missing = trial.windows.asked - trial.windows.given;

		if (accuracy.cadence_ns != 0)
			world.cadence_ns = accuracy.cadence_ns;
		if (accuracy.shape != NULL)
			accuracy.shape(&world, &random);
		trial_run(&trial, &world, &settings, WINDOWS * settings.window_ns - 10 * NS_PER_MS,
			  &random);
		cr_expect_leq(trial.windows.asked - trial.windows.given - missing,
			      accuracy.most_missing);
	}
	trial_print(&trial, accuracy.name);
	cr_expect_geq(trial.windows.asked, WORLDS * WINDOWS);
	cr_expect_eq(trial.windows.wrong + trial.live.wrong + trial.carried.wrong, 0);
	if (accuracy.most_rms_ns > 0)
		cr_expect_leq(score_rms_ns(&trial.windows), accuracy.most_rms_ns);
	if (accuracy.most_half_width_ns > 0)
		cr_expect_leq(score_median_half_width_ns(&trial.windows),
			      accuracy.most_half_width_ns);
}

static int64_t
some_time(struct seeded *random)
{
	return (int64_t)seeded_uniform(random, 1e9, 11e9);
}

Test(edge_accuracy, quiet)
{
	check((struct accuracy){"quiet", NULL, 3, .most_half_width_ns = 1.25 * PATH_NS});
}

static void
epoch_and_loss(struct sim_world *world, UNUSED struct seeded *random)
{
	for (int i = 0; i < DIRECTIONS; i++) {
		world->hosts[i].clock.origin_ns += UNIX_EPOCH_NS;
		world->links[i].loss_chance = 0.2;
	}
}

Test(edge_accuracy, unix_epoch_and_loss)
{
	check((struct accuracy){"Unix epoch, 20% loss", epoch_and_loss, 3,
				.most_half_width_ns = 1.25 * PATH_NS});
}

static void
load(struct sim_world *world, UNUSED struct seeded *random)
{
	world->links[FORWARD].queue_chance = 0.8;
	world->links[BACKWARD].queue_chance = 0.3;
	world->links[FORWARD].queue_mean_ns = world->links[BACKWARD].queue_mean_ns = 20000;
}

Test(edge_accuracy, loaded)
{
	check((struct accuracy){"loaded", load, .most_rms_ns = 10});
}

static void
wander(struct sim_world *world, struct seeded *random)
{
	for (int i = 0; i < DIRECTIONS; i++) {
		world->hosts[i].clock = sim_clock_random(random, 20);
		world->links[i].queue_chance = 0.4;
	}
}

Test(edge_accuracy, wander)
{
	check((struct accuracy){"wander", wander, 10, .most_half_width_ns = 1.25 * PATH_NS});
	cr_expect_leq(score_rms_ns(&trial.live), 15); /* one parabola for the whole span gives 25 */
}

static void
ecmp(struct sim_world *world, struct seeded *random)
{
	world->paths = 8;
	for (int i = 0; i < DIRECTIONS; i++) {
		for (unsigned path = 0; path < world->paths; path++)
			world->links[i].path_extra_ns[path] = (int64_t)seeded_below(random, 1001);
		world->links[i].path_extra_ns[seeded_below(random, world->paths)] = 0;
	}
}

Test(edge_accuracy, ecmp)
{
	check((struct accuracy){"ECMP", ecmp, 10, .most_half_width_ns = 1.25 * PATH_NS});
}

static void
bad_stamps(struct sim_world *world, UNUSED struct seeded *random)
{
	world->hosts[FORWARD].bad_stamp_chance = world->hosts[BACKWARD].bad_stamp_chance = 0.001;
}

Test(edge_accuracy, bad_stamps)
{
	check((struct accuracy){"bad stamps", bad_stamps, 5, .most_half_width_ns = 1.25 * PATH_NS});
}

static void
longer_route(struct sim_world *world, struct seeded *random)
{
	world->links[FORWARD].change_at_ns = some_time(random);
	world->links[FORWARD].change_ns = 3000;
	world->links[BACKWARD] = world->links[FORWARD];
}

Test(edge_accuracy, route_change)
{
	check((struct accuracy){"route change", longer_route, 5,
				.most_half_width_ns = 1.25 * (PATH_NS + 3000)});
}

static void
step(struct sim_world *world, struct seeded *random)
{
	struct sim_clock *clock = &world->hosts[seeded_below(random, DIRECTIONS)].clock;

	clock->step_at_ns = some_time(random);
	clock->step_ns = (seeded_chance(random, 0.5) ? 250 : -250) * NS_PER_MS;
}

Test(edge_accuracy, clock_step)
{
	check((struct accuracy){"clock step", step, 5, 1.25 * PATH_NS, .most_missing = 2});
}

static void
route_and_step(struct sim_world *world, struct seeded *random)
{
	longer_route(world, random);
	step(world, random);
}

Test(edge_accuracy, route_change_and_clock_step)
{
	check((struct accuracy){"route change and step", route_and_step, 5, 1.25 * (PATH_NS + 3000),
				.most_missing = 2});
}

/* No method can see asymmetry, so the estimate is off by half of it. */
static void
lopsided(struct sim_world *world, struct seeded *random)
{
	unsigned quick = seeded_below(random, DIRECTIONS);

	for (int i = 0; i < DIRECTIONS; i++)
		world->hosts[i].clock = sim_clock_random(random, 100);
	world->links[quick].delay_ns = 20;
	world->links[!quick].delay_ns = 2 * PATH_NS - 20;
}

Test(edge_accuracy, all_delay_one_way_at_the_wander_limit)
{
	check((struct accuracy){"lopsided", lopsided, .most_half_width_ns = 1.25 * PATH_NS});
}

Test(edge_accuracy, cadence_8ms)
{
	check((struct accuracy){"8 ms", NULL, 3, 1.25 * PATH_NS, .cadence_ns = 8 * NS_PER_MS});
}

Test(edge_accuracy, cadence_8ms_loaded)
{
	check((struct accuracy){"8 ms, loaded", load, 100, .cadence_ns = 8 * NS_PER_MS});
}

Test(edge_accuracy, cadence_40ms)
{
	check((struct accuracy){"40 ms", NULL, 3, 1.25 * PATH_NS, .cadence_ns = 40 * NS_PER_MS});
}

Test(edge_accuracy, cadence_100ms)
{
	check((struct accuracy){"100 ms", NULL, 5, 1.25 * PATH_NS, .cadence_ns = 100 * NS_PER_MS});
	cr_expect_leq(trial.first_live_ns, 1500 * NS_PER_MS);
}
