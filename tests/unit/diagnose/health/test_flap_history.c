/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "diagnose/health/flap_history.h"

#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)

static const struct flap_limits limits = {3, 10 * MINUTE_NS, 5, MINUTE_NS};

/* Returns the hold that the last of them leaves. */
static int64_t
drop(struct flap_history *history, int count, int64_t gap_ns, int64_t *now_ns)
{
	for (int i = 0; i < count; i++)
		flap_history_add_drop(history, &limits, *now_ns += gap_ns);
	return flap_history_hold_left_ns(history, *now_ns);
}

Test(flap_history, three_drops_in_ten_minutes_or_five_in_a_day)
{
	struct flap_history quick = {0}, slow = {0}, rare = {0};
	int64_t now_ns = 0;

	cr_assert_eq(drop(&quick, 2, 5 * MINUTE_NS, &now_ns), 0);
	cr_assert_eq(drop(&quick, 1, 5 * MINUTE_NS, &now_ns), MINUTE_NS);
	cr_assert_eq(flap_history_hold_left_ns(&quick, now_ns + MINUTE_NS), 0);
	cr_assert_eq(drop(&slow, 4, 6 * MINUTE_NS, &now_ns), 0);
	cr_assert_eq(drop(&slow, 1, 20 * HOUR_NS, &now_ns), MINUTE_NS);
	for (int i = 0; i < 100; i++)
		cr_assert_eq(drop(&rare, 1, 7 * HOUR_NS, &now_ns), 0);
}

Test(flap_history, the_hold_grows_with_the_record_and_a_quiet_day_wipes_that)
{
	struct flap_history history = {0};
	int64_t now_ns = 0;

	cr_assert_eq(drop(&history, 7, 20 * NS_PER_S, &now_ns), 2 * MINUTE_NS);
	cr_assert_eq(drop(&history, 1, HOUR_NS, &now_ns), 4 * MINUTE_NS);
	cr_assert_eq(drop(&history, 10000, NS_PER_S, &now_ns), 24 * HOUR_NS);
	cr_assert_not(flap_history_is_spent(&history, now_ns + 47 * HOUR_NS));
	cr_assert_eq(drop(&history, 1, 49 * HOUR_NS, &now_ns), 0);
	cr_assert_eq(drop(&history, 2, NS_PER_S, &now_ns), MINUTE_NS);
}

Test(flap_history, an_outage_is_not_quiet_and_begins_no_hold)
{
	struct flap_history history = {0};
	int64_t now_ns = 0;

	drop(&history, 3, NS_PER_S, &now_ns);
	for (int i = 0; i < 600; i++)
		flap_history_still_out(&history, now_ns += NS_PER_S);
	cr_assert_eq(flap_history_hold_left_ns(&history, now_ns), MINUTE_NS);
	flap_history_still_out(&history, now_ns += 2 * MINUTE_NS);
	cr_assert_eq(flap_history_hold_left_ns(&history, now_ns), 0);
}

Test(flap_history, a_clock_that_went_back_does_not_lengthen_the_hold)
{
	struct flap_history history = {0};
	int64_t now_ns = 1000 * HOUR_NS;

	drop(&history, 3, NS_PER_S, &now_ns);
	flap_history_shift(&history, -now_ns, 10 * NS_PER_S);
	cr_assert_eq(flap_history_hold_left_ns(&history, 10 * NS_PER_S), 50 * NS_PER_S);
	flap_history_shift(&history, HOUR_NS, 0);
	cr_assert_eq(flap_history_hold_left_ns(&history, 0), MINUTE_NS);
}
