/* SPDX-License-Identifier: BSD-3-Clause */
#include "report/report.h"

#include "base/phrase.h"
#include "report/report_parts.h"

static const unsigned char page_html[] = {
#include "page.html.inc"
	0};
static const unsigned char charts_js[] = {
#include "charts.js.inc"
	0};
static const unsigned char save_js[] = {
#include "save.js.inc"
	0};
static const unsigned char verdict_js[] = {
#include "verdict.js.inc"
	0};
static const unsigned char matrix_js[] = {
#include "matrix.js.inc"
	0};
static const unsigned char sections_js[] = {
#include "sections.js.inc"
	0};

struct report *
report_create(void)
{
	struct report *report = g_new0(struct report, 1);

	report->limits.max_loss = -1;
	return report;
}

void
report_judge_by(struct report *report, struct health_limits limits, struct fabric_file *known)
{
	report->limits = limits;
	report->known = fabric_file_ref(known);
}

static void
free_list(struct series_list *list, void (*release)(void *series))
{
	for (size_t i = 0; i < list->count; i++)
		release(list->items[i]);
	g_free(list->items);
	name_numbers_free(&list->numbers);
}

void
report_destroy(struct report *report)
{
	free_list(&report->clocks, clock_series_free);
	free_list(&report->edges, edge_series_free);
	free_list(&report->loads, load_series_free);
	for (size_t i = 0; i < report->event_count; i++) {
		g_free(report->events[i].level);
		g_free(report->events[i].who);
		g_free(report->events[i].text);
	}
	g_free(report->events);
	name_numbers_free(&report->event_numbers);
	gap_summary_clear(&report->gaps);
	trend_destroy(report->wall_offsets);
	json_decref(report->matrix);
	json_decref(report->matrix_diagnosis);
	saved_history_free(&report->history);
	fabric_file_unref(report->known);
	g_free(report);
}

/* Escapes each <, which JSON has only in strings, so that no text can end the script element. */
static int
write_data(const char *text, size_t bytes, void *out)
{
	for (size_t i = 0; i < bytes; i++) {
		if (text[i] == '<' || text[i] == '\x7f')
			fprintf(out, "\\u%04x", text[i]);
		else
			putc_unlocked(text[i], out);
	}
	return 0;
}

int
report_write(struct report *report, const char *title, FILE *out, struct error *err)
{
	size_t shown = report->event_count + report->clocks.count + report->edges.count +
		       report->loads.count;
	json_t *data, *events, *gaps, *wall = NULL;

	if (report->rc < 0)
		return error_set(err, -report->rc, "%s", report->failure.text);
	if (report->matrix == NULL && shown == 0)
		return error_set(err, EINVAL,
				 "there is nothing to show: no edge, clock, load or health record");

	events = json_array();
	for (size_t i = 0; i < report->event_count; i++) {
		const struct event_row *row = &report->events[i];
		double shift_ms = clock_shift_ns(report, row->clock) / 1e6;

		json_array_append_new(
			events,
			OBJECT({"level", json_string(row->level)}, {"who", text_or_null(row->who)},
			       {"text", text_or_null(row->text)},
			       {"count", json_integer(row->count)},
			       {"first", json_real(row->first + shift_ms) ?: json_null()},
			       {"last", json_real(row->last + shift_ms) ?: json_null()}));
	}
	gaps = json_array();
	for (size_t i = 0; i < report->gaps.count; i++)
		json_array_append_new(gaps,
				      text_or_null(gap_summary_sentence(&report->gaps, i).text));
	if (report->wall_offsets != NULL)
		wall = OBJECT({"node", text_or_null(report->wall_node)},
			      {"trend", trend_to_json(report->wall_offsets, TREND_BINS, 0)});
	data = OBJECT({"title", text_or_null(title)},
		      {"simulated", json_boolean(report->simulated)},
		      {"clocks", clocks_to_json(report)}, {"edges", edges_to_json(report)},
		      {"loads", loads_to_json(report)}, {"events", events},
		      {"events_left_out", json_integer(report->events_left_out)}, {"gaps", gaps},
		      {"wall", wall}, {"matrix", json_incref(report->matrix)},
		      {"verdict", verdict_to_json(report)});

	fprintf(out, "%s<script type=\"application/json\" id=\"data\">", page_html);
	json_dump_callback(data, write_data, out,
			   JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
	fprintf(out, "</script>\n<script>\n%s%s%s%s%s</script>\n", charts_js, save_js, verdict_js,
		matrix_js, sections_js);
	json_decref(data);
	return 0;
}
