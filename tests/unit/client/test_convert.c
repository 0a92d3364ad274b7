/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <string.h>

#include "client/segment.h"
#include "fixture.h"
#include "seeded.h"

TestSuite(convert, .init = fixture_start, .fini = fixture_stop);

static struct published_time
random_time(struct seeded *random, int64_t from_ns)
{
	struct published_time time = exact_time(from_ns - seeded_below(random, 3 * NS_PER_S),
						CLUSTER_OFFSET_NS + seeded_below(random, NS_PER_S));

	time.model.lo_ns -= seeded_below(random, 500);
	time.model.hi_ns += seeded_below(random, 500);
	time.model.drift_ppb = seeded_uniform(random, -1e6, 1e6);
	time.model.drift_lo_ppb = time.model.drift_ppb - seeded_uniform(random, 0, 2000);
	time.model.drift_hi_ppb = time.model.drift_ppb + seeded_uniform(random, 0, 2000);
	time.max_wander_ppb_per_s = 100;
	return time;
}

Test(convert, bounds_enclose_the_model_and_little_more)
{
	struct seeded random = seeded_start("convert", 1);
	struct published_time times[400];
	int64_t period_ns = 250 * NS_PER_MS, start_ns = raw_now();

	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		times[i] = random_time(&random, start_ns + i * period_ns);
		publisher_time(publisher, start_ns + i * period_ns, &times[i]);
	}
	for (int trial = 0; trial < 200000; trial++) {
		size_t i = seeded_below(&random, ARRAY_SIZE(times));
		int64_t edges_ns[] = {0, period_ns - 1, seeded_below(&random, period_ns)};
		int64_t stamp = start_ns + i * period_ns + edges_ns[MIN(trial % 16, 2)];
		struct offset model = offset_carry(&times[i].model, stamp, 100);
		struct sonde_time time;
		int rc = sonde_convert(reader, SONDE_CLOCK_LOCAL, stamp, &time);
		int64_t below_ns = stamp + model.lo_ns - time.earliest_ns;
		int64_t above_ns = time.latest_ns - (stamp + model.hi_ns);

		if (rc < 0 || MIN(below_ns, above_ns) < 0 || MAX(below_ns, above_ns) > 6 ||
		    llabs(time.cluster_ns - stamp - model.ns) > 2)
			cr_assert_fail("trial %d: %d, %ld below, %ld above", trial, rc, below_ns,
				       above_ns);
	}
}

Test(convert, a_batch_equals_single_calls)
{
	struct seeded random = seeded_start("batch", 1);
	int64_t start_ns = raw_now(), stamps[2000];
	struct sonde_time times[ARRAY_SIZE(stamps)], single;

	for (int i = 0; i < 10; i++) {
		struct published_time time = random_time(&random, start_ns + i * NS_PER_S);

		publisher_time(publisher, start_ns + i * NS_PER_S, &time);
	}
	for (size_t i = 0; i < ARRAY_SIZE(stamps); i++)
		stamps[i] = start_ns + i * 5 * NS_PER_MS + seeded_below(&random, 20 * NS_PER_MS);
	cr_assert_eq(sonde_convert_batch(reader, SONDE_CLOCK_LOCAL, stamps, 2000, times), 2000);
	for (size_t i = 0; i < ARRAY_SIZE(stamps); i++) {
		sonde_convert(reader, SONDE_CLOCK_LOCAL, stamps[i], &single);
		if (memcmp(&single, &times[i], offsetof(struct sonde_time, state)) != 0 ||
		    times[i].state != SONDE_IN_SYNC)
			cr_assert_fail("stamp %zu", i);
	}
}

Test(convert, each_stamp_gets_the_state_of_its_time)
{
	int64_t now_ns = raw_now(), ms = NS_PER_MS;
	struct published_time holdover = exact_time(now_ns, 7), none = {.state = SONDE_NO_TIME};
	const int64_t stamps[] = {-1,
				  now_ns - 41 * ms,
				  now_ns - 35 * ms,
				  now_ns - 25 * ms,
				  now_ns - 24 * ms,
				  now_ns - 16 * ms,
				  now_ns - 15 * ms,
				  INT64_MAX};
	const enum sonde_state states[] = {SONDE_NOT_PLACED, SONDE_NOT_PLACED, SONDE_NO_TIME,
					   SONDE_IN_SYNC,    SONDE_IN_SYNC,    SONDE_HOLDOVER,
					   SONDE_STALE,      SONDE_NOT_PLACED};
	struct sonde_time times[ARRAY_SIZE(stamps)];

	holdover.state = SONDE_HOLDOVER;
	holdover.timescale_id = 2;
	holdover.expires_raw_ns = now_ns - 15 * ms;
	publisher_time(publisher, now_ns - 40 * ms, &none);
	publish_exact(now_ns - 30 * ms, 5);
	publisher_time(publisher, now_ns - 20 * ms, &holdover);
	for (int second = 0; second < 60; second++)
		publish_exact(now_ns + second * NS_PER_S, 0);

	cr_assert_eq(sonde_convert_batch(reader, SONDE_CLOCK_LOCAL, stamps, 8, times), 3);
	for (size_t i = 0; i < ARRAY_SIZE(stamps); i++)
		cr_expect_eq(times[i].state, states[i], "%zu: %d", i, times[i].state);
	cr_expect_eq(times[4].cluster_ns, stamps[4] + 5);
	cr_expect_eq(times[5].cluster_ns, stamps[5] + 7);
	cr_expect_eq(times[5].timescale_id, 2);
	cr_expect_eq(times[6].latest_ns, 0);
	cr_expect_eq(sonde_convert(reader, 3, now_ns, times), -EINVAL);
}

