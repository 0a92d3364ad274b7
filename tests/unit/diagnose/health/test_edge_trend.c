/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "diagnose/health/edge_trend.h"

#define TICK_NS (NS_PER_S / 2)
#define QUICK_NS (5 * NS_PER_US)
#define SLOW_NS (600 * NS_PER_MS)

static struct edge_trend trend;
static struct edge_counts totals;
static int64_t now_ns;

/* Samples an edge of one path, whose recent median is rtt_ns. */
static struct edge_figures
run_ticks(int ticks, uint32_t exchanges_per_tick, int64_t rtt_ns)
{
	struct delay_summary rtt = {rtt_ns != DELAY_UNKNOWN, rtt_ns, rtt_ns, rtt_ns, rtt_ns};
	struct edge_record recent = {.completed = 4 * exchanges_per_tick,
				     .rtt = rtt,
				     .path_count = 1,
				     .paths = {{.rtt = rtt}}};
	struct edge_figures figures = {0};

	for (int i = 0; i < ticks; i++) {
		totals.begun = totals.sent = totals.completed += exchanges_per_tick;
		totals.paths[0].sent = totals.paths[0].completed = totals.completed;
		now_ns += TICK_NS;
		figures = edge_trend_add(&trend, &totals, &recent, 100 * NS_PER_MS, now_ns);
	}
	return figures;
}

Test(edge_trend, one_late_exchange_after_a_pause_is_no_lasting_delay)
{
	struct edge_figures figures;

	run_ticks(10, 5, QUICK_NS);
	run_ticks(5, 0, DELAY_UNKNOWN);
	figures = run_ticks(1, 1, SLOW_NS);
	cr_assert_eq(figures.rtt_ns, QUICK_NS);
	cr_assert_eq(figures.paths[0].rtt_ns, QUICK_NS);
}

Test(edge_trend, a_delay_counts_once_it_has_lasted_two_seconds)
{
	run_ticks(10, 5, QUICK_NS);
	cr_assert_eq(run_ticks(4, 1, SLOW_NS).paths[0].rtt_ns, QUICK_NS);
	cr_assert_eq(run_ticks(1, 1, SLOW_NS).paths[0].rtt_ns, SLOW_NS);
}

Test(edge_trend, a_delay_that_has_changed_is_remembered_for_four_seconds)
{
	cr_assert_eq(run_ticks(30, 5, SLOW_NS).paths[0].earlier_rtt_ns, DELAY_UNKNOWN);
	cr_assert_eq(run_ticks(8, 5, QUICK_NS).paths[0].earlier_rtt_ns, SLOW_NS);
	cr_assert_eq(run_ticks(1, 5, QUICK_NS).paths[0].earlier_rtt_ns, DELAY_UNKNOWN);
}

Test(edge_trend, a_delay_is_new_on_a_path_that_was_dead)
{
	run_ticks(10, 5, QUICK_NS);
	run_ticks(30, 0, DELAY_UNKNOWN);
	cr_assert_eq(run_ticks(8, 5, SLOW_NS).paths[0].earlier_rtt_ns, QUICK_NS);
	cr_assert_eq(run_ticks(1, 5, SLOW_NS).paths[0].earlier_rtt_ns, DELAY_UNKNOWN);
}
