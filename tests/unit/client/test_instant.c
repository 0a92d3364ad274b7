/* SPDX-License-Identifier: BSD-3-Clause */
/* From cluster time back to this host's clocks, waiting for it, and UTC. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "client/cross_stamp.h"
#include "fixture.h"
#include "seeded.h"

TestSuite(instant, .init = fixture_start, .fini = fixture_stop);

static struct published_time
drifting_time(int64_t t_ns, double drift_ppb)
{
	struct published_time time = exact_time(t_ns, CLUSTER_OFFSET_NS);

	time.model.lo_ns -= 300;
	time.model.hi_ns += 100;
	time.model.drift_ppb = drift_ppb;
	time.model.drift_lo_ppb = drift_ppb - 500;
	time.model.drift_hi_ppb = drift_ppb + 200;
	time.max_wander_ppb_per_s = 100;
	return time;
}

Test(instant, the_local_stamps_interval_is_where_cluster_time_may_be_that)
{
	struct seeded random = seeded_start("convert back", 1);

	for (int trial = 0; trial < 2000; trial++) {
		struct published_time time =
			drifting_time(raw_now(), seeded_uniform(&random, -1e6, 1e6));
		int64_t ahead_ns = seeded_below(&random, trial % 2 ? NS_PER_S : 86000 * NS_PER_S);
		int64_t cluster_ns = time.model.t_ns + CLUSTER_OFFSET_NS + ahead_ns + NS_PER_MS;
		struct sonde_stamp raw;

		publisher_time(publisher, time.model.t_ns, &time);
		cr_assert_eq(sonde_convert_back(reader, SONDE_CLOCK_LOCAL, cluster_ns, &raw), 0);

		int64_t miss_ns =
			raw.stamp + offset_carry(&time.model, raw.stamp, 100).ns - cluster_ns;
		int64_t early_ns = cluster_ns - raw.earliest -
				   offset_carry(&time.model, raw.earliest, 100).hi_ns;
		int64_t late_ns =
			raw.latest + offset_carry(&time.model, raw.latest, 100).lo_ns - cluster_ns;
		/* The segment holds the wander as a difference of doubles. */
		int64_t rounding_ns = (raw.latest - raw.earliest) / 1000000000;

		cr_assert(llabs(miss_ns) <= 2 && MIN(early_ns, late_ns) >= -rounding_ns &&
				  MAX(early_ns, late_ns) <= 6 + rounding_ns,
			  "trial %d: %ld, %ld, %ld", trial, miss_ns, early_ns, late_ns);
	}
}

Test(instant, the_past_goes_by_the_model_of_its_time)
{
	int64_t now_ns = raw_now(), then_ns = now_ns - 3 * NS_PER_S;
	struct published_time none = {.state = SONDE_NO_TIME};
	struct sonde_stamp raw;

	publish_exact(then_ns, CLUSTER_OFFSET_NS + 700);
	publisher_time(publisher, then_ns + NS_PER_S, &none);
	publish_exact(now_ns, CLUSTER_OFFSET_NS);
	then_ns += NS_PER_MS;
	cr_assert_eq(
		sonde_convert_back(reader, SONDE_CLOCK_LOCAL, then_ns + CLUSTER_OFFSET_NS, &raw),
		0);
	cr_expect_eq(raw.stamp, then_ns - 700);
	cr_expect_eq(raw.timescale_id, 1);
	cr_expect_eq(sonde_convert_back(reader, SONDE_CLOCK_LOCAL,
					then_ns + NS_PER_S + CLUSTER_OFFSET_NS, &raw),
		     -ENODATA);

	const int64_t too_far_ns[] = {INT64_MIN, 0, then_ns - NS_PER_S + CLUSTER_OFFSET_NS,
				      now_ns + 90000 * NS_PER_S + CLUSTER_OFFSET_NS, INT64_MAX};

	for (size_t i = 0; i < ARRAY_SIZE(too_far_ns); i++) {
		cr_expect_eq(sonde_convert_back(reader, SONDE_CLOCK_LOCAL, too_far_ns[i], &raw),
			     -ERANGE);
		cr_expect(raw.stamp == 0 && raw.state == SONDE_NOT_PLACED);
	}
	cr_expect_eq(sonde_convert_back(reader, 7, now_ns + CLUSTER_OFFSET_NS, &raw), -EINVAL);
}

