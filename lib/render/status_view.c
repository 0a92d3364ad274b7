/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/status_view.h"

#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdint.h>

#include "base/hostlist_fold.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "render/table.h"

/* Of a larger fleet, only the nodes without time are listed. */
#define CLOCKS_LISTED_MAX 64
#define HOSTLIST_BYTES 200

/* The difference of two times, which as doubles would be rounded to 256 ns. */
static json_int_t
span_ns(const json_t *object, const char *from, const char *to)
{
	return (uint64_t)json_integer_value(json_object_get(object, to)) -
	       json_integer_value(json_object_get(object, from));
}

json_int_t
offset_uncertainty_ns(const json_t *record)
{
	return MAX(span_ns(record, "offset_lo_ns", "offset_ns"),
		   span_ns(record, "offset_ns", "offset_hi_ns"));
}

/* As a number, which nobody takes for UTC, and which `sonde at` reads. */
static void
print_cluster_time(FILE *out, const json_t *time)
{
	int64_t cluster_ns = reply_integer(time, "cluster_ns");
	const json_t *offset = json_object_get(time, "wall_offset_ns");
	double offset_ns = json_number_value(offset);
	char from_wall[80] = "";

	if (json_is_integer(offset))
		snprintf(from_wall, sizeof(from_wall), ", %s %s the wall clock",
			 cell_duration(fabs(offset_ns)).text,
			 offset_ns < 0 ? "behind" : "ahead of");
	line_print(
		out,
		"cluster time %" PRId64 ".%09" PRId64 "  -%s +%s  %s, reference %s, timescale %s%s",
		cluster_ns / NS_PER_S, imaxabs(cluster_ns % NS_PER_S),
		cell_bound(span_ns(time, "earliest_ns", "cluster_ns")).text,
		cell_bound(span_ns(time, "cluster_ns", "latest_ns")).text, text_of(time, "state"),
		text_of(time, "reference"), text_of(time, "timescale_id"), from_wall);
}

static const char *
why_no_utc(const json_t *time)
{
	if (text_is(time, "utc_reason", "unsynchronised"))
		return "no host's kernel says that its wall clock is synchronised; run chrony with "
		       "rtcsync, or ntpd, on some";
	if (text_is(time, "utc_reason", "disagreement"))
		return "no majority of the synchronised hosts' wall clocks agree; check their time "
		       "servers";
	return "the reference has yet to hear enough hosts";
}

static void
print_utc(FILE *out, const json_t *time)
{
	const json_t *outside = json_object_get(time, "utc_outside"), *host;
	int64_t host_count = reply_integer(time, "utc_host_count");
	int64_t unnamed = reply_integer(time, "utc_outside_count") - json_array_size(outside);
	json_int_t ahead_ns = span_ns(time, "utc_ns", "cluster_ns");
	size_t i;

	if (!json_is_integer(json_object_get(time, "utc_ns"))) {
		line_print(out, "UTC unknown: %s", why_no_utc(time));
		return;
	}
	line_print(out, "UTC %.26sZ  -%s +%s  by %" PRId64 " host%s; cluster time is %s %s",
		   unix_time_text(reply_integer(time, "utc_ns")).text,
		   cell_bound(span_ns(time, "utc_earliest_ns", "utc_ns")).text,
		   cell_bound(span_ns(time, "utc_ns", "utc_latest_ns") + NS_PER_US).text,
		   host_count, host_count == 1 ? "" : "s",
		   cell_duration(fabs((double)ahead_ns)).text, ahead_ns < 0 ? "behind" : "ahead");
	json_array_foreach(outside, i, host)
		line_print(out, "the wall clock of %s is outside that, %s %s",
			   text_of(host, "node"),
			   cell_duration(fabs(number_of(host, "wall_error_ns"))).text,
			   number_of(host, "wall_error_ns") < 0 ? "behind" : "ahead");
	if (unnamed > 0)
		line_print(out, "so are %" PRId64 " more; `sonde status --json` has all", unnamed);
}

