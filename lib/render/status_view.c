/* SPDX-License-Identifier: BSD-3-Clause */
#include "status_view.h"

#include <stdint.h>

#include "log.h"
#include "phrase.h"
#include "table.h"

/* Of a larger fleet, only the nodes without time are listed. */
#define CLOCKS_LISTED_MAX 64

static void
print_line(FILE *out, const char *label, const char *text)
{
	char line[1024];

	snprintf(line, sizeof(line), "%s: %s", label, text);
	log_defuse(line);
	fprintf(out, "%s\n", line);
}

/* The difference of two times, which as doubles would be rounded to 256 ns. */
static json_int_t
span_ns(const json_t *object, const char *from, const char *to)
{
	return (uint64_t)json_integer_value(json_object_get(object, to)) -
	       json_integer_value(json_object_get(object, from));
}

void
time_print(FILE *out, const json_t *time)
{
	if (!json_is_integer(json_object_get(time, "cluster_ns")))
		fprintf(out, "no cluster time (%s)\n", text_of(time, "reason"));
	else
		fprintf(out, "%s  -%s +%s  %s, reference %s, timescale %s\n", text_of(time, "time"),
			cell_duration(span_ns(time, "earliest_ns", "cluster_ns")).text,
			cell_duration(span_ns(time, "cluster_ns", "latest_ns")).text,
			text_of(time, "state"), text_of(time, "reference"),
			text_of(time, "timescale_id"));
}

static json_t *
with_half_widths(const json_t *rows, bool troubled_only)
{
	json_t *copies = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		json_int_t width_ns = span_ns(row, "offset_lo_ns", "offset_hi_ns");

		if (troubled_only && text_is(row, "status", "ok"))
			continue;
		row = json_copy(row);
		if (json_is_integer(json_object_get(row, "offset_ns")))
			json_object_set_new(row, "half_width_ns", json_integer((width_ns + 1) / 2));
		json_array_append_new(copies, row);
	}
	return copies;
}

static void
print_section(FILE *out, const struct column *columns, json_t *rows)
{
	if (json_array_size(rows) > 0) {
		fputc('\n', out);
		table_print(out, columns, rows);
	}
	json_decref(rows);
}

static void
print_fleet(FILE *out, const json_t *fleet)
{
	static const struct column clock_columns[] = {
		{"NODE", "node"},           {"STATUS", "status"},
		{"OFFSET ns", "offset_ns"}, {"+/-", "half_width_ns", CELL_DURATION},
		{"DRIFT ppb", "drift_ppb"}, {0},
	};
	static const struct column suspect_columns[] = {
		{"SUSPECT EDGE", "src"},
		{"PORT", "src_port"},
		{"TO", "dst"},
		{"VERDICT", "verdict"},
		{"OFF BY", "residual_ns", CELL_DURATION},
		{0},
	};
	const json_t *clocks = json_object_get(fleet, "clocks");
	bool large = json_array_size(clocks) > CLOCKS_LISTED_MAX;
	json_t *listed = with_half_widths(clocks, large);

	if (large)
		fprintf(out, "\n%zu of %zu nodes have cluster time; --json lists them.\n",
			json_array_size(clocks) - json_array_size(listed), json_array_size(clocks));
	print_section(out, clock_columns, listed);
	print_section(out, suspect_columns, json_incref(json_object_get(fleet, "suspect_edges")));
}

void
troubles_print(FILE *out, const json_t *telemetry)
{
	const char *name;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(telemetry, "ports"), i, item)
		if (json_object_get(item, "note") != NULL)
			print_line(out,
				   text_is(item, "state", "down") ? "down" : text_of(item, "port"),
				   text_of(item, "note"));
	json_array_foreach(json_object_get(telemetry, "edges"), i, item)
		if (json_object_get(item, "trouble") != NULL)
			print_line(out, text_of(item, "dst_port"), text_of(item, "trouble"));
	json_array_foreach(json_object_get(telemetry, "peers"), i, item) {
		if (!text_is(item, "state", "heard"))
			print_line(out, text_of(item, "node"), "does not answer");
		if (json_is_false(json_object_get(item, "same_member_list")))
			print_line(out, text_of(item, "node"), "has another member list than ours");
	}
	json_object_foreach(json_object_get(telemetry, "complaints"), name, item)
		print_line(out, name, json_string_value(item));
	if (json_is_string(reply_field(telemetry, "journal.error")))
		print_line(out, "the journal cannot be written",
			   json_string_value(reply_field(telemetry, "journal.error")));
}

void
status_print(FILE *out, const json_t *reply)
{
	static const struct column port_columns[] = {
		{"PORT", "port"},
		{"RAIL", "rail"},
		{"STATE", "state"},
		{"CPU", "cpu"},
		{"TX STAMPS", "stamps.tx"},
		{"RX STAMPS", "stamps.rx"},
		{"SENT", "counters.tx_packets"},
		{"RECEIVED", "counters.rx_packets"},
		{0},
	};
	static const struct column edge_columns[] = {
		{"EDGE", "src"},
		{"PORT", "src_port"},
		{"TO", "dst"},
		{"STATUS", "status"},
		{"OFFSET ns", "offset_ns"},
		{"+/-", "half_width_ns", CELL_DURATION},
		{"DRIFT ppb", "drift_ppb"},
		{"RTT p50", "rtt_ns.p50", CELL_DURATION},
		{"SENT", "sent"},
		{"LOST >", "lost_forward"},
		{"LOST <", "lost_backward"},
		{0},
	};
	const json_t *telemetry = json_object_get(reply, "telemetry");

	fprintf(out, "node %s of %.0f%s\n", text_of(telemetry, "node"),
		number_of(telemetry, "member_count"),
		flag_of(telemetry, "simulated") ? ", with falsified clocks" : "");
	time_print(out, json_object_get(telemetry, "time"));
	troubles_print(out, telemetry);
	print_section(out, port_columns, json_incref(json_object_get(telemetry, "ports")));
	print_section(out, edge_columns,
		      with_half_widths(json_object_get(telemetry, "edges"), false));
	print_fleet(out, json_object_get(reply, "fleet") ?: telemetry);
}
