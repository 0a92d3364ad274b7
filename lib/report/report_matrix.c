/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>

#include "base/phrase.h"
#include "matrix/matrix_rows.h"
#include "matrix/matrix_settings.h"
#include "report/report_parts.h"

/* What the page shows of a saved matrix. */

struct shown_cell {
	const char *src, *src_port, *dst, *dst_port, *state;
	struct shown_rtt {
		double p50, p99;
	} rtt_ns;
	double loss_ratio;
};

/* A cell's part in a bandwidth test. */
struct shown_load {
	const char *bandwidth, *reason;
	bool cpu_bound;
	double gbps, alone_gbps, min_gbps, loaded_loss_ratio;
	struct shown_rtt loaded_rtt_ns;
};

/* When and how it was measured, and by which limits. */
struct shown_run {
	const char *run, *pattern;
	bool has_result, passed, has_date, has_bandwidth;
	int64_t started_wall_ns;
	double elapsed_ns, exchanges, cadence_ns, probe_bytes, threshold_ns, max_loss;
	struct bandwidth_settings bandwidth;
};

struct shown_port {
	const char *node, *port;
	struct port_row row;
};

struct shown_finding {
	const char *severity, *node, *text;
};

struct shown_fault {
	const char *kind, *summary, *evidence;
};

struct shown_matrix {
	const char *state;
	const json_t *coverage;
	/* Arrays. They are read one entry at a time, since a file may have millions. */
	const json_t *cells, *faults, *findings, *hosts, *ports;
};

#define FIELD(owner, member, kind) FIELD_OF(#member, kind, struct owner, member)

static const struct field name_fields[] = {
	{FIELD(shown_cell, src, TEXT), .required = true, .least = 1},
	{FIELD(shown_cell, dst, TEXT), .required = true, .least = 1},
	{FIELD(shown_cell, src_port, TEXT)},
	{FIELD(shown_cell, dst_port, TEXT)},
	{FIELD(shown_cell, state, TEXT)},
	{0},
};
static const struct field rtt_fields[] = {
	{FIELD(shown_rtt, p50, REAL)}, {FIELD(shown_rtt, p99, REAL)}, {0}};
static const struct field figure_fields[] = {
	{FIELD(shown_cell, rtt_ns, OBJECT), .table = rtt_fields},
	{FIELD(shown_cell, loss_ratio, REAL)},
	{0}};
static const struct field load_fields[] = {
	{FIELD(shown_load, bandwidth, TEXT)},
	{FIELD(shown_load, reason, TEXT), .unset = UNSET_OMITTED},
	{FIELD(shown_load, cpu_bound, FLAG), .unset = UNSET_OMITTED},
	{FIELD(shown_load, gbps, REAL)},
	{FIELD(shown_load, alone_gbps, REAL)},
	{FIELD(shown_load, min_gbps, REAL)},
	{FIELD(shown_load, loaded_loss_ratio, REAL)},
	{FIELD(shown_load, loaded_rtt_ns, OBJECT), .table = rtt_fields},
	{0},
};
static const struct field run_fields[] = {
	{FIELD(shown_run, run, TEXT)},
	{FIELD(shown_run, pattern, TEXT)},
	{FIELD(shown_run, passed, FLAG), KNOWN_IF(struct shown_run, has_result)},
	{FIELD(shown_run, started_wall_ns, INTEGER), KNOWN_IF(struct shown_run, has_date)},
	{FIELD(shown_run, elapsed_ns, REAL)},
	{FIELD(shown_run, exchanges, REAL)},
	{FIELD(shown_run, cadence_ns, REAL)},
	{FIELD(shown_run, probe_bytes, REAL)},
	{FIELD(shown_run, threshold_ns, REAL)},
	{FIELD(shown_run, max_loss, REAL)},
	{FIELD(shown_run, bandwidth, OBJECT), .table = bandwidth_settings_fields,
	 KNOWN_IF(struct shown_run, has_bandwidth)},
	{0},
};
static const struct field host_fields[] = {
	{FIELD(host_row, node, TEXT)}, {FIELD(host_row, serial, TEXT)}, {0}};
static const struct field port_fields[] = {
	{FIELD(shown_port, node, TEXT)},
	{FIELD(shown_port, port, TEXT)},
	{TABLE_OF(port_row_fields, struct shown_port, row)},
	{0},
};
static const struct field finding_fields[] = {{FIELD(shown_finding, severity, TEXT)},
					      {FIELD(shown_finding, node, TEXT)},
					      {FIELD(shown_finding, text, TEXT)},
					      {0}};
static const struct field fault_fields[] = {{FIELD(shown_fault, kind, TEXT)},
					    {FIELD(shown_fault, summary, TEXT)},
					    {FIELD(shown_fault, evidence, TEXT)},
					    {0}};
static const struct field matrix_fields[] = {
	{FIELD(shown_matrix, state, TEXT)},    {FIELD(shown_matrix, coverage, JSON)},
	{FIELD(shown_matrix, cells, JSON)},    {FIELD(shown_matrix, faults, JSON)},
	{FIELD(shown_matrix, findings, JSON)}, {FIELD(shown_matrix, hosts, JSON)},
	{FIELD(shown_matrix, ports, JSON)},    {0},
};