void
time_print(FILE *out, const json_t *time)
{
	if (json_is_integer(json_object_get(time, "cluster_ns"))) {
		print_cluster_time(out, time);
		print_utc(out, time);
	} else {
		line_print(out, "no cluster time (%s)", text_of(time, "reason"));
	}
	if (text_of(time, "explanation")[0] != '\0')
		line_print(out, "%s", text_of(time, "explanation"));
}

static json_t *
with_uncertainties(const json_t *rows, bool troubled_only)
{
	json_t *copies = json_array(), *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (troubled_only && text_is(row, "status", "ok"))
			continue;
		row = json_copy(row);
		if (json_is_integer(json_object_get(row, "offset_ns")))
			json_object_set_new(row, "uncertainty_ns",
					    json_integer(offset_uncertainty_ns(row)));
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
print_hosts_away(FILE *out, const json_t *clocks, const char *status)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autofree char *list = NULL;
	json_t *clock;
	size_t i;

	json_array_foreach(clocks, i, clock)
		if (text_is(clock, "status", status))
			g_ptr_array_add(names, (char *)text_of(clock, "node"));
	if (names->len == 0)
		return;
	list = hostlist_fold((const char *const *)names->pdata, names->len, HOSTLIST_BYTES);
	line_print(out, "%u %s: %s", names->len, status, list);
}

static json_t *
without_hosts_away(const json_t *clocks)
{
	json_t *rest = json_array(), *clock;
	size_t i;

	json_array_foreach(clocks, i, clock)
		if (!text_is(clock, "status", "left") && !text_is(clock, "status", "absent"))
			json_array_append(rest, clock);
	return rest;
}

static void
print_fleet(FILE *out, const json_t *fleet)
{
	static const struct column clock_columns[] = {
		{"NODE", "node"},
		{"STATUS", "status"},
		{"OFFSET ns", "offset_ns"},
		{"+/-", "uncertainty_ns", CELL_BOUND},
		{"DRIFT ppb", "drift_ppb"},
		{"WALL - UTC", "wall_error_ns", CELL_DURATION},
		{"ITS BOUND", "wall_bound_ns", CELL_BOUND},
		{0},
	};
	static const struct column suspect_columns[] = {
		{"SUSPECT EDGE", "src"},
		{"PORT", "src_port"},
		{"TO", "dst"},
		{"VERDICT", "verdict"},
		{"OFF BY", "residual_ns", CELL_DURATION},
		{0},
	};
	const json_t *all = json_object_get(fleet, "clocks");
	json_auto_t *clocks = without_hosts_away(all);
	bool large = json_array_size(clocks) > CLOCKS_LISTED_MAX;
	json_t *listed = with_uncertainties(clocks, large);

	if (large)
		fprintf(out, "\n%zu of %zu nodes have cluster time; --json lists them.\n",
			json_array_size(clocks) - json_array_size(listed), json_array_size(clocks));
	print_section(out, clock_columns, listed);
	print_hosts_away(out, all, "left");
	print_hosts_away(out, all, "absent");
	print_section(out, suspect_columns, json_incref(json_object_get(fleet, "suspect_edges")));
}

static void
print_port_troubles(FILE *out, const json_t *port)
{
	const char *name = text_of(port, "port"), *note = text_of(port, "note");

	if (text_is(port, "state", "down")) {
		line_print(out, "down: %s", note[0] != '\0' ? note : name);
		return;
	}
	if (text_of(port, "health_reason")[0] != '\0')
		line_print(out, "%s is %s: %s", name, text_of(port, "health"),
			   text_of(port, "health_reason"));
	if (note[0] != '\0')
		line_print(out, "%s: %s", name, note);
}

