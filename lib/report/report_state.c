/* SPDX-License-Identifier: BSD-3-Clause */
#include "report/report_state.h"

#include <math.h>

#include "base/vector.h"

/* As many again may be errors, so that warnings crowd out none. */
#define EVENTS_MAX 2000
/* A record is logged a little after its end, and so the ends of two in a row do not quite meet. */
#define EVENT_SEAM_MS 100
#define POINTS_OF_A_KIND 30000
#define POINTS_MIN 8

void *
series_get(struct report *report, struct series_list *list, const char *const *name, size_t bytes)
{
	size_t number = name_find(&list->numbers, name);

	if (number == NAME_UNKNOWN && list->count < REPORT_SERIES_MAX) {
		number = name_number(&list->numbers, name);
		*APPEND(list->items, list->count) = g_malloc0(bytes);
	} else if (number == NAME_UNKNOWN) {
		report->rc = error_set(&report->failure, EINVAL,
				       "a page holds at most %d nodes, edges or resources: choose "
				       "some with `sonde journal --nodes`",
				       REPORT_SERIES_MAX);
	}
	return report->rc == 0 ? list->items[number] : NULL;
}

unsigned int
series_points(const struct series_list *list)
{
	return CLAMPED(POINTS_OF_A_KIND / (list->count + 1), POINTS_MIN, TREND_BINS);
}

void
report_event(struct report *report, struct event event, const char *format, ...)
{
	double t_ms = event.t_ns != RECORD_UNDATED ? event.t_ns / 1e6 : NAN;
	double end_ms = t_ms + event.length_ns / 1e6;
	size_t room = strcmp(event.level, "error") == 0 ? 2 * EVENTS_MAX : EVENTS_MAX, number;
	char who[sizeof(struct edge_key) + 8], text[1280];
	struct event_row *row;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	g_strlcpy(who, event.who, sizeof(who));
	number = report->event_count < room
			 ? name_number(&report->event_numbers, NAME_PARTS(who, text))
			 : name_find(&report->event_numbers, NAME_PARTS(who, text));
	if (number == NAME_UNKNOWN) {
		report->events_left_out++;
	} else if (number == report->event_count) {
		row = APPEND(report->events, report->event_count);
		*row = (struct event_row){
			g_strdup(event.level), g_strdup(who), g_strdup(text), "", 1, t_ms, end_ms};
		g_strlcpy(row->clock, event.clock ?: "", sizeof(row->clock));
	} else {
		row = &report->events[number];
		row->count += !(event.lasts && fabs(t_ms - row->last) <= EVENT_SEAM_MS);
		row->first = t_ms < row->first ? t_ms : row->first;
		row->last = end_ms > row->last ? end_ms : row->last;
	}
}
