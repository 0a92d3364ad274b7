/* SPDX-License-Identifier: BSD-3-Clause */
/* A reducer and a tracker on exchanges that no engine of ours would make. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "base/nanotime.h"
#include "estimate/edge_tracker.h"
#include "estimate/reducer.h"
#include "fit_defaults.h"
#include "seeded.h"

#define RECORDS_MAX 16
#define START_NS (1000 * NS_PER_S + 17)
#define DELAY_NS 2000

static struct reducer *reducer;
static struct edge_tracker *tracker;
static struct edge_record records[RECORDS_MAX];
static unsigned record_count;

static void
keep_record(UNUSED void *context, const struct edge_record *record)
{
	records[record_count++ % RECORDS_MAX] = *record;
	if (record->has_offset)
		cr_assert_leq(record->offset.drift_lo_ppb, record->offset.drift_hi_ppb);
}

static void
start(void)
{
	struct fit_settings settings = fit_settings_default();

	reducer = reducer_create(&settings);
	tracker = edge_tracker_create(&settings, &(struct edge_record){.src = "a"}, keep_record,
				      NULL);
	record_count = 0;
}

static void
stop(void)
{
	edge_tracker_destroy(tracker);
	reducer_destroy(reducer);
}

TestSuite(edge_tracker, .init = start, .fini = stop);

static void
pass_on(const struct slice *slice)
{
	if (slice != NULL)
		edge_tracker_add(tracker, slice);
}

static void
finish(void)
{
	pass_on(reducer_flush(reducer));
	edge_tracker_flush(tracker);
}

/* 50 ppm */
static int64_t
true_offset_ns(int64_t t_ns)
{
	return 7 * NS_PER_S + t_ns / 20000;
}

static struct passage
passage_at(enum direction direction, int64_t t_ns, int64_t delay_ns)
{
	struct stamp src = {.ns = t_ns, .source = STAMP_USER}, dst = src;

	dst.ns += true_offset_ns(t_ns) + delay_sign(direction) * delay_ns;
	return direction == FORWARD ? (struct passage){src, dst} : (struct passage){dst, src};
}

static struct exchange
exchange_at(int64_t t_ns, int64_t turnaround_ns)
{
	struct exchange exchange = {.sent_ns = t_ns, .completed = true};

	for (int part = 0; part < 2; part++, t_ns += 20000) {
		exchange.passages[FORWARD][part] = passage_at(FORWARD, t_ns, DELAY_NS);
		exchange.passages[BACKWARD][part] =
			passage_at(BACKWARD, t_ns + turnaround_ns, DELAY_NS);
	}
	return exchange;
}

static void
add_clean(int64_t from_ns, int64_t for_ns)
{
	for (int64_t t_ns = from_ns; t_ns < from_ns + for_ns; t_ns += NS_PER_MS) {
		struct exchange exchange = exchange_at(t_ns, 50000);

		pass_on(reducer_add(reducer, &exchange));
	}
}

static void
expect_true(const struct offset *offset, int64_t within_ns)
{
	int64_t truth_ns = true_offset_ns(offset->t_ns);

	cr_expect(offset->lo_ns <= truth_ns && truth_ns <= offset->hi_ns);
	cr_expect(offset->drift_lo_ppb <= 50000 && 50000 <= offset->drift_hi_ppb);
	cr_expect_leq(llabs(offset->ns - truth_ns), within_ns);
}

static void
expect_true_records(unsigned count, int64_t within_ns)
{
	cr_assert_eq(record_count, count);
	for (unsigned i = 0; i < count; i++) {
		cr_assert_str_eq(records[i].status, "ok", "window %u: %s", i, records[i].status);
		expect_true(&records[i].offset, within_ns);
	}
}

Test(edge_tracker, windows_lie_end_to_end_from_the_first_exchange)
{
	add_clean(START_NS, 5 * NS_PER_S);
	add_clean(START_NS + 12 * NS_PER_S, NS_PER_S);
	finish();
	expect_true_records(3, 2);
	cr_expect_str_eq(records[0].src, "a");
	cr_expect_eq(records[0].start_ns, START_NS);
	cr_expect_eq(records[0].offset.t_ns, START_NS + 2 * NS_PER_S);
	cr_expect_eq(records[0].sent, 4000);
	cr_expect_eq(records[1].start_ns, records[0].end_ns);
	cr_expect_eq(records[1].sent, 1000);
	cr_expect_eq(records[2].start_ns, START_NS + 12 * NS_PER_S);
	cr_expect_eq(records[2].end_ns, START_NS + 12999 * NS_PER_MS + 1);
}

Test(edge_tracker, nothing_in_gives_nothing_out)
{
	struct offset offset;

	finish();
	cr_expect_eq(record_count, 0);
	cr_expect_eq(edge_tracker_live(tracker, &offset), FIT_NO_SAMPLES);
	cr_expect_not(edge_tracker_recent(tracker, &records[0]));
}

Test(edge_tracker, a_flush_midway_leaves_the_window_whole)
{
	add_clean(START_NS, 3990 * NS_PER_MS);
	pass_on(reducer_flush(reducer));
	add_clean(START_NS + 3990 * NS_PER_MS, NS_PER_S);
	expect_true_records(1, 2);
	cr_expect_eq(records[0].sent, 4000);
}