static void
print_core_troubles(FILE *out, const json_t *core)
{
	if (flag_of(core, "overloaded"))
		line_print(out,
			   "the poll core on CPU %.0f is overloaded: it is kept from running for "
			   "%.0f%% of the time",
			   number_of(core, "cpu"), 100 * number_of(core, "stalled_ratio"));
	if (json_is_false(json_object_get(core, "keeping_up")) && number_of(core, "cadence_ns") > 0)
		line_print(out,
			   "the poll core on CPU %.0f does not keep up: its cadence is %s, where "
			   "%s was asked for",
			   number_of(core, "cpu"),
			   cell_duration(number_of(core, "achieved_cadence_ns")).text,
			   cell_duration(number_of(core, "cadence_ns")).text);
}

void
troubles_print(FILE *out, const json_t *telemetry)
{
	json_t *complaints = json_object_get(telemetry, "complaints"), *item;
	const char *name;
	size_t i;

	json_array_foreach(json_object_get(telemetry, "ports"), i, item)
		print_port_troubles(out, item);
	json_array_foreach(json_object_get(telemetry, "cores"), i, item)
		print_core_troubles(out, item);
	json_array_foreach(json_object_get(telemetry, "edges"), i, item)
		if (json_object_get(item, "trouble") != NULL)
			line_print(out, "edge to %s %s: %s", text_of(item, "dst"),
				   text_of(item, "dst_port"), text_of(item, "trouble"));
	json_object_foreach(complaints, name, item)
		line_print(out, "%s: %s", name, json_string_value(item) ?: "");
	json_array_foreach(json_object_get(telemetry, "peers"), i, item) {
		if (!text_is(item, "state", "heard") &&
		    json_object_get(complaints, text_of(item, "node")) == NULL)
			line_print(out, "%s: does not answer", text_of(item, "node"));
		if (json_is_false(json_object_get(item, "same_member_list")))
			line_print(out, "%s: has another --graph, --degree or --edge than ours",
				   text_of(item, "node"));
	}
	/* Without a reference, the time's explanation has it. */
	if (json_is_string(reply_field(telemetry, "discovery.trouble")) &&
	    reply_field(telemetry, "time.explanation") == NULL)
		line_print(out, "--discover: %s",
			   json_string_value(reply_field(telemetry, "discovery.trouble")));
	if (json_is_string(reply_field(telemetry, "keys.error")))
		line_print(out, "the last SIGHUP left the keys as they were: %s",
			   json_string_value(reply_field(telemetry, "keys.error")));
	if (json_is_string(reply_field(telemetry, "journal.error")))
		line_print(out, "the journal cannot be written: %s",
			   json_string_value(reply_field(telemetry, "journal.error")));
}

static void
print_keys(FILE *out, const json_t *keys)
{
	const char *first = json_string_value(json_object_get(keys, "first"));
	const char *second = json_string_value(json_object_get(keys, "second"));

	if (first != NULL)
		line_print(out, "key %s%s%s", first, second != NULL ? ", also accepts " : "",
			   second ?: "");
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
		{"+/-", "uncertainty_ns", CELL_BOUND},
		{"DRIFT ppb", "drift_ppb"},
		{"RTT p50", "rtt_ns.p50", CELL_DURATION},
		{"SENT", "sent"},
		{"LOST >", "lost_forward"},
		{"LOST <", "lost_backward"},
		{0},
	};
	const json_t *telemetry = json_object_get(reply, "telemetry");

	line_print(out, "node %s of %.0f%s", text_of(telemetry, "node"),
		   number_of(telemetry, "member_count"),
		   flag_of(telemetry, "simulated") ? ", with falsified clocks" : "");
	time_print(out, json_object_get(telemetry, "time"));
	print_keys(out, json_object_get(telemetry, "keys"));
	troubles_print(out, telemetry);
	print_section(out, port_columns, json_incref(json_object_get(telemetry, "ports")));
	print_section(out, edge_columns,
		      with_uncertainties(json_object_get(telemetry, "edges"), false));
	print_fleet(out, json_object_get(reply, "fleet") ?: telemetry);
}
