/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/fault_span.h"

#include <glib.h>

#include "base/nanotime.h"
#include "base/phrase.h"

void
fault_span_add(struct fault_span *span, int64_t first_ns, int64_t last_ns)
{
	if (span->count == 0)
		span->first_ns = span->last_ns = first_ns;
	if (span->count == 0 || first_ns > span->last_ns)
		span->latest[span->count++ % SPAN_EPISODES_KEPT].first_ns = first_ns;
	span->last_ns = MAX(span->last_ns, last_ns);
	span->latest[(span->count - 1) % SPAN_EPISODES_KEPT].last_ns = span->last_ns;
}

/* Those that `later` no longer keeps fill the ring as points, which its kept ones then replace. */
void
fault_span_join(struct fault_span *span, const struct fault_span *later)
{
	for (size_t i = 0; i < later->count; i++) {
		const struct stretch *kept = &later->latest[i % SPAN_EPISODES_KEPT];
		int64_t point_ns = later->first_ns + (int64_t)i;

		if (i + SPAN_EPISODES_KEPT < later->count)
			fault_span_add(span, point_ns, point_ns);
		else
			fault_span_add(span, kept->first_ns, kept->last_ns);
	}
}

void
fault_span_write(const struct fault_span *span, json_t *fault)
{
	size_t i = span->count - MIN(span->count, SPAN_EPISODES_KEPT);
	json_t *episodes = json_array();

	for (; i < span->count; i++) {
		const struct stretch *stretch = &span->latest[i % SPAN_EPISODES_KEPT];

		json_array_append_new(episodes,
				      OBJECT({"first_ns", json_integer(stretch->first_ns)},
					     {"last_ns", json_integer(stretch->last_ns)}));
	}
	json_object_update_new(fault, OBJECT({"first_ns", json_integer(span->first_ns)},
					     {"last_ns", json_integer(span->last_ns)},
					     {"count", json_integer(span->count)},
					     {"episodes", episodes}));
}

static struct time_text
times_of(const struct fault_span *span)
{
	struct time_text times = {""};

	if (span->count > 1)
		g_snprintf(times.text, sizeof(times.text), "%zu times ", span->count);
	return times;
}

json_t *
fault_span_words(const struct fault_span *span, int64_t first_wall_ns, int64_t last_wall_ns)
{
	if (last_wall_ns == TIME_NEVER)
		return phrase("%ssince %.19sZ, and still open", times_of(span).text,
			      unix_time_text(first_wall_ns).text);
	return phrase("%sfrom %.19sZ to %.19sZ", times_of(span).text,
		      unix_time_text(first_wall_ns).text, unix_time_text(last_wall_ns).text);
}

json_t *
fault_span_words_undated(const struct fault_span *span)
{
	return phrase("%sfrom %.0f s to %.0f s after the first record", times_of(span).text,
		      MAX(span->first_ns, 0) / 1e9, span->last_ns / 1e9);
}
