/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "report/report_parts.h"

#define LOAD_LENGTH_MAX_NS 0x1p60

struct load_record {
	const char *node, *action;
	double start_ns, end_ns;
	json_t *utilization, *peak_utilization; /* by resource */
};

struct load_series {
	char node[NODE_NAME_SIZE], resource[PORT_NAME_SIZE];
	struct trend *trend;
};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct load_record, member)

static const struct field load_fields[] = {
	{FIELD(node, TEXT)},
	{FIELD(action, TEXT)},
	{FIELD(start_ns, REAL)},
	{FIELD(end_ns, REAL)},
	{FIELD(utilization, JSON)},
	{FIELD(peak_utilization, JSON)},
	{0},
};

static const struct trend_column load_columns[] = {
	{"mean", TREND_MEAN, 3}, {"peak", TREND_MOST, 3}, {0}};

void
load_series_free(void *series)
{
	trend_destroy(((struct load_series *)series)->trend);
	g_free(series);
}

int
report_add_load(struct report *report, const json_t *json, int64_t logged_ns, struct error *err)
{
	struct load_record record = {"", "NONE"};
	int rc = fields_read(json, load_fields, &record, err);
	/* It is journalled when it ends. */
	int64_t length_ns = CLAMPED(record.end_ns - record.start_ns, 0, LOAD_LENGTH_MAX_NS);
	int64_t start_ns = logged_ns == RECORD_UNDATED ? RECORD_UNDATED : logged_ns - length_ns;
	const char *resource;
	json_t *mean;

	if (record.action[0] != '\0' && strcmp(record.action, "NONE") != 0)
		report_event(
			report,
			(struct event){start_ns, NULL, "warning", record.node, true, length_ns},
			"the throttle advised %s", record.action);
	if (rc < 0 || logged_ns == RECORD_UNDATED)
		return rc;
	json_object_foreach(record.utilization, resource, mean) {
		struct load_series *load = series_get(
			report, &report->loads, NAME_PARTS(record.node, resource), sizeof(*load));

		if (load == NULL)
			break;
		if (load->trend == NULL) {
			g_strlcpy(load->node, record.node, sizeof(load->node));
			g_strlcpy(load->resource, resource, sizeof(load->resource));
			load->trend = trend_create(load_columns);
		}
		trend_add(load->trend, start_ns + length_ns / 2,
			  (double[]){json_number_value(mean),
				     number_of(record.peak_utilization, resource)},
			  MAX(length_ns, 1));
	}
	return 0;
}

json_t *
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
