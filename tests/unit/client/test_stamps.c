/* SPDX-License-Identifier: BSD-3-Clause */
#include <unistd.h>

#include "client/cross_stamp.h"
#include "client/kernel_view.h"
#include "fixture.h"

#define HISTORY_NS (4 * NS_PER_S)
#define EVENT_NS (2 * NS_PER_S + 3456789)

TestSuite(stamps, .init = fixture_start, .fini = fixture_stop);

/* A made-up past for the wall clock, which joins the true one. Times count from its start. */
struct past {
	int64_t step_ns; /* at EVENT_NS */
	double slew;     /* until EVENT_NS */
	int64_t start_raw_ns, start_wall_ns;
};

static int64_t
wall_at(const struct past *past, int64_t t_ns)
{
	int64_t behind_ns = past->step_ns + (int64_t)(past->slew * (EVENT_NS - t_ns));

	return past->start_wall_ns + t_ns - (t_ns < EVENT_NS ? behind_ns : 0);
}

static void
publish_past(struct past *past)
{
	struct cross_stamp now;

	cross_stamp_take(RING_WALL, 0, &now);
	past->start_raw_ns = now.raw_ns - HISTORY_NS;
	past->start_wall_ns = now.ticks - HISTORY_NS;
	for (int64_t t_ns = 0; t_ns < HISTORY_NS; t_ns += 10 * NS_PER_MS)
		publisher_wall(publisher, past->start_raw_ns + t_ns, wall_at(past, t_ns), 20);
	for (int second = 0; second < 60; second++)
		publish_exact(past->start_raw_ns + second * NS_PER_S, 0);
}

/* Every stamp is refused or holds the truth. Returns for how long stamps were refused or vague. */
static int64_t
sweep(struct past past)
{
	int64_t stride_ns = 49999, lost_ns = 0;

	publish_past(&past);
	for (int64_t t_ns = 100 * NS_PER_MS; t_ns < HISTORY_NS - 100 * NS_PER_MS;
	     t_ns += stride_ns) {
		int64_t truth_ns = past.start_raw_ns + t_ns;
		struct sonde_time time;
		int rc = sonde_convert(reader, SONDE_CLOCK_WALL, wall_at(&past, t_ns), &time);

		if (rc == 0 ? truth_ns < time.earliest_ns || truth_ns > time.latest_ns
			    : rc != -ERANGE)
			cr_assert_fail("at %ld ns: %d, off by %ld", t_ns, rc,
				       time.cluster_ns - truth_ns);
		if (rc < 0 || time.latest_ns - time.earliest_ns > 100)
			lost_ns += stride_ns;
	}
	return lost_ns;
}

Test(stamps, steady_wall_clock)
{
	cr_expect_eq(sweep((struct past){0}), 0);
}

Test(stamps, slew_that_ends_between_two_cross_stamps)
{
	cr_expect_leq(sweep((struct past){.slew = 0.08}), 50 * NS_PER_MS);
}

Test(stamps, small_step_back)
{
	cr_expect_leq(sweep((struct past){.step_ns = -1900 * NS_PER_US}), 50 * NS_PER_MS);
}

Test(stamps, step_forward)
{
	cr_expect_leq(sweep((struct past){.step_ns = 3600 * NS_PER_S}), 50 * NS_PER_MS);
}

Test(stamps, times_read_twice_are_refused)
{
	int64_t lost_ns = sweep((struct past){.step_ns = -500 * NS_PER_MS});

	cr_expect_geq(lost_ns, 2 * 500 * NS_PER_MS);
	cr_expect_leq(lost_ns, 2 * 550 * NS_PER_MS);
}

Test(stamps, a_step_that_the_daemon_has_yet_to_see)
{
	struct cross_stamp now;
	struct sonde_time time;

	cross_stamp_take(RING_WALL, 0, &now);
	publish_exact(now.raw_ns - NS_PER_S, 0);
	for (int64_t ago_ns = NS_PER_S; ago_ns > 0; ago_ns -= 10 * NS_PER_MS)
		publisher_wall(publisher, now.raw_ns - ago_ns, now.ticks + NS_PER_S / 2 - ago_ns,
			       20);
	cr_expect_lt(sonde_convert(reader, SONDE_CLOCK_WALL, now.ticks, &time), 0);
}

/* Stamps of the real clocks, each converted at once, before the publisher has a later
 * cross-timestamp. */
static void
check_live(enum sonde_clock clock)
{
	int64_t deadline_ns = raw_now() + 60 * NS_PER_S;

	for (int tight = 0; tight < 20; usleep(10000)) {
		struct cross_stamp wall, stamp;
		struct sonde_time time;

		cr_assert_lt(raw_now(), deadline_ns);
		cross_stamp_take(RING_WALL, 0, &wall);
		publisher_wall(publisher, wall.raw_ns, wall.ticks, wall.uncertainty_ns);
		publish_exact(raw_now(), 0);
		usleep(1000);
		cross_stamp_take((enum ring_name)clock, 0, &stamp);
		if (sonde_convert(reader, clock, stamp.ticks, &time) < 0)
			continue;
		cr_assert_leq(time.earliest_ns, stamp.raw_ns + stamp.uncertainty_ns);
		cr_assert_geq(time.latest_ns, stamp.raw_ns - stamp.uncertainty_ns);
		tight += time.latest_ns - time.earliest_ns < 20 * NS_PER_US;
	}
}

Test(stamps, live_wall_clock)
{
	check_live(SONDE_CLOCK_WALL);
}

Test(stamps, live_tsc)
{
	if (!kernel_trusts_tsc())
		cr_skip_test("the kernel does not keep time by the TSC");
	check_live(SONDE_CLOCK_TSC);
}