/* The port's index in `ports`, to which a new one is added. */
static json_int_t
port_index(struct name_numbers *numbers, json_t *ports, const char *node, const char *port)
{
	size_t index = name_number(numbers, NAME_PARTS(node, port));

	if (index == json_array_size(ports))
		json_array_append_new(ports, json_pack("[ss]", node, port));
	return (json_int_t)index;
}

static int
add_cell(const json_t *json, struct name_numbers *numbers, json_t *ports, json_t *cells,
	 struct error *err)
{
	struct shown_cell cell = {"", "", "", "", "", {NAN, NAN}, NAN};
	struct shown_load load = {.gbps = NAN, NAN, NAN, NAN, {NAN, NAN}};
	size_t number = json_array_size(cells) + 1;
	json_int_t src, dst;

	if (fields_read(json, name_fields, &cell, err) < 0)
		return cell.dst[0] == '\0'
			       ? error_set(err, EINVAL, "cell %zu lacks \"src\" or \"dst\"", number)
			       : error_set(err, EINVAL, "cell %zu: %s", number, err->text);
	if (fields_read(json, figure_fields, &cell, err) < 0)
		return error_set(err, EINVAL,
				 "cell %zu has a round trip or a loss that is not a number",
				 number);
	if (fields_read(json, load_fields, &load, err) < 0)
		return error_set(err, EINVAL, "cell %zu: %s", number, err->text);
	src = port_index(numbers, ports, cell.src, cell.src_port);
	dst = port_index(numbers, ports, cell.dst, cell.dst_port);
	json_array_append_new(
		cells,
		json_pack("[IIsoooo*]", src, dst, cell.state, rounded_number(cell.rtt_ns.p50, 0),
			  rounded_number(cell.rtt_ns.p99, 0), rounded_number(cell.loss_ratio, 6),
			  load.bandwidth != NULL ? fields_to_json(load_fields, &load) : NULL));
	return 0;
}

/* An absent list is an empty one. */
static bool
lists_objects(const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_is_object(json_array_get(list, i)))
			return false;
	return list == NULL || json_is_array(list);
}

/* Copies what `table` reads of each row, so that the page gets only fields of the right types. */
static int
copy_rows(const char *name, const json_t *rows, const struct field *table, size_t row_bytes,
	  json_t *copies, struct error *err)
{
	for (size_t i = 0; i < json_array_size(rows); i++) {
		g_autofree void *row = g_malloc0(row_bytes);

		if (fields_read(json_array_get(rows, i), table, row, err) < 0)
			return error_set(err, EINVAL, "%s %zu: %s", name, i + 1, err->text);
		json_array_append_new(copies, fields_to_json(table, row));
	}
	return 0;
}

int
report_add_matrix(struct report *report, const json_t *json, struct error *err)
{
	struct shown_matrix matrix = {0};
	struct name_numbers numbers = {0};
	struct shown_run run = {.elapsed_ns = NAN, NAN, NAN, NAN, NAN, NAN};
	json_t *ports, *cells, *hosts, *nics, *item;
	size_t i;
	int rc;

	if (report->matrix != NULL)
		return error_set(err, EINVAL, "a page holds one matrix: make another for this one");
	rc = fields_read(json, matrix_fields, &matrix, err)
		     ?: fields_read(json, run_fields, &run, err);
	if (rc < 0)
		return rc;
	if (json_array_size(matrix.cells) == 0)
		return error_set(err, EINVAL, "it has no cells; save one with sonde matrix --json");
	if (!lists_objects(matrix.faults) || !lists_objects(matrix.findings))
		return error_set(err, EINVAL,
				 "\"faults\" and \"findings\" must be arrays of objects");

	/* The verdict is made anew from the cells, but what was said at the time is kept too. */
	json_array_foreach(matrix.faults, i, item) {
		struct shown_fault fault = {"", "", ""};

		if (fields_read(item, fault_fields, &fault, err) < 0)
			return error_set(err, EINVAL, "fault %zu: %s", i + 1, err->text);
		report_event(report, (struct event){RECORD_UNDATED, NULL, "error", fault.summary},
			     "%s: %s", fault.kind, fault.evidence);
	}
	json_array_foreach(matrix.findings, i, item) {
		struct shown_finding finding = {"", "", ""};

		if (fields_read(item, finding_fields, &finding, err) < 0)
			return error_set(err, EINVAL, "finding %zu: %s", i + 1, err->text);
		report_event(report,
			     (struct event){RECORD_UNDATED, NULL, finding.severity, finding.node},
			     "%s", finding.text);
	}

	ports = json_array();
	cells = json_array();
	hosts = json_array();
	nics = json_array();
	report->matrix = OBJECT({"ports", ports}, {"cells", cells}, {"hosts", hosts},
				{"nics", nics}, {"run", fields_to_json(run_fields, &run)},
				{"state", text_or_null(matrix.state)},
				{"coverage", text_or_null(text_of(matrix.coverage, "summary"))});
	rc = copy_rows("host", matrix.hosts, host_fields, sizeof(struct host_row), hosts, err);
	if (rc == 0)
		rc = copy_rows("port", matrix.ports, port_fields, sizeof(struct shown_port), nics,
			       err);
	for (i = 0; rc == 0 && i < json_array_size(matrix.cells); i++)
		rc = add_cell(json_array_get(matrix.cells, i), &numbers, ports, cells, err);
	name_numbers_free(&numbers);
	return rc;
}
