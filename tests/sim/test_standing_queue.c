/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue that stands for seconds must not take any estimate along, whatever the window. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "edge_trial.h"
#include "fit_defaults.h"

#define WORLDS 4
#define AFTERWARDS_NS (6 * NS_PER_S)

/* Zeroes stand for 1 s windows, a 2 ms cadence, and a queue from about 5 s on that lasts 6 s. */
struct queue {
	const char *name;
	int64_t ns, other_way_ns; /* the direction alternates between worlds */
	double mean_ns;           /* of an exponential wait on top */
	int64_t at_ns, for_ns, window_ns, cadence_ns;
	double wander_ppb_per_s, load;
	double most_rms_ns;
};

static struct trial trial;

static int64_t
given_or(int64_t ns, int64_t usual_ns)
{
	return ns != 0 ? ns : usual_ns;
}

static void
run_world(const struct queue *queue, enum direction direction, struct seeded *random)
{
	struct fit_settings settings = fit_settings_default();
	struct sim_world world = sim_world_quiet(random);
	int64_t at_ns =
		given_or(queue->at_ns, 5 * NS_PER_S) + (int64_t)seeded_below(random, NS_PER_S);
	int64_t for_ns = given_or(queue->for_ns, 6 * NS_PER_S);

	settings.window_ns = given_or(queue->window_ns, NS_PER_S);
	world.cadence_ns = given_or(queue->cadence_ns, 2 * NS_PER_MS);
	for (int i = 0; i < DIRECTIONS; i++) {
		world.hosts[i].clock = sim_clock_random(random, queue->wander_ppb_per_s);
		world.hosts[i].nic_clock = sim_clock_random(random, queue->wander_ppb_per_s);
		world.hosts[i].has_nic = true;
		world.links[i].change_at_ns = at_ns;
		world.links[i].change_for_ns = for_ns;
		world.links[i].queue_chance += queue->load;
	}
	world.links[direction].change_ns = queue->ns;
	world.links[direction].change_queue_mean_ns = queue->mean_ns;
	world.links[!direction].change_ns = queue->other_way_ns;
	trial_run(&trial, &world, &settings, at_ns + for_ns + AFTERWARDS_NS, random);
}

static void
check(struct queue queue)
{
	const struct score *scores[] = {&trial.windows, &trial.nic, &trial.live};
	struct seeded random = seeded_start(queue.name, 1);

	trial = (struct trial){0};
	for (int i = 0; i < WORLDS; i++)
		run_world(&queue, i % DIRECTIONS, &random);
	trial_print(&trial, queue.name);
	cr_expect_eq(trial.carried.wrong, 0, "%s", queue.name);
	for (size_t i = 0; i < ARRAY_SIZE(scores); i++) {
		cr_expect_eq(scores[i]->wrong, 0, "%s", queue.name);
		cr_expect_geq(scores[i]->given, 0.9 * scores[i]->asked, "%s", queue.name);
		cr_expect_leq(score_rms_ns(scores[i]), queue.most_rms_ns, "%s", queue.name);
	}
}

Test(standing_queue, in_windows_of_any_length)
{
	static const int64_t windows_ms[] = {100, 1000, 4000, 16000};

	for (size_t i = 0; i < ARRAY_SIZE(windows_ms); i++) {
		char name[64];

		snprintf(name, sizeof(name), "200 us queue, %d ms windows", (int)windows_ms[i]);
		check((struct queue){name, 200000, .window_ns = windows_ms[i] * NS_PER_MS,
				     .wander_ppb_per_s = 20, .most_rms_ns = 50});
	}
}

Test(standing_queue, that_varies)
{
	check((struct queue){"varying queue", 100000, .mean_ns = 100000, .most_rms_ns = 10});
	check((struct queue){"queue that nearly drains", .mean_ns = 200000, .most_rms_ns = 50});
}

Test(standing_queue, shorter_than_the_path)
{
	check((struct queue){"short queue", 1500, .most_rms_ns = 10});
}

Test(standing_queue, for_a_minute_at_the_wander_limit)
{
	check((struct queue){"lasting queue", 50000, .for_ns = 60 * NS_PER_S,
			     .cadence_ns = 8 * NS_PER_MS, .wander_ppb_per_s = 100,
			     .most_rms_ns = 200});
}

Test(standing_queue, under_load_and_at_a_slow_cadence)
{
	check((struct queue){"queue under load", 200000, .load = 0.4, .most_rms_ns = 20});
	check((struct queue){"queue at 40 ms", 200000, .cadence_ns = 40 * NS_PER_MS,
			     .most_rms_ns = 20});
}

Test(standing_queue, soon_after_the_start)
{
	check((struct queue){"early queue", 200000, .at_ns = NS_PER_S, .most_rms_ns = 10});
}

/* With neither floor to follow, the estimate can only keep its course. */
Test(standing_queue, both_ways)
{
	check((struct queue){"unequal queues", 200000, 60000, .most_rms_ns = 20});
	check((struct queue){"unequal queues, wander", 200000, 60000, .wander_ppb_per_s = 20,
			     .most_rms_ns = 500});
	check((struct queue){"equal queues, wander", 200000, 200000, .wander_ppb_per_s = 20,
			     .most_rms_ns = 50});
}

/* Nothing tells a queue that was there from the start from an offset, until it goes. */
Test(standing_queue, is_forgotten_within_a_second_of_its_end)
{
	struct seeded random = seeded_start("first queue", 1);
	struct fit_settings settings = fit_settings_default();
	struct sim_world world = sim_world_quiet(&random);
	const struct offset *offset = &trial.last_whole.offset;
	struct sim_truth truth;

	settings.window_ns = 100 * NS_PER_MS;
	world.links[FORWARD].change_for_ns = 6 * NS_PER_S;
	world.links[FORWARD].change_ns = 200000;
	trial_run(&trial, &world, &settings, 6750 * NS_PER_MS, &random);
	truth = sim_truth_when(&world.hosts[FORWARD].clock, &world.hosts[BACKWARD].clock,
			       offset->t_ns);
	cr_expect_leq(llabs(offset->ns - truth.ns), 20);
	cr_expect_eq(trial.windows.wrong + trial.live.wrong, 0);
}