static struct cross_stamp
publish_wall(int64_t ahead_ns)
{
	struct cross_stamp wall;

	usleep(5000);
	cross_stamp_take(RING_WALL, 0, &wall);
	publisher_wall(publisher, wall.raw_ns, wall.ticks + ahead_ns, wall.uncertainty_ns);
	publish_exact(raw_now(), CLUSTER_OFFSET_NS);
	return wall;
}

static int
wall_at(int64_t raw_ns, struct sonde_stamp *wall)
{
	return sonde_convert_back(reader, SONDE_CLOCK_WALL, raw_ns + CLUSTER_OFFSET_NS, wall);
}

Test(instant, the_wall_clock_is_given_before_and_after_a_step_and_ahead)
{
	struct cross_stamp before, last_before, after, real;
	struct sonde_stamp wall;

	for (int i = 0; i < 3; i++)
		before = publish_wall(NS_PER_S);
	last_before = publish_wall(NS_PER_S);
	for (int i = 0; i < 5; i++)
		after = publish_wall(0);
	publish_wall(0);

	cr_assert_eq(wall_at(before.raw_ns, &wall), 0);
	cr_expect(wall.earliest <= before.ticks + NS_PER_S &&
		  wall.latest >= before.ticks + NS_PER_S);
	cr_expect_eq(wall_at(last_before.raw_ns + NS_PER_MS, &wall), -ERANGE);
	cr_assert_eq(wall_at(after.raw_ns, &wall), 0);
	cr_expect(wall.earliest <= after.ticks && wall.latest >= after.ticks);
	cr_expect_lt(wall.latest - wall.earliest, 200 * NS_PER_US);

	int64_t ahead_ns = raw_now() + 50 * NS_PER_MS;

	cr_assert_eq(wall_at(ahead_ns, &wall), 0);
	usleep(50000);
	cross_stamp_take(RING_WALL, 0, &real);
	real.ticks -= real.raw_ns - ahead_ns;
	cr_expect(wall.earliest <= real.ticks && wall.latest >= real.ticks);
}

Test(instant, the_wall_clock_ahead_allows_for_a_slew_that_has_just_begun)
{
	const int64_t beat_ns = 10 * NS_PER_MS, slew_ns = beat_ns / 200;
	struct cross_stamp now;
	struct sonde_stamp wall;

	cross_stamp_take(RING_WALL, 0, &now);
	for (int64_t ago = 100; ago >= 0; ago--)
		publisher_wall(publisher, now.raw_ns - ago * beat_ns,
			       now.ticks - ago * beat_ns - MIN(ago, 3) * slew_ns, 50);
	publish_exact(raw_now(), CLUSTER_OFFSET_NS);
	cr_assert_eq(wall_at(now.raw_ns + 1000 * beat_ns, &wall), 0);
	cr_expect_leq(wall.earliest, now.ticks + 1000 * beat_ns);
	cr_expect_geq(wall.latest, now.ticks + 1000 * (beat_ns + slew_ns));
}

Test(instant, a_wait_never_ends_early_and_tells_its_lateness)
{
	struct sonde_wake wake;

	for (int64_t ahead_ns = -NS_PER_MS; ahead_ns < 6 * NS_PER_MS; ahead_ns += 700 * NS_PER_US) {
		int64_t due_ns = raw_now() + ahead_ns;

		publish_exact(raw_now(), CLUSTER_OFFSET_NS);
		cr_assert_eq(sonde_wait_until(reader, due_ns + CLUSTER_OFFSET_NS, &wake), 0);
		cr_expect(wake.late_ns >= MAX(-ahead_ns, 0) && wake.late_ns <= raw_now() - due_ns);
		cr_expect_eq(wake.time.cluster_ns, due_ns + CLUSTER_OFFSET_NS + wake.late_ns);
	}
}

