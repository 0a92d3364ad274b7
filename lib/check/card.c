/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/card.h"

#include <glib.h>

#include "base/phrase.h"

#define LOSS_MAX 0.002 /* the daemon's default for a lossy edge */

void
card_tally_add(struct card_tally *tally, const struct edge_record *window)
{
	const struct offset *offset = &window->offset;

	if (!window->has_offset)
		g_strlcpy(tally->gap_status, window->status, sizeof(tally->gap_status));
	if (window->rtt.known && (!tally->has_rtt || window->rtt.min_ns < tally->rtt_min_ns))
		tally->rtt_min_ns = window->rtt.min_ns;
	tally->has_rtt |= window->rtt.known;
	if (tally->windows == 0 && !window->has_offset)
		return;
	/* In the first window the link comes up, and the ports try out their sources of stamps. */
	if (tally->windows++ > 0) {
		tally->packets += window->sent * DIRECTIONS * PACKETS_PER_TRIPLET;
		tally->lost += window->lost[FORWARD] + window->lost[BACKWARD] +
			       window->dropped[FORWARD] + window->dropped[BACKWARD];
	}
	if (!window->has_offset)
		return;
	for (int end = 0; end < CARD_ENDS; end++) {
		uint8_t tx = window->tx_source[end == 0 ? FORWARD : BACKWARD];
		uint8_t rx = window->rx_source[end == 0 ? BACKWARD : FORWARD];

		tally->tx_source[end] = tally->estimates < 2 ? tx : MIN(tally->tx_source[end], tx);
		tally->rx_source[end] = tally->estimates < 2 ? rx : MIN(tally->rx_source[end], rx);
	}
	if (tally->estimates++ == 0)
		tally->offset_min_ns = tally->offset_max_ns = offset->ns;
	tally->offset_min_ns = MIN(tally->offset_min_ns, offset->ns);
	tally->offset_max_ns = MAX(tally->offset_max_ns, offset->ns);
	tally->bound_max_ns =
		MAX(tally->estimates > 2 ? tally->bound_max_ns : 0, offset_error_bound_ns(offset));
	tally->misses += offset->lo_ns > 0 || offset->hi_ns < 0 || offset->drift_lo_ppb > 0 ||
			 offset->drift_hi_ppb < 0;
}

void
card_add_check(json_t *checks, const char *name, bool ok, json_t *found)
{
	json_array_append_new(checks, OBJECT({"check", json_string(name)}, {"ok", json_boolean(ok)},
					     {"found", found}));
}

static void
judge_stamps(const struct card_tally *tally, const struct card_end *ends, enum stamp_source least,
	     json_t *checks)
{
	for (int end = 0; end < CARD_ENDS; end++) {
		uint8_t tx = tally->tx_source[end], rx = tally->rx_source[end];
		bool ok = MIN(tx, rx) >= least;

		card_add_check(checks, "stamps", ok,
			       phrase("%s has %s stamps on transmit and %s on receive%s%s",
				      ends[end].port, stamp_source_names[tx],
				      stamp_source_names[rx], ok ? "" : ", but --stamps is ",
				      ok ? "" : stamp_source_names[least]));
	}
}

static void
judge_counters(const struct card_end *ends, json_t *checks)
{
	static const char *const names[] = {"tx_stamp_missing", "tx_stamp_stale",
					    "rx_stamp_missing"};
	g_autoptr(GString) rises = g_string_new(NULL);

	for (const struct card_end *end = ends; end < ends + CARD_ENDS; end++)
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			double rise = number_of(end->counters_last, names[i]) -
				      number_of(end->counters_first, names[i]);

			if (end->counters_first != NULL && rise > 0)
				g_string_append_printf(rises, ", %s of %s rose by %.0f", names[i],
						       end->port, rise);
		}
	card_add_check(
		checks, "stamp_counters", rises->len == 0,
		phrase("%s", rises->len > 0 ? rises->str + 2 : "no stamp was missing or stale"));
}

static void
judge_mtu(const struct card_end *end, json_t *checks)
{
	long long before = end->mtu_bytes[0], during = end->mtu_bytes[1], after = end->mtu_bytes[2];
	bool kept = (during == before || during == 0) && after == before;

	if (before > 0)
		card_add_check(
			checks, "mtu", kept,
			kept ? phrase("%s kept its MTU of %lld", end->port, before)
			     : phrase("the MTU of %s was %lld before, %lld during and %lld after",
				      end->port, before, during, after));
}

void
card_judge(const struct card_tally *tally, const struct card_end ends[CARD_ENDS],
	   enum stamp_source least, json_t *checks)
{
	/* The first window alone would leave the stamps and the loss unjudged. */
	bool whole = tally->estimates > 1 && tally->estimates == tally->windows;
	bool explained = !whole && tally->gap_status[0] != '\0';
	g_autofree char *share =
		tally->windows == 0
			? g_strdup("no window")
			: g_strdup_printf("%u of %u windows", tally->estimates, tally->windows);

	card_add_check(checks, "estimates", whole,
		       phrase("%s gave an estimate%s%s", share,
			      explained ? "; the last without one had the status " : "",
			      explained ? tally->gap_status : ""));
	if (tally->estimates > 0) {
		card_add_check(
			checks, "intervals", tally->misses == 0,
			phrase("%u of %u held the truth; offsets were %+lld to %+lld ns, and "
			       "bounds up to %lld ns",
			       tally->estimates - tally->misses, tally->estimates,
			       (long long)tally->offset_min_ns, (long long)tally->offset_max_ns,
			       (long long)tally->bound_max_ns));
		judge_stamps(tally, ends, least, checks);
		judge_counters(ends, checks);
		card_add_check(
			checks, "loss", (double)tally->lost <= LOSS_MAX * (double)tally->packets,
			phrase("%llu of %llu packets were lost", (unsigned long long)tally->lost,
			       (unsigned long long)tally->packets));
	}
	if (tally->has_rtt)
		card_add_check(checks, "round_trip", tally->rtt_min_ns > 0,
			       phrase("the shortest took %lld ns", (long long)tally->rtt_min_ns));
	for (int end = 0; end < CARD_ENDS; end++)
		judge_mtu(&ends[end], checks);
}
