/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "report/report_state.h"

/* As many again may be errors, so that warnings crowd out none. */
#define EVENTS_MAX 2000
/* A record is logged a little after its end, and so the ends of two in a row do not quite meet. */
#define EVENT_SEAM_MS 100
#define POINTS_OF_A_KIND 30000
#define POINTS_MIN 8
#define LOAD_LENGTH_MAX_NS 0x1p60

static const unsigned char page_html[] = {
#include "page.html.inc"
	0};
static const unsigned char charts_js[] = {
#include "charts.js.inc"
	0};
static const unsigned char sections_js[] = {
#include "sections.js.inc"
	0};

struct load_series {
	char node[NODE_NAME_SIZE], resource[PORT_NAME_SIZE];
	struct trend *trend;
};

static const struct trend_column load_columns[] = {
	{"mean", TREND_MEAN, 3}, {"peak", TREND_MOST, 3}, {0}};

/* A wall record is logged a little late, and never early. */
static const struct trend_column wall_columns[] = {{"offset_ms", TREND_LEAST}, {0}};

struct report *
report_create(void)
{
	struct report *report = malloc(sizeof(*report));

	if (report != NULL)
		*report = (struct report){.clocks.places = json_object(),
					  .edges.places = json_object(),
					  .loads.places = json_object(),
					  .events = json_object()};
	return report;
}

static void
load_series_free(void *series)
{
	trend_destroy(((struct load_series *)series)->trend);
	free(series);
}

static void
free_list(struct series_list *list, void (*release)(void *series))
{
	for (size_t i = 0; i < list->count; i++)
		release(list->items[i]);
	free(list->items);
	json_decref(list->places);
}

void
report_destroy(struct report *report)
{
	if (report == NULL)
		return;
	free_list(&report->clocks, clock_series_free);
	free_list(&report->edges, edge_series_free);
	free_list(&report->loads, load_series_free);
	json_decref(report->events);
	gap_summary_clear(&report->gaps);
	trend_destroy(report->wall_offsets);
	json_decref(report->matrix);
	free(report);
}

void *
report_allocated(struct report *report, void *pointer)
{
	if (pointer == NULL && report->rc == 0)
		report->rc = error_no_memory(&report->failure);
	return pointer;
}

void *
series_find(const struct series_list *list, const char *name)
{
	const json_t *place = json_object_get(list->places, name);

	return place != NULL ? list->items[json_integer_value(place)] : NULL;
}

void *
series_get(struct report *report, struct series_list *list, const char *name, size_t bytes)
{
	void *series = series_find(list, name);

	if (series != NULL || report->rc < 0)
		return series;
	if (list->count == REPORT_SERIES_MAX) {
		report->rc = error_set(&report->failure, EINVAL,
				       "a page holds at most %d nodes, edges or resources: choose "
				       "some with `sonde journal --nodes`",
				       REPORT_SERIES_MAX);
		return NULL;
	}
	list->items = list->items ?: calloc(REPORT_SERIES_MAX, sizeof(void *));
	series = report_allocated(report, list->items != NULL ? calloc(1, bytes) : NULL);
	if (series != NULL) {
		json_object_set_new_nocheck(list->places, name, json_integer(list->count));
		list->items[list->count++] = series;
	}
	return series;
}

unsigned int
series_points(const struct series_list *list)
{
	return CLAMPED(POINTS_OF_A_KIND / (list->count + 1), POINTS_MIN, TREND_BINS);
}

void
report_event(struct report *report, struct event event, const char *format, ...)
{
	bool dated = event.t_ns != RECORD_UNDATED;
	double t_ms = event.t_ns / 1e6, end_ms = t_ms + event.length_ns / 1e6;
	size_t room = strcmp(event.level, "error") == 0 ? 2 * EVENTS_MAX : EVENTS_MAX;
	char text[1024], key[sizeof(text) + 512];
	va_list arguments;
	json_t *row;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	snprintf(key, sizeof(key), "%.500s\n%s", event.who, text);
	row = json_object_get(report->events, key);
	if (row == NULL && json_object_size(report->events) >= room) {
		report->events_left_out++;
	} else if (row == NULL) {
		json_object_set_new_nocheck(
			report->events, key,
			OBJECT({"level", json_string(event.level)},
			       {"who", text_or_null(event.who)}, {"text", text_or_null(text)},
			       {"count", json_integer(1)}, {"first", real_if(dated, t_ms)},
			       {"last", real_if(dated, end_ms)},
			       {"clock", text_or_null(event.clock)}));
	} else {
		bool goes_on = event.lasts && dated &&
			       fabs(t_ms - number_of(row, "last")) <= EVENT_SEAM_MS;

		json_integer_set(json_object_get(row, "count"),
				 llround(number_of(row, "count")) + !goes_on);
		if (!dated)
			return;
		json_real_set(json_object_get(row, "first"), fmin(number_of(row, "first"), t_ms));
		json_real_set(json_object_get(row, "last"), fmax(number_of(row, "last"), end_ms));
	}
}