Test(instant, a_wait_outlasts_a_gap_but_needs_time_at_its_end)
{
	struct published_time none = {.state = SONDE_NO_TIME};
	int64_t now_ns = raw_now(), step_ns = 400 * NS_PER_MS;
	struct sonde_wake wake;

	cr_expect_eq(sonde_wait_until(reader, INT64_MAX, &wake), -ESTALE);
	publish_exact(now_ns, CLUSTER_OFFSET_NS);
	publisher_time(publisher, now_ns + step_ns, &none);
	publish_exact(now_ns + 2 * step_ns, CLUSTER_OFFSET_NS);
	publisher_time(publisher, now_ns + 4 * step_ns, &none);
	cr_expect_eq(sonde_wait_until(reader, now_ns + 5 * step_ns / 2 + CLUSTER_OFFSET_NS, &wake),
		     0);
	cr_expect_eq(sonde_wait_until(reader, now_ns + 5 * step_ns + CLUSTER_OFFSET_NS, &wake),
		     -ENODATA);
	cr_expect_geq(raw_now(), now_ns + 5 * step_ns - 2 * NS_PER_MS);
}

static void
ignore(UNUSED int number)
{
}

Test(instant, a_signal_ends_a_wait)
{
	struct sonde_wake wake;

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
	publish_exact(raw_now(), CLUSTER_OFFSET_NS);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
	cr_expect_eq(sonde_wait_until(reader, INT64_MAX, &wake), -EINTR);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

Test(instant, utc_is_given_across_a_leap_second_and_only_where_it_was_known)
{
	const int64_t midnight_ns = 1798761600 * NS_PER_S, ms = NS_PER_MS;
	int64_t start_ns = raw_now() - NS_PER_S;
	struct utc_reading reading = {start_ns, midnight_ns - 500 * ms, ms, 2 * ms, midnight_ns,
				      -1};
	struct published_time time = exact_time(start_ns, CLUSTER_OFFSET_NS);
	struct sonde_utc utc;

	publish_exact(start_ns - NS_PER_S, CLUSTER_OFFSET_NS);
	time.utc = &reading;
	publisher_time(publisher, start_ns, &time);
	publisher_time(publisher, raw_now(), &time);
	start_ns += CLUSTER_OFFSET_NS;

	cr_expect_eq(sonde_utc_at(reader, start_ns - 500 * ms, &utc), -ENOMSG);
	cr_assert_eq(sonde_utc_at(reader, start_ns + 200 * ms, &utc), 0);
	cr_expect_eq(utc.utc_ns, midnight_ns - 300 * ms);
	cr_expect_float_eq(utc.utc_ns - utc.earliest_ns, 1.1e6, 100);
	cr_expect_float_eq(utc.latest_ns - utc.utc_ns, 2.1e6, 100);
	cr_assert_eq(sonde_utc_at(reader, start_ns + 500 * ms, &utc), 0);
	cr_expect(utc.earliest_ns == midnight_ns - NS_PER_S && utc.latest_ns == midnight_ns);
	cr_assert_eq(sonde_utc_at(reader, start_ns + 700 * ms, &utc), 0);
	cr_expect_eq(utc.utc_ns, midnight_ns - 800 * ms);
	cr_expect_lt(utc.latest_ns - utc.earliest_ns, 4 * ms);
	cr_expect_eq(sonde_utc_at(reader, start_ns + 100 * NS_PER_S, &utc), -ERANGE);
	cr_expect_eq(sonde_utc_now(reader, &utc), 0);

	publish_exact(raw_now(), CLUSTER_OFFSET_NS);
	cr_expect_eq(sonde_utc_now(reader, &utc), -ENOMSG);
	cr_expect_eq(utc.utc_ns, 0);
}
