/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>

#include "base/nanotime.h"
#include "sched/throttle/counter_rate.h"
#include "seeded.h"

#define CAPACITY 12.5e9
#define MS NS_PER_MS

/* A true flow of bytes, the counter that shows it now and then, and a reader with jitter. */
static struct {
	struct counter_rate rate;
	struct seeded random;
	int64_t now_ns, update_ns, next_update_ns, next_read_ns;
	double bytes;
	uint64_t shown, mask;
	int64_t read_interval_ns;
	bool is_gone;
	bool lags; /* a read shows the count as of the read before */
	uint64_t shown_before;
} rig;

/* Of the readings, as shares of the capacity. */
struct range {
	double least, most;
	int unknown;
};

static void
start(int64_t update_ns)
{
	struct seeded random = rig.random.state != 0 ? rig.random : seeded_start("counter_rate", 3);

	memset(&rig, 0, sizeof(rig));
	rig.rate = (struct counter_rate){.smoothing_ns = 60 * MS, .most_per_s = CAPACITY};
	rig.random = random;
	rig.update_ns = update_ns;
	rig.read_interval_ns = 10 * MS;
	rig.next_update_ns = update_ns / 7;
	rig.mask = UINT64_MAX;
	rig.bytes = 1e15;
	rig.shown = rig.shown_before = (uint64_t)rig.bytes;
}

static struct range
run(double load, int64_t span_ns)
{
	const int64_t step_ns = 50 * NS_PER_US;
	struct range range = {INFINITY, -INFINITY, 0};

	for (int64_t end_ns = rig.now_ns + span_ns; rig.now_ns < end_ns; rig.now_ns += step_ns) {
		rig.bytes += load * CAPACITY * (double)step_ns / NS_PER_S;
		if (rig.now_ns >= rig.next_update_ns) {
			rig.shown = (uint64_t)rig.bytes;
			rig.next_update_ns += rig.update_ns;
		}
		if (rig.now_ns < rig.next_read_ns)
			continue;
		rig.next_read_ns = (rig.now_ns / rig.read_interval_ns + 1) * rig.read_interval_ns +
				   (int64_t)seeded_below(&rig.random, 300 * NS_PER_US);
		if (rig.is_gone)
			counter_rate_miss(&rig.rate, rig.now_ns);
		else
			counter_rate_add(&rig.rate, rig.now_ns,
					 (rig.lags ? rig.shown_before : rig.shown) & rig.mask);
		rig.shown_before = rig.shown;

		double reading = counter_rate_get(&rig.rate, rig.now_ns) / CAPACITY;

		range.unknown += isnan(reading) != 0;
		range.least = fmin(range.least, reading);
		range.most = fmax(range.most, reading);
	}
	return range;
}

static void
assert_reads(double load, int64_t span_ns, double tolerance)
{
	struct range seen = run(load, span_ns);

	cr_assert(seen.unknown == 0 && seen.least >= load - tolerance &&
			  seen.most <= load + tolerance,
		  "%.2f, updated every %.1f ms, read as %.3f to %.3f with %d unknown", load,
		  (double)rig.update_ns / MS, seen.least, seen.most, seen.unknown);
}

Test(counter_rate, follows_large_and_small_steps_within_90_ms)
{
	static const double loads[] = {0.97, 0.1, 0.8, 0.87, 0.92, 0, 0.96, 0};

	start(0);
	run(0, 2 * NS_PER_S);
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		run(loads[i], 90 * MS);
		assert_reads(loads[i], 203 * MS, 0.002);
	}
}

Test(counter_rate, follows_a_small_step_through_the_noise_of_updates_within_100_ms)
{
	start(1300 * NS_PER_US);
	for (int i = 0; i < 20; i++) {
		run(0.875, 703 * MS);
		cr_assert_lt(run(0.925, 100 * MS).most, 0.95);
		assert_reads(0.925, 200 * MS, 0.024);
	}
}

Test(counter_rate, is_steady_however_the_updates_beat_against_the_reads)
{
	for (int64_t update_ns = MS; update_ns < 2500 * MS;
	     update_ns += update_ns / (update_ns < 25 * MS ? 50 : 5)) {
		start(update_ns);
		run(0.8, MAX(NS_PER_S, 3 * rig.update_ns));
		assert_reads(0.8, MAX(3 * NS_PER_S, 20 * update_ns), 0.03);
	}
}

