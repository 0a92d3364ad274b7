/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "diagnose/health/drop_watch.h"

/* A NIC whose counters are read every ten seconds. */
static struct {
	struct drop_watch watch;
	struct nic_sample counters;
	int64_t now_ns;
} port = {.counters.known = DROP_WATCH_COUNTERS};

/* Returns the drops that were counted. `counter` rises at this rate meanwhile. */
static unsigned int
pass(int seconds, bool up, enum nic_counter counter, int per_s)
{
	unsigned int drops = 0;
	enum drop_sign sign;

	for (int tick = 0; tick < 4 * seconds; tick++, port.now_ns += NS_PER_S / 4) {
		port.counters.values[counter] += tick % 4 == 0 ? per_s : 0;
		if (port.now_ns % DROP_WATCH_SAMPLE_NS == 0)
			drop_watch_see_counters(&port.watch, &port.counters, port.now_ns);
		drop_watch_see_link(&port.watch, up, !up);
		drops += drop_watch_tick(&port.watch, !up, &sign);
	}
	return drops;
}

static unsigned int
rest(int seconds)
{
	return pass(seconds, true, NIC_LINK_DOWNS, 0);
}

Test(drop_watch, one_drop_with_every_sign_is_one_whenever_the_counters_are_read)
{
	port.counters.values[NIC_LINK_DOWNS] = 200;
	cr_assert_eq(rest(30), 0);
	for (int i = 0; i < 20; i++) {
		port.counters.values[NIC_SYMBOL_ERRORS] += 5000;
		cr_assert_eq(pass(1, false, NIC_LINK_DOWNS, 1), 0);
		cr_assert_eq(rest(2), 1);
		drop_watch_see_outage(&port.watch);
		cr_assert_eq(rest(i < 10 ? 18 : 58), 0);
	}
}

Test(drop_watch, drops_between_two_looks_count_and_a_reset_counter_does_not)
{
	rest(1);
	cr_assert_eq(pass(3, true, NIC_LINK_DOWNS, 1) + rest(10), 3);
	port.counters.values[NIC_LINK_DOWNS] = 0;
	cr_assert_eq(rest(30), 0);
	cr_assert_eq(pass(1, true, NIC_LINK_DOWNS, 1) + rest(10), 1);
}

Test(drop_watch, a_link_that_comes_late_or_stays_away_has_not_dropped)
{
	cr_assert_eq(pass(30, false, NIC_LINK_DOWNS, 0) + rest(30), 0);
	cr_assert_eq(pass(600, false, NIC_SYMBOL_ERRORS, 1000), 0);
	cr_assert_eq(rest(60), 1);
}

Test(drop_watch, errors_count_above_their_limits_and_a_burst_counts_once)
{
	rest(1);
	for (int hour = 0; hour < 3; hour++)
		cr_assert_eq(pass(100, true, NIC_SYMBOL_ERRORS, 1) + rest(3600), 0);
	cr_assert_eq(pass(130, true, NIC_SYMBOL_ERRORS, 1) + rest(60), 1);
	cr_assert_eq(pass(20, true, NIC_SYMBOL_ERRORS, 1000) + rest(60), 1);
	cr_assert_eq(pass(80, true, NIC_SYMBOL_ERRORS, 1000) + rest(60), 3);
	cr_assert_eq(pass(5, true, NIC_LINK_RECOVERIES, 1) + rest(100), 0);
	cr_assert_eq(pass(6, true, NIC_LINK_RECOVERIES, 1) + rest(100), 1);

	cr_assert_eq(pass(20, true, NIC_RX_ERRORS, 1000) + rest(100), 0);
	port.counters.known &= ~NIC_COUNTER_BIT(NIC_SYMBOL_ERRORS);
	cr_assert_eq(pass(300, true, NIC_RX_ERRORS, 5) + rest(100), 0);
	cr_assert_eq(pass(20, true, NIC_RX_ERRORS, 1000) + rest(100), 1);
}
