/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>

#include "base/nanotime.h"
#include "node/wall_watch.h"
#include "seeded.h"

#define EPOCH_NS (1790000000 * NS_PER_S)
#define SAMPLE_NS (10 * NS_PER_MS)
#define UNCERTAINTY_NS 30

static struct wall_corner corners[4096];
static unsigned int corner_count, reading_count;
static bool is_paced; /* readings are five times further apart while the clock is at rest */

/* Follows wall minus local for ten seconds, and holds the corners' line against it throughout. */
static void
follow(double (*ahead_ns)(double t_s))
{
	struct seeded random = seeded_start("wall_watch", 1);
	struct wall_watch watch = {0};
	struct wall_unrest unrest = {0};
	int64_t interval_ns;

	for (int64_t t_ns = 0; t_ns <= 10 * NS_PER_S; t_ns += interval_ns) {
		double seen_ns = ahead_ns(t_ns / 1e9) +
				 seeded_uniform(&random, -UNCERTAINTY_NS, UNCERTAINTY_NS);
		struct wall_reading reading = {t_ns, EPOCH_NS + t_ns + llround(seen_ns),
					       UNCERTAINTY_NS};

		interval_ns =
			!is_paced || wall_unrest_add(&unrest, &reading) ? SAMPLE_NS : 5 * SAMPLE_NS;
		reading_count++;
		corner_count +=
			wall_watch_add(&watch, &reading, t_ns % (5 * NS_PER_S) < interval_ns,
				       corners + corner_count);
	}
	cr_assert(corner_count > 0 && corners[0].reading.t_ns == 0 &&
		  corners[corner_count - 1].reading.t_ns >= 5 * NS_PER_S);
	for (unsigned int i = 1; i < corner_count; i++) {
		const struct wall_reading *from = &corners[i - 1].reading,
					  *to = &corners[i].reading;
		double slope =
			(double)(to->wall_ns - from->wall_ns) / (double)(to->t_ns - from->t_ns);

		for (int64_t t_ns = from->t_ns; !corners[i].stepped && t_ns < to->t_ns;
		     t_ns += NS_PER_MS) {
			double line_ns = (double)(from->wall_ns - EPOCH_NS) +
					 slope * (double)(t_ns - from->t_ns);

			if (fabs(line_ns - (double)t_ns - ahead_ns(t_ns / 1e9)) >
			    (double)to->uncertainty_ns)
				cr_assert_fail("the line strays beyond its uncertainty at %ld",
					       t_ns);
		}
	}
}

static unsigned int
count_steps(void)
{
	unsigned int steps = 0;

	for (unsigned int i = 0; i < corner_count; i++)
		steps += corners[i].stepped;
	return steps;
}

static double
steady(double t_s)
{
	return 12000 * t_s;
}

static double
slewed_hard(double t_s)
{
	return steady(t_s) + 0.08e9 * (fmin(fmax(t_s, 2.003), 2.517) - 2.003);
}

static double
curved(double t_s)
{
	return 200 * t_s * t_s;
}

static double
stepped_twice(double t_s)
{
	return steady(t_s) - (t_s > 3.004 ? 2e9 : 0) + (t_s > 7.004 ? 50000 : 0);
}

Test(wall_watch, a_steady_clock_needs_few_corners)
{
	follow(steady);
	cr_assert_leq(corner_count, 5);
}

Test(wall_watch, only_the_first_corner_states_no_uncertainty)
{
	follow(slewed_hard);
	for (unsigned int i = 0; i < corner_count; i++)
		cr_assert_eq(corners[i].reading.uncertainty_ns == 0, i == 0);
}

Test(wall_watch, a_slew_is_followed_and_is_no_step)
{
	follow(slewed_hard);
	cr_assert_leq(corner_count, 14);
	cr_assert_eq(count_steps(), 0);
}

Test(wall_watch, a_slow_bend_is_followed)
{
	follow(curved);
	cr_assert_leq(corner_count, 20);
}

Test(wall_watch, a_large_step_is_marked_and_a_small_one_is_covered)
{
	follow(stepped_twice);
	cr_assert_eq(count_steps(), 1);
}

Test(wall_watch, a_step_that_a_slew_could_explain_is_marked_if_the_kernel_reports_it)
{
	struct wall_watch watch = {0};

	for (int64_t i = 0; i < 10; i++) {
		int64_t t_ns = i * 50 * NS_PER_MS, ahead_ns = i >= 5 ? 3 * NS_PER_MS : 0;
		struct wall_reading reading = {t_ns, EPOCH_NS + t_ns + ahead_ns, UNCERTAINTY_NS,
					       i == 5};

		corner_count += wall_watch_add(&watch, &reading, false, corners + corner_count);
	}
	cr_assert_eq(count_steps(), 1);
}

Test(wall_watch, the_uncertainty_covers_slews_and_steps_between_calm_readings)
{
	is_paced = true;
	follow(slewed_hard);
	cr_assert_eq(count_steps(), 0);
	/* Three seconds of close readings after the slew's last turn, and calm ones otherwise. */
	cr_assert(reading_count > 450 && reading_count < 520, "%u", reading_count);
	corner_count = 0;
	follow(stepped_twice);
	cr_assert_eq(count_steps(), 1);
	corner_count = reading_count = 0;
	follow(curved);
	cr_assert_eq(reading_count, 201);
}
