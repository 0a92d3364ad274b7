/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/flap_history.h"

#include <glib.h>

#include "base/nanotime.h"

#define DAY_NS (86400 * NS_PER_S)

const struct field flap_options[] = {
	{FIELD_OF("flap-drops", INTEGER, struct flap_limits, drops), "N",
	 "drops within --flap-window that make a link flapping; 0: no limit", .preset = "3",
	 .most = FLAP_DROPS_KEPT},
	{FIELD_OF("flap-window", DURATION, struct flap_limits, window_ns), "D",
	 "the span for --flap-drops", .preset = "10m", .least = NS_PER_S, .most = DAY_NS},
	{FIELD_OF("flap-daily-drops", INTEGER, struct flap_limits, daily_drops), "N",
	 "drops within a day that make a link flapping; 0: no limit", .preset = "5",
	 .most = FLAP_DROPS_KEPT},
	{FIELD_OF("flap-hold", DURATION, struct flap_limits, hold_ns), "D",
	 "how long a flapping link must be quiet, the first time", .preset = "1m",
	 .least = NS_PER_S, .most = DAY_NS},
	{0},
};

static const struct field drop_time[] = {{ELEMENT_OF(INTEGER, int64_t)}, {0}};

const struct field flap_history_fields[] = {
	{ARRAY_OF("drops_ns", drop_time, struct flap_history, drops_ns, count)},
	{FIELD_OF("quiet_since_ns", INTEGER, struct flap_history, quiet_since_ns)},
	{FIELD_OF("hold_ns", INTEGER, struct flap_history, hold_ns), .most = DAY_NS},
	{FIELD_OF("held", FLAG, struct flap_history, held)},
	{0},
};

/* Whether its last drops, so many of them, lie within the span. */
static bool
has_run(const struct flap_history *history, unsigned int drops, int64_t span_ns)
{
	const int64_t *end = history->drops_ns + history->count;

	return drops > 0 && history->count >= drops && end[-1] - *(end - drops) <= span_ns;
}

void
flap_history_add_drop(struct flap_history *history, const struct flap_limits *limits,
		      int64_t now_ns)
{
	bool was_held = flap_history_hold_left_ns(history, now_ns) > 0;

	if (flap_history_is_spent(history, now_ns))
		*history = (struct flap_history){0};
	while (history->count == FLAP_DROPS_KEPT ||
	       (history->count > 0 && now_ns - history->drops_ns[0] > DAY_NS))
		memmove(history->drops_ns, history->drops_ns + 1,
			--history->count * sizeof(history->drops_ns[0]));
	history->drops_ns[history->count++] = history->quiet_since_ns = now_ns;

	history->held = was_held || has_run(history, limits->drops, limits->window_ns) ||
			has_run(history, limits->daily_drops, DAY_NS);
	if (was_held)
		history->hold_ns += limits->hold_ns / 4;
	else if (history->held)
		history->hold_ns = MAX(2 * history->hold_ns, limits->hold_ns);
	history->hold_ns = MIN(history->hold_ns, DAY_NS);
}

void
flap_history_still_out(struct flap_history *history, int64_t now_ns)
{
	if (flap_history_hold_left_ns(history, now_ns) > 0)
		history->quiet_since_ns = now_ns;
}

int64_t
flap_history_hold_left_ns(const struct flap_history *history, int64_t now_ns)
{
	return history->held ? MAX(history->hold_ns - (now_ns - history->quiet_since_ns), 0) : 0;
}

bool
flap_history_is_spent(const struct flap_history *history, int64_t now_ns)
{
	return history->count == 0 ||
	       now_ns - history->quiet_since_ns > DAY_NS + (history->held ? history->hold_ns : 0);
}

static int64_t
shifted(int64_t time_ns, int64_t ahead_ns, int64_t now_ns)
{
	/* The lower bound keeps a damaged file's times from overflowing later sums. */
	return CLAMP(time_ns + ahead_ns, now_ns - 4 * DAY_NS, now_ns);
}

void
flap_history_shift(struct flap_history *history, int64_t ahead_ns, int64_t now_ns)
{
	for (size_t i = 0; i < history->count; i++)
		history->drops_ns[i] = shifted(history->drops_ns[i], ahead_ns, now_ns);
	history->quiet_since_ns = shifted(history->quiet_since_ns, ahead_ns, now_ns);
}

static struct time_text
rounded(int64_t span_ns)
{
	double s = (double)span_ns / NS_PER_S;
	struct time_text span;

	if (s < 600)
		g_snprintf(span.text, sizeof(span.text), "%.0f s", MAX(s, 1));
	else if (s < 7200)
		g_snprintf(span.text, sizeof(span.text), "%.0f min", s / 60);
	else
		g_snprintf(span.text, sizeof(span.text), "%.1f h", s / 3600);
	return span;
}

void
flap_history_describe(const struct flap_history *history, char text[FLAP_TEXT_SIZE])
{
	size_t count = history->count;

	g_snprintf(
		text, FLAP_TEXT_SIZE, "%zu %s in %s; it is held until it has been quiet for %s",
		count, count == 1 ? "drop" : "drops",
		rounded(count > 0 ? history->drops_ns[count - 1] - history->drops_ns[0] : 0).text,
		rounded(history->hold_ns).text);
}
