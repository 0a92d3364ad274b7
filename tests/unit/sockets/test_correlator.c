/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>

#include "port/clock/correlator.h"
#include "seeded.h"

#define CADENCE_NS (800 * NS_PER_US)
#define CHRONY_SLEW (1.0 / 12)

/* A clock whose truth the test knows. Reading it takes time. */
static struct {
	struct seeded random;
	struct local_clock local;
	struct foreign_clock foreign;
	struct correlator *correlator;
	int64_t raw_ns;
	long double foreign_ns;
	double hz, rate_error, slew;
	int64_t bracket_ns;
	unsigned int converted, discarded, epochs;
	double squared_error, total_slack;
	uint8_t epoch;
} lab;

struct event {
	int64_t raw_ns;
	uint64_t ticks;
};

static void
pass(int64_t ns)
{
	lab.raw_ns += ns;
	lab.foreign_ns += ns * (1.0L + lab.rate_error + lab.slew);
}

static void
pass_up_to(int64_t ns)
{
	pass((int64_t)seeded_below(&lab.random, ns));
}

static struct event
take_stamp(void)
{
	uint64_t ticks = (uint64_t)(lab.foreign_ns * (lab.hz / 1e9L));

	return (struct event){lab.raw_ns, lab.foreign.mask ? ticks & lab.foreign.mask : ticks};
}

static int
read_clock(void *context UNUSED, struct clock_bracket *bracket)
{
	int64_t jitter_ns = lab.bracket_ns / 4;

	bracket->before_ns = lab.raw_ns;
	pass(jitter_ns);
	pass_up_to(seeded_chance(&lab.random, 0.02) ? 20 * NS_PER_US : 2 * jitter_ns);
	bracket->ticks = take_stamp().ticks;
	pass(jitter_ns);
	pass_up_to(2 * jitter_ns);
	bracket->after_ns = lab.raw_ns;
	return 0;
}

static int
read_slowly(void *context, struct clock_bracket *bracket)
{
	/* Stands for the pauses that correlator_create() makes. */
	if (lab.correlator == NULL)
		pass(10 * NS_PER_MS);
	return read_clock(context, bracket);
}

static void
set_up(void)
{
	lab.random = seeded_start("correlator", 1);
	lab.foreign = (struct foreign_clock){read_slowly, .hz = NS_PER_S, .source = STAMP_NIC};
	lab.raw_ns = 5000 * NS_PER_S;
	lab.foreign_ns = 1.8e15L;
	lab.hz = 1e9;
	lab.rate_error = 23e-6;
	lab.bracket_ns = 60;
}

static void
tear_down(void)
{
	correlator_destroy(lab.correlator);
}

TestSuite(correlator, .init = set_up, .fini = tear_down);

static void
check(struct event event)
{
	struct stamp stamp;
	int rc = correlator_convert(lab.correlator, event.ticks, &stamp);

	if (rc != 0) {
		cr_assert_not(stamp_taken(&stamp));
		lab.discarded++;
		return;
	}
	int64_t error_ns = stamp.ns - local_clock_from_raw(&lab.local, event.raw_ns);

	if (llabs(error_ns) > stamp.slack_ns)
		cr_assert_fail("off by %ld ns with a slack of %u", error_ns, stamp.slack_ns);
	lab.epochs += lab.converted > 0 && stamp.nic_epoch != lab.epoch;
	lab.epoch = stamp.nic_epoch;
	lab.converted++;
	lab.squared_error += (double)error_ns * (double)error_ns;
	lab.total_slack += stamp.slack_ns;
}

static void
probe(int count)
{
	for (int i = 0; i < count; i++) {
		pass_up_to(i % 3 ? 10 * NS_PER_US : 2 * CADENCE_NS);
		struct event event = take_stamp();

		pass_up_to(20 * NS_PER_US);
		correlator_read(lab.correlator);
		check(event);
	}
}

static void
settle(void)
{
	if (lab.correlator == NULL)
		cr_assert_eq(correlator_create(&lab.foreign, &lab.local, 100, &lab.correlator), 0);
	probe(1000);
	lab.converted = lab.discarded = lab.epochs = 0;
	lab.squared_error = lab.total_slack = 0;
}

static void
expect_tight(void)
{
	settle();
	probe(20000);
	cr_expect_eq(lab.discarded, 0);
	cr_expect_eq(lab.epochs, 0);
	cr_expect_lt(lab.total_slack / lab.converted, 0.8 * lab.bracket_ns);
	/* A single bracket's midpoint is off by a tenth of its width. */
	cr_expect_lt(sqrt(lab.squared_error / lab.converted), 0.04 * lab.bracket_ns);
}

Test(correlator, a_steady_clock_costs_little_more_than_half_a_bracket)
{
	lab.local = (struct local_clock){.offset_ns = -3 * NS_PER_S, .rate_error = 80e-6};
	expect_tight();
}

Test(correlator, a_long_slew_is_as_good_as_none)
{
	settle();
	lab.slew = -CHRONY_SLEW;
	expect_tight();
}

Test(correlator, ticks_wrap_at_48_bits)
{
	lab.foreign.mask = (UINT64_C(1) << 48) - 1;
	lab.foreign.hz = lab.hz = 427e6;
	lab.foreign_ns = lab.foreign.mask / 0.427L - 2e9L;
	lab.bracket_ns = 1000;
	expect_tight();
	cr_expect_lt(take_stamp().ticks, lab.foreign.mask / 2, "it never wrapped");
}