Test(convert, old_models_make_way)
{
	int64_t start_ns = raw_now();
	struct sonde_time time;

	for (int i = 0; i < 3 * MODEL_SLOTS; i++)
		publish_exact(start_ns + i, i);
	cr_expect_lt(sonde_convert(reader, SONDE_CLOCK_LOCAL, start_ns + MODEL_SLOTS, &time), 0);
	cr_assert_eq(sonde_convert(reader, SONDE_CLOCK_LOCAL, start_ns + 4200, &time), 0);
	cr_expect_eq(time.cluster_ns, start_ns + 2 * 4200);
}

Test(convert, now_holds_still_rather_than_going_back)
{
	struct published_time behind = exact_time(raw_now(), 0), other = behind;
	struct sonde_time first = read_while_publishing(exact_time(raw_now(), CLUSTER_OFFSET_NS));
	struct sonde_time second = read_while_publishing(behind);
	char name[SONDE_NAME_SIZE];
	uint64_t id;

	cr_expect_eq(second.cluster_ns, first.cluster_ns);
	cr_expect_eq(second.latest_ns, first.cluster_ns);
	cr_expect_leq(second.earliest_ns, raw_now());

	other.timescale_id = 2;
	other.reference = "gpu02";
	cr_expect_lt(read_while_publishing(other).cluster_ns, CLUSTER_OFFSET_NS);
	cr_expect_eq(sonde_reference(reader, name, &id), 0);
	cr_expect_str_eq(name, "gpu02");
	cr_expect_eq(id, 2);
	cr_expect_eq(read_while_publishing(behind).cluster_ns, first.cluster_ns);
}

Test(convert, a_long_name_loses_its_domain_and_then_its_end)
{
	struct published_time time = exact_time(raw_now(), 0);
	char name[SONDE_NAME_SIZE], full[NODE_NAME_SIZE] = "";
	uint64_t id;

	time.reference = memset(full, 'n', sizeof(full) - 1);
	read_while_publishing(time);
	cr_expect_eq(sonde_reference(reader, name, &id), 0);
	cr_expect_eq(strlen(name), SONDE_NAME_SIZE - 1);

	full[5] = '.';
	time.timescale_id++;
	read_while_publishing(time);
	cr_expect_eq(sonde_reference(reader, name, &id), 0);
	cr_expect_str_eq(name, "nnnnn");
}

Test(convert, a_silent_daemon_is_stale)
{
	struct sonde_time time;

	cr_expect_eq(sonde_now(reader, &time), -ESTALE);
	publish_exact(raw_now() - PUBLISHER_LEASE_NS, 0);
	cr_expect_eq(sonde_now(reader, &time), -ESTALE);
	cr_expect_eq(time.state, SONDE_STALE);
}

Test(convert, a_model_without_drift_bounds_gives_no_time)
{
	struct published_time time = exact_time(raw_now(), 0);

	time.model.drift_hi_ppb = NAN;
	cr_expect_eq(read_while_publishing(time).state, SONDE_NO_TIME);
}

Test(convert, throttle_advice_passes_through)
{
	struct sonde_advice advice;

	cr_expect_eq(sonde_throttle(reader, &advice), -ESTALE);
	publisher_throttle(publisher, SONDE_ACTION_DELAY_LAUNCH, 0.9234);
	cr_assert_eq(sonde_throttle(reader, &advice), 0);
	cr_expect_eq(advice.action, SONDE_ACTION_DELAY_LAUNCH);
	cr_expect_float_eq(advice.utilization, 0.9234, 1e-9);

	publisher_throttle(publisher, SONDE_ACTION_NONE, NAN);
	cr_assert_eq(sonde_throttle(reader, &advice), 0);
	cr_expect(isnan(advice.utilization));

	publisher_throttle(publisher, SONDE_ACTION_FALLBACK_CPU, 1);
	publisher_close(publisher);
	publisher = NULL;
	cr_expect_eq(sonde_throttle(reader, &advice), -ESTALE);
	cr_expect_eq(advice.action, SONDE_ACTION_NONE);
}
