/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <glib.h>

#include "base/phrase.h"
#include "check/card.h"

#define WINDOWS 4

static struct edge_record windows[WINDOWS];
static struct card_end ends[CARD_ENDS];

static void
run_sound_card(void)
{
	for (int i = 0; i < WINDOWS; i++)
		windows[i] = (struct edge_record){
			.has_offset = true,
			.offset = {0, i - 1, -300, 300, 0.5, -40, 40},
			.sent = 1000,
			.rtt = {true, 40},
			.tx_source = {STAMP_NIC, STAMP_NIC},
			.rx_source = {STAMP_NIC, STAMP_NIC},
		};
	ends[0] = (struct card_end){"udp:a", .mtu_bytes = {9000, 9000, 9000}};
	ends[1] = (struct card_end){"udp:b"};
}

TestSuite(card, .init = run_sound_card);

/* The checks that fail, as "name: found" on a line each. */
static void
expect_failures(const char *expected)
{
	g_autoptr(GString) failed = g_string_new(NULL);
	json_auto_t *checks = json_array();
	struct card_tally tally = {0};
	json_t *check;
	size_t i;

	for (i = 0; i < WINDOWS; i++)
		card_tally_add(&tally, &windows[i]);
	card_judge(&tally, ends, STAMP_NIC, checks);
	json_array_foreach(checks, i, check)
		if (!flag_of(check, "ok"))
			g_string_append_printf(failed, "%s: %s\n", text_of(check, "check"),
					       text_of(check, "found"));
	cr_assert(g_pattern_match_simple(expected, failed->str), "%s", failed->str);
}

Test(card, a_rough_start_passes)
{
	windows[0] = (struct edge_record){.status = "no_samples", .sent = 100, .lost = {100}};
	windows[1].tx_source[FORWARD] = STAMP_KERNEL;
	windows[1].lost[FORWARD] = 500;
	expect_failures("");
}

Test(card, any_interval_that_misses_fails)
{
	windows[0].offset.lo_ns = 1;
	windows[1].offset.hi_ns = -1;
	windows[2].offset.drift_lo_ppb = 0.1;
	expect_failures("intervals: 1 of 4 held the truth; offsets were -1 to +2 ns*");
}

Test(card, worse_stamps_name_their_port_and_direction)
{
	windows[2].rx_source[FORWARD] = STAMP_KERNEL;
	expect_failures("stamps: udp:b has nic stamps on transmit and kernel on receive, but "
			"--stamps is nic\n");
}

Test(card, a_window_without_an_estimate_fails)
{
	windows[2] = (struct edge_record){.status = "infeasible", .rtt = {true, -7}};
	expect_failures(
		"estimates: 3 of 4 windows*infeasible\nround_trip: the shortest took -7 ns\n");
}

Test(card, no_estimate_at_all_fails)
{
	memset(windows, 0, sizeof(windows));
	expect_failures("estimates: *");
}

Test(card, loss_fails)
{
	windows[3].lost[BACKWARD] = 37;
	expect_failures("loss: 37 of 18000 packets were lost\n");
}

Test(card, only_counters_that_rise_fail)
{
	json_auto_t *first = json_pack("{si si}", "tx_stamp_missing", 9, "tx_stamp_stale", 1);
	json_auto_t *last = json_pack("{si si}", "tx_stamp_missing", 9, "tx_stamp_stale", 3);

	ends[1].counters_first = first;
	ends[1].counters_last = last;
	expect_failures("stamp_counters: tx_stamp_stale of udp:b rose by 2\n");
}

Test(card, an_mtu_that_changes_for_the_run_fails)
{
	ends[0].mtu_bytes[1] = 1500;
	expect_failures("mtu: the MTU of udp:a was 9000 before, 1500 during and 9000 after\n");
}