Test(counter_rate, a_slow_counter_is_unknown_at_first_and_never_spikes)
{
	struct range seen;

	start(NS_PER_S);
	seen = run(0.5, 4 * NS_PER_S);
	cr_assert(seen.unknown > 100 && seen.least > 0.49 && seen.most < 0.51);
	run(0, 4 * NS_PER_S);
	assert_reads(0, 10 * NS_PER_S, 0);
	cr_assert_lt(run(0.5, 4 * NS_PER_S).most, 0.51);
	assert_reads(0.5, NS_PER_S, 0.02);
}

Test(counter_rate, wraps_resets_and_leaps_leave_no_mark)
{
	start(0);
	rig.mask = UINT32_MAX;
	run(0.9, NS_PER_S);
	assert_reads(0.9, 3 * NS_PER_S, 0.005);

	start(0);
	run(0.6, NS_PER_S);
	rig.bytes = 0;
	assert_reads(0.6, NS_PER_S, 0.005);
	rig.bytes += 1e14;
	assert_reads(0.6, NS_PER_S, 0.005);
	rig.mask = 0;
	assert_reads(0.6, 10 * MS, 0.005);
	rig.mask = UINT64_MAX;
	assert_reads(0.6, NS_PER_S, 0.005);
}

Test(counter_rate, a_load_far_over_the_stated_capacity_is_believed)
{
	start(0);
	run(20, NS_PER_S);
	assert_reads(20, NS_PER_S, 0.1);
}

Test(counter_rate, a_counter_that_vanishes_is_unknown_until_it_is_back)
{
	struct range seen;

	start(0);
	run(0.7, NS_PER_S);
	rig.is_gone = true;
	assert_reads(0.7, 30 * MS, 0.005);
	run(0.7, 40 * MS);
	cr_assert_eq(run(0.7, NS_PER_S).unknown, 100);
	rig.is_gone = false;
	seen = run(0.7, NS_PER_S);
	cr_assert(seen.unknown < 10 && seen.least > 0.69 && seen.most < 0.71);
	cr_assert(isnan(counter_rate_get(&rig.rate, rig.now_ns + 2 * NS_PER_S)),
		  "the reads stopped");
}

Test(counter_rate, a_count_that_keeps_falling_has_no_rate)
{
	start(0);
	run(0.7, NS_PER_S);
	run(-0.1, 30 * MS);
	cr_assert_eq(run(-0.1, NS_PER_S).unknown, 100);
}

static void
stall(double load, int64_t span_ns)
{
	rig.next_read_ns = rig.now_ns + span_ns;
	run(load, span_ns);
}

/* The highest reading of a steady load by a reader that is stopped for most of the time. */
static double
most_when_starved(double load, int64_t longest_stall_ns)
{
	double most = run(load, 3 * NS_PER_S).most;

	for (int i = 0; i < 20; i++) {
		stall(load, longest_stall_ns / 2 + seeded_below(&rig.random, longest_stall_ns / 2));
		most = fmax(most, run(load, 30 * MS + seeded_below(&rig.random, 200 * MS)).most);
	}
	return most;
}

Test(counter_rate, stalls_of_the_reader_make_no_spike)
{
	static const int64_t updates_ns[] = {0, 30 * MS, 100 * MS, 250 * MS, NS_PER_S};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(updates_ns); i++)
		for (int64_t stall_ns = 100 * MS; stall_ns < NS_PER_S; stall_ns *= 3) {
			start(updates_ns[i / 2]);
			rig.lags = i % 2;

			double most = most_when_starved(0.6, stall_ns);

			cr_expect(most > 0.55 && most < 0.8,
				  "%.3f: updates %ld, stalls %ld, lag %d", most, rig.update_ns / MS,
				  stall_ns / MS, rig.lags);
		}
}

Test(counter_rate, slow_reads_make_no_spike_however_the_updates_beat_against_them)
{
	for (int64_t update_ns = MS; update_ns < 1100 * MS; update_ns += update_ns / 6) {
		start(update_ns);
		rig.read_interval_ns = 100 * MS;

		double most = run(0.7, 20 * NS_PER_S).most;

		cr_expect(most > 0.67 && most < 0.8, "%.3f: updates %ld", most, update_ns / MS);
	}
}

Test(counter_rate, is_prompt_as_soon_as_the_reads_speed_up)
{
	static const double loads[] = {0.97, 0.1, 0.87, 0, 0.92};

	start(0);
	for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
		rig.read_interval_ns = 100 * MS;
		run(0.5, i > 0 ? 600 * MS : 1500 * MS);
		assert_reads(0.5, 1033 * MS, 0.01);
		rig.read_interval_ns = 10 * MS;
		rig.next_read_ns = rig.now_ns;
		run(loads[i], 90 * MS);
		assert_reads(loads[i], 200 * MS, 0.005);
	}
}