static json_t *
events_to_json(const struct report *report)
{
	json_t *events = json_array(), *row;
	const char *key;

	json_object_foreach(report->events, key, row) {
		double shift_ms = clock_shift_ns(report, text_of(row, "clock")) / 1e6;

		json_real_set(json_object_get(row, "first"), number_of(row, "first") + shift_ms);
		json_real_set(json_object_get(row, "last"), number_of(row, "last") + shift_ms);
		json_object_del(row, "clock");
		json_array_append(events, row);
	}
	return events;
}

void
report_add_wall(struct report *report, const struct wall_record *record, int64_t logged_ns)
{
	if (record->stepped)
		report_event(report, (struct event){logged_ns, NULL, "warning", record->node},
			     "its wall clock stepped");
	if (logged_ns == RECORD_UNDATED)
		return;
	if (report->wall_offsets == NULL) {
		memcpy(report->wall_node, record->node, sizeof(report->wall_node));
		report->wall_offsets = report_allocated(report, trend_create(wall_columns));
	}
	if (report->wall_offsets != NULL && strcmp(record->node, report->wall_node) == 0)
		trend_add(report->wall_offsets, logged_ns,
			  (double[]){((double)logged_ns - (double)record->wall_ns) / 1e6}, 1);
}

static json_t *
wall_to_json(struct report *report)
{
	if (report->wall_offsets == NULL)
		return NULL;
	return OBJECT({"node", text_or_null(report->wall_node)},
		      {"trend", trend_to_json(report->wall_offsets, TREND_BINS, 0)});
}

static json_t *
gaps_to_json(const struct report *report)
{
	json_t *gaps = json_array();

	for (size_t i = 0; i < report->gaps.count; i++)
		json_array_append_new(gaps,
				      text_or_null(gap_summary_sentence(&report->gaps, i).text));
	return gaps;
}

void
report_add_load(struct report *report, const json_t *record, int64_t logged_ns)
{
	const json_t *peaks = json_object_get(record, "peak_utilization");
	const char *node = text_of(record, "node"), *action = text_of(record, "action"), *resource;
	char name[NODE_NAME_SIZE + PORT_NAME_SIZE];
	/* It is journalled when it ends. */
	int64_t length_ns = CLAMPED(number_of(record, "end_ns") - number_of(record, "start_ns"), 0,
				    LOAD_LENGTH_MAX_NS);
	int64_t start_ns = logged_ns == RECORD_UNDATED ? RECORD_UNDATED : logged_ns - length_ns;
	json_t *mean;

	if (action[0] != '\0' && strcmp(action, "NONE") != 0)
		report_event(report,
			     (struct event){start_ns, NULL, "warning", node, true, length_ns},
			     "the throttle advised %s", action);
	if (logged_ns == RECORD_UNDATED)
		return;
	json_object_foreach(json_object_get(record, "utilization"), resource, mean) {
		struct load_series *load;

		snprintf(name, sizeof(name), "%s\n%s", node, resource);
		load = series_get(report, &report->loads, name, sizeof(*load));
		if (load != NULL && load->trend == NULL) {
			snprintf(load->node, sizeof(load->node), "%s", node);
			snprintf(load->resource, sizeof(load->resource), "%s", resource);
			load->trend = report_allocated(report, trend_create(load_columns));
		}
		if (load != NULL && load->trend != NULL)
			trend_add(load->trend, start_ns + length_ns / 2,
				  (double[]){json_number_value(mean), number_of(peaks, resource)},
				  MAX(length_ns, 1));
	}
}

static json_t *
loads_to_json(struct report *report)
{
	json_t *loads = json_array();

	for (size_t i = 0; i < report->loads.count; i++) {
		const struct load_series *load = report->loads.items[i];

		json_array_append_new(
			loads, OBJECT({"node", text_or_null(load->node)},
				      {"resource", text_or_null(load->resource)},
				      {"trend", trend_to_json(load->trend,
							      series_points(&report->loads), 0)}));
	}
	return loads;
}

/* Without a <, nothing in a script element can end it. JSON has one only within strings. */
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
	json_t *data = NULL;

	if (report->matrix == NULL && json_object_size(report->events) == 0 &&
	    report->clocks.count + report->edges.count + report->loads.count == 0)
		return error_set(err, EINVAL,
				 "there is nothing to show: no edge, clock, load or health record");
	if (report->rc == 0)
		data = OBJECT({"title", text_or_null(title)},
			      {"simulated", json_boolean(report->simulated)},
			      {"clocks", clocks_to_json(report)}, {"edges", edges_to_json(report)},
			      {"loads", loads_to_json(report)}, {"events", events_to_json(report)},
			      {"events_left_out", json_integer(report->events_left_out)},
			      {"gaps", gaps_to_json(report)}, {"wall", wall_to_json(report)},
			      {"matrix", json_incref(report->matrix)});
	if (report_allocated(report, data) != NULL && report->rc == 0) {
		fprintf(out, "%s<script type=\"application/json\" id=\"data\">", page_html);
		json_dump_callback(data, write_data, out,
				   JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
		fprintf(out, "</script>\n<script>\n%s%s</script>\n", charts_js, sections_js);
	}
	json_decref(data);
	*err = report->failure;
	return report->rc;
}