Test(correlator, an_unknown_rate_is_measured)
{
	lab.foreign.hz = 0;
	lab.hz = 156.25e6;
	lab.bracket_ns = 1000;
	expect_tight();
}

Test(correlator, a_clock_that_stands_still_is_refused)
{
	lab.rate_error = -1;
	cr_expect_eq(correlator_create(&lab.foreign, &lab.local, 100, &lab.correlator), -ETIME);
}

Test(correlator, a_stamp_needs_a_read_on_both_sides)
{
	struct stamp stamp;

	settle();
	pass(NS_PER_US);
	cr_expect_eq(correlator_convert(lab.correlator, take_stamp().ticks, &stamp), -ERANGE);
	cr_expect_eq(correlator_convert(lab.correlator, 12345, &stamp), -ERANGE);
}

Test(correlator, a_slew_may_start_and_stop_between_reads)
{
	settle();
	for (int i = 0; i < 2000; i++) {
		struct event events[3];

		for (int part = 0; part < 3; part++) {
			lab.slew = part == 1 ? (i % 2 ? CHRONY_SLEW : -CHRONY_SLEW) : 0;
			pass_up_to(CADENCE_NS >> (i % 13));
			events[part] = take_stamp();
			pass_up_to(CADENCE_NS >> (i % 11));
		}
		correlator_read(lab.correlator);
		for (int part = 0; part < 3; part++)
			check(events[part]);
		probe(12);
	}
	cr_expect_gt(lab.converted, 3 * lab.discarded);
}

Test(correlator, a_slew_may_turn_round_between_reads)
{
	for (int i = 0; i < 50; i++) {
		lab.slew = -CHRONY_SLEW;
		settle();
		pass(CADENCE_NS / 2);
		struct event at_the_turn = take_stamp();

		lab.slew = CHRONY_SLEW;
		pass(CADENCE_NS / 2);
		correlator_read(lab.correlator);
		check(at_the_turn);
		cr_assert_eq(lab.converted, 1);
	}
}

Test(correlator, slews_both_ways_need_not_cancel_out)
{
	for (int i = 0; i < 50; i++) {
		settle();
		lab.slew = CHRONY_SLEW;
		pass(CADENCE_NS);
		struct event at_the_turn = take_stamp();

		lab.slew = -CHRONY_SLEW;
		pass(CADENCE_NS - 20 * NS_PER_US);
		lab.slew = 0;
		correlator_read(lab.correlator);
		check(at_the_turn);
		cr_assert_eq(lab.converted, 1);
	}
}

Test(correlator, no_step_gives_a_wrong_stamp_even_one_converted_late)
{
	for (int64_t step_ns = 10; step_ns < 4000 * NS_PER_S; step_ns += step_ns / 3) {
		for (int sign = -1; sign <= 1; sign += 2) {
			settle();
			pass_up_to(CADENCE_NS);
			struct event before = take_stamp();

			pass_up_to(MIN(step_ns, CADENCE_NS));
			lab.foreign_ns += sign * step_ns;
			struct event after = take_stamp();

			pass_up_to(MIN(step_ns, CADENCE_NS));
			correlator_read(lab.correlator);
			for (int64_t end_ns = lab.raw_ns + 99 * NS_PER_MS; lab.raw_ns < end_ns;) {
				check(before);
				check(after);
				probe(1);
			}
			cr_assert(step_ns < NS_PER_MS || lab.discarded >= 100);
		}
	}
	expect_tight();
}

Test(correlator, the_epoch_follows_steps_and_steering)
{
	lab.bracket_ns = 1000;
	settle();
	probe(10000);
	cr_assert_eq(lab.epochs, 0);
	lab.foreign_ns += 30000;
	probe(10000);
	cr_assert_gt(lab.epochs, 0);

	settle();
	lab.slew = 10e-6;
	probe(5000);
	cr_assert_gt(lab.epochs, 0);
}

Test(correlator, a_step_changes_the_epoch_or_lies_within_the_nic_slack)
{
	unsigned int unseen = 0;

	for (int64_t step_ns = 20; step_ns < 20000; step_ns += step_ns / 8) {
		/* As usual, among slow reads, and during a stall; each both ways. */
		for (int round = 0; round < 6; round++) {
			int sign = round % 2 ? 1 : -1;
			struct stamp stamp;

			lab.bracket_ns = round < 4 ? 1000 : 60;
			settle();
			struct event before = take_stamp();

			correlator_read(lab.correlator);
			cr_assert_eq(correlator_convert(lab.correlator, before.ticks, &stamp), 0);
			lab.foreign_ns += sign * step_ns;
			lab.bracket_ns *= round / 2 == 1 ? 10 : 1;
			pass(round < 4 ? 0 : 500 * NS_PER_MS);
			probe(10);
			unseen += lab.epoch == stamp.nic_epoch;
			cr_assert(lab.epoch != stamp.nic_epoch || step_ns <= stamp.nic_slack_ns,
				  "a step of %ld ns is hidden", sign * step_ns);
		}
	}
	cr_expect_gt(unseen, 0);
}