Test(edge_tracker, windows_start_again_when_time_goes_back)
{
	add_clean(START_NS, 6 * NS_PER_S);
	add_clean(START_NS - 500 * NS_PER_S, 4 * NS_PER_S);
	finish();
	expect_true_records(3, 2);
	cr_expect_eq(records[2].start_ns, START_NS - 500 * NS_PER_S);
}

Test(edge_tracker, each_exchange_may_hold_one_packet)
{
	for (int i = 0; i < 400; i++) {
		struct exchange exchange = {.sent_ns = START_NS + i * 20 * NS_PER_MS};

		exchange.passages[i % 2][0] = passage_at(i % 2, exchange.sent_ns, DELAY_NS);
		pass_on(reducer_add(reducer, &exchange));
	}
	finish();
	expect_true_records(2, 2);
	cr_expect_not(records[0].rtt.known);
	cr_expect_leq(llabs(records[1].one_way[BACKWARD].p50_ns - DELAY_NS), 3);
}

Test(edge_tracker, a_long_turnaround_puts_no_drift_into_the_round_trip)
{
	for (int i = 0; i < 100; i++) {
		struct exchange exchange =
			exchange_at(START_NS + i * 40 * NS_PER_MS, 20 * NS_PER_MS);

		pass_on(reducer_add(reducer, &exchange));
	}
	finish();
	expect_true_records(1, 2);
	cr_expect_leq(llabs(records[0].rtt.min_ns - 2 * DELAY_NS), 3);
	cr_expect_leq(llabs(records[0].rtt.max_ns - 2 * DELAY_NS), 3);
}

/* They seem to arrive before they left, yet no round trip is negative, so nothing shows them. */
static void
add_with_two_bad_stamps_each(int64_t period_ns, int64_t cadence_ns)
{
	for (int64_t t_ns = 0; t_ns < 8 * NS_PER_S; t_ns += cadence_ns) {
		struct exchange exchange = exchange_at(START_NS + t_ns, 50000);
		struct offset live;

		for (int part = 0; part < 2 && t_ns % period_ns == 0; part++)
			exchange.passages[FORWARD][part].rx.ns -= DELAY_NS + 1500;
		pass_on(reducer_add(reducer, &exchange));
		if (t_ns % period_ns == 0 && edge_tracker_live(tracker, &live) == FIT_OK)
			expect_true(&live, DELAY_NS);
	}
	finish();
	expect_true_records(2, DELAY_NS);
}

Test(edge_tracker, two_bad_stamps_in_every_slice_spoil_no_interval)
{
	add_with_two_bad_stamps_each(125 * NS_PER_MS, NS_PER_MS);
}

Test(edge_tracker, two_bad_stamps_in_every_pool_spoil_no_interval)
{
	add_with_two_bad_stamps_each(500 * NS_PER_MS, 100 * NS_PER_MS);
}

Test(edge_tracker, one_slice_full_of_bad_stamps_spoils_no_interval)
{
	for (int64_t t_ns = 0; t_ns < 4 * NS_PER_S; t_ns += NS_PER_MS) {
		struct exchange exchange = exchange_at(START_NS + t_ns, 50000);

		if (t_ns / (125 * NS_PER_MS) == 16)
			exchange.passages[FORWARD][0].rx.ns -= DELAY_NS + 1000;
		pass_on(reducer_add(reducer, &exchange));
	}
	finish();
	expect_true_records(1, 2);
}

static int64_t
wild_ns(struct seeded *random, int64_t usual_ns)
{
	const int64_t choices[] = {INT64_MIN, INT64_MAX, 0, (int64_t)seeded_next(random)};

	return seeded_chance(random, 0.02) ? choices[seeded_below(random, 4)] : usual_ns;
}

/* The sanitizers are the main judge. */
Test(edge_tracker, survives_any_numbers_and_recovers)
{
	struct seeded random = seeded_start("wild stamps", 1);
	struct offset live;

	for (int64_t i = 0; i < 30000; i++) {
		struct exchange exchange = exchange_at(START_NS + i * 10 * NS_PER_MS, 50000);

		if (i % 100 == 0)
			exchange.sent_ns = wild_ns(&random, exchange.sent_ns);
		exchange.path = (uint16_t)seeded_next(&random);
		for (int k = 0; k < 8; k++) {
			struct passage *passage = &exchange.passages[k / 4][k / 2 % 2];
			struct stamp *stamp = k % 2 ? &passage->tx : &passage->rx;

			stamp->nic_ns = stamp->ns = wild_ns(&random, stamp->ns);
			stamp->slack_ns = (uint32_t)wild_ns(&random, 0);
			stamp->source = STAMP_NIC;
		}
		pass_on(reducer_add(reducer, &exchange));
		if (i % 50 == 0)
			edge_tracker_live(tracker, &live);
	}
	add_clean(START_NS + 400 * NS_PER_S, 3 * NS_PER_S);
	cr_assert_eq(edge_tracker_live(tracker, &live), FIT_OK);
	expect_true(&live, 3);
}
