/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/top_view.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "render/status_view.h"
#include "render/table.h"
#include "render/top_screen.h"

#define FAULTS_SHOWN_MAX 6
#define NOTES_SHOWN_MAX 4
#define AGE_SHOWN_FROM_NS (5 * NS_PER_S)
#define BAR_WIDTH 10

#define SET(row, cell, ...) snprintf((row)->cells[cell], sizeof((row)->cells[0]), __VA_ARGS__)

static const char *const trend_fields[] = {"rtt_ns.p50", "drift_ppb"};

static bool
same_edge(const json_t *a, const json_t *b)
{
	static const char *const ends[] = {"src", "src_port", "dst", "dst_port"};

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (!text_is(a, ends[i], text_of(b, ends[i])))
			return false;
	return true;
}

void
top_extend_trends(json_t *telemetry, const json_t *previous)
{
	json_t *edge, *earlier;
	size_t i, j;

	json_array_foreach(json_object_get(telemetry, "edges"), i, edge) {
		json_t *trends = json_pack("[[][]]");

		json_object_set_new(edge, "trends", trends);
		json_array_foreach(json_object_get(previous, "edges"), j, earlier)
			if (same_edge(edge, earlier))
				json_object_set(edge, "trends",
						trends = json_object_get(earlier, "trends"));
		for (j = 0; j < ARRAY_SIZE(trend_fields); j++) {
			json_t *trend = json_array_get(trends, j);

			json_array_insert(trend, 0,
					  reply_field(edge, trend_fields[j]) ?: json_null());
			json_array_remove(trend, SPARK_POINTS);
		}
	}
}

static double
number_or_nan(const json_t *value)
{
	return json_is_number(value) ? json_number_value(value) : NAN;
}

static void
set_trend(struct screen_row *row, int cell, const json_t *edge, size_t trend, double sign)
{
	const json_t *newest_first = json_array_get(json_object_get(edge, "trends"), trend);
	double values[SPARK_POINTS];

	for (int i = 0; i < SPARK_POINTS; i++)
		values[i] =
			sign * number_or_nan(json_array_get(newest_first, SPARK_POINTS - 1 - i));
	screen_sparkline(values, row->cells[cell], sizeof(row->cells[cell]));
}

static void
set_duration(struct screen_row *row, int cell, const json_t *ns)
{
	if (json_is_number(ns))
		SET(row, cell, "%s", cell_duration(json_number_value(ns)).text);
}

enum {
	PEER,
	PEER_PORT,
	PEER_STATUS,
	PEER_OFFSET,
	PEER_UNCERTAINTY,
	PEER_DRIFT,
	PEER_DRIFT_TREND,
	PEER_RTT,
	PEER_RTT_TREND,
	PEER_RTT_P99,
	PEER_LOSS,
};

static const struct screen_column peer_columns[] = {
	{"PEER", 0},         {"PORT", 7},
	{"STATUS", 5},       {"OFFSET ns", 1, true},
	{"+/-", 2, true},    {"DRIFT ppb", 6, true},
	{"DRIFT TREND", 10}, {"RTT", 3, true},
	{"RTT TREND", 8},    {"RTT p99", 9, true},
	{"LOSS", 4, true},   {0},
};

/* Whoever probes, the row shows the peer's clock minus ours. */
static void
fill_peer(struct screen_row *row, const json_t *edge)
{
	const double packets_per_exchange = 6;
	bool probes = text_is(edge, "role", "probes");
	double sign = probes ? 1 : -1, drift_ppb = number_of(edge, "drift_ppb");
	double lost = number_of(edge, "lost_forward") + number_of(edge, "lost_backward");
	unsigned long long offset_ns = reply_integer(edge, "offset_ns");

	SET(row, PEER, "%s", text_of(edge, probes ? "dst" : "src"));
	SET(row, PEER_PORT, "%s", text_of(edge, probes ? "src_port" : "dst_port"));
	SET(row, PEER_STATUS, "%s", text_of(edge, "status"));
	if (json_is_integer(json_object_get(edge, "offset_ns"))) {
		SET(row, PEER_OFFSET, "%lld", (long long)(probes ? offset_ns : 0 - offset_ns));
		SET(row, PEER_UNCERTAINTY, "%s", cell_bound(offset_uncertainty_ns(edge)).text);
		SET(row, PEER_DRIFT, "%.1f",
		    probes ? drift_ppb : -drift_ppb / (1 + drift_ppb / 1e9));
	}
	set_duration(row, PEER_RTT, reply_field(edge, "rtt_ns.p50"));
	set_duration(row, PEER_RTT_P99, reply_field(edge, "rtt_ns.p99"));
	set_trend(row, PEER_RTT_TREND, edge, 0, 1);
	set_trend(row, PEER_DRIFT_TREND, edge, 1, sign);
	if (number_of(edge, "sent") > 0)
		SET(row, PEER_LOSS, "%.2f%%",
		    fmin(100 * lost / packets_per_exchange / number_of(edge, "sent"), 100));
	row->tone = !text_is(edge, "status", "ok") ? TONE_BAD
		    : lost > 0                     ? TONE_WARNING
						   : TONE_PLAIN;
}

enum {
	PORT,
	PORT_STATE,
	PORT_HEALTH,
	PORT_STAMPS,
	PORT_SENT,
	PORT_RECEIVED,
};

static const struct screen_column port_columns[] = {
	{"PORT", 0},       {"STATE", 1},          {"HEALTH", 2}, {"STAMPS", 3},
	{"SENT", 4, true}, {"RECEIVED", 4, true}, {0},
};

static void
fill_port(struct screen_row *row, const json_t *port)
{
	SET(row, PORT, "%s", text_of(port, "port"));
	SET(row, PORT_STATE, "%s", text_of(port, "state"));
	SET(row, PORT_HEALTH, "%s", text_of(port, "health"));
	if (json_object_get(port, "counters") != NULL) {
		SET(row, PORT_STAMPS, "%s/%s", reply_text(port, "stamps.tx"),
		    reply_text(port, "stamps.rx"));
		SET(row, PORT_SENT, "%lld", (long long)reply_integer(port, "counters.tx_packets"));
		SET(row, PORT_RECEIVED, "%lld",
		    (long long)reply_integer(port, "counters.rx_packets"));
	}
	if (!text_is(port, "state", "up") || text_is(port, "health", "down"))
		row->tone = TONE_BAD;
	else if (text_is(port, "health", "degraded"))
		row->tone = TONE_WARNING;
}

enum {
	RESOURCE,
	RESOURCE_LOAD,
	RESOURCE_BAR,
	RESOURCE_RATE,
	RESOURCE_ACTION,
};

static const struct screen_column resource_columns[] = {
	{"RESOURCE", 0}, {"LOAD", 1, true}, {"", 4}, {"Gb/s", 3, true}, {"THROTTLE", 2}, {0},
};

static void
fill_resource(struct screen_row *row, const json_t *resource)
{
	double utilization = number_or_nan(json_object_get(resource, "utilization"));

	SET(row, RESOURCE, "%s", text_of(resource, "name"));
	SET(row, RESOURCE_LOAD, "unknown");
	if (!isnan(utilization)) {
		SET(row, RESOURCE_LOAD, "%.0f%%", 100 * utilization);
		SET(row, RESOURCE_BAR, "[%-*.*s]", BAR_WIDTH,
		    (int)lround(BAR_WIDTH * fmin(utilization, 1)), "||||||||||");
	}
	if (json_is_number(json_object_get(resource, "gbps")))
		SET(row, RESOURCE_RATE, "%.2f", number_of(resource, "gbps"));
	SET(row, RESOURCE_ACTION, "%s", text_of(resource, "action"));
	row->tone = text_is(resource, "action", "NONE") ? TONE_PLAIN : TONE_WARNING;
}

static void
show_table(const struct screen_column *columns, const json_t *items,
	   void (*fill)(struct screen_row *row, const json_t *item))
{
	g_autofree struct screen_row *rows = g_new0(struct screen_row, json_array_size(items) + 1);

	for (size_t i = 0; i < json_array_size(items); i++)
		fill(&rows[i], json_array_get(items, i));
	screen_table(columns, rows, json_array_size(items));
}

static void
show_faults(const json_t *telemetry)
{
	char *text = NULL, *rest;
	size_t bytes, i;
	FILE *out = open_memstream(&text, &bytes);
	const json_t *edge;
	int count = 0;

	troubles_print(out, telemetry);
	json_array_foreach(json_object_get(telemetry, "suspect_edges"), i, edge)
		line_print(out, "edge from %s to %s: %s", text_of(edge, "src"),
			   text_of(edge, "dst"), text_of(edge, "verdict"));
	fclose(out);
	for (char *line = strtok_r(text, "\n", &rest); line != NULL;
	     line = strtok_r(NULL, "\n", &rest))
		if (count++ < FAULTS_SHOWN_MAX)
			screen_line(TONE_BAD, "! %s", line);
	if (count > FAULTS_SHOWN_MAX)
		screen_line(TONE_BAD, "! and %d more; see sonde status and sonde diagnose",
			    count - FAULTS_SHOWN_MAX);
	free(text);
}

static void
show_fleet_fault(const json_t *fault)
{
	char figure[48] = "";

	if (text_is(fault, "kind", "lossy") && number_of(fault, "loss_ratio") > 0)
		snprintf(figure, sizeof(figure), " %.3g%%", 100 * number_of(fault, "loss_ratio"));
	else if (text_is(fault, "kind", "slow") && number_of(fault, "rtt_p50_ns") > 0)
		snprintf(figure, sizeof(figure), " %s",
			 cell_duration(number_of(fault, "rtt_p50_ns")).text);
	screen_line(TONE_BAD, "  %s%s%s: %s: %s", text_of(fault, "kind"), figure,
		    flag_of(fault, "certain") ? "" : " (uncertain)", text_of(fault, "summary"),
		    text_of(fault, "evidence"));
}

static void
show_headline(const json_t *diagnosis, const char *age)
{
	size_t faults = json_array_size(json_object_get(diagnosis, "faults"));
	size_t unexplained = json_array_size(json_object_get(diagnosis, "unexplained"));
	double edges = number_of(diagnosis, "edges");
	bool partial = flag_of(diagnosis, "partial");
	char finding[48] = "no fault", rest[48] = "";

	if (faults > 0)
		snprintf(finding, sizeof(finding), "%zu fault%s", faults, faults > 1 ? "s" : "");
	else if (edges == 0)
		strcpy(finding, "no verdict");
	if (unexplained > 0)
		snprintf(rest, sizeof(rest), ", %zu in trouble unexplained", unexplained);
	screen_line(faults > 0                                 ? TONE_BAD
		    : unexplained > 0 || partial || edges == 0 ? TONE_WARNING
							       : TONE_GOOD,
		    "fleet: %s%s; %.0f edge%s examined%s%s%s", finding, partial ? " (partial)" : "",
		    edges, edges == 1 ? "" : "s", rest,
		    json_is_null(json_object_get(diagnosis, "reference")) ? ", without a reference"
									  : "",
		    age);
}

void
top_show_verdict(const json_t *diagnosis, int64_t age_ns)
{
	const json_t *faults = json_object_get(diagnosis, "faults");
	const json_t *notes = json_object_get(diagnosis, "notes");
	char age[48] = "";

	if (age_ns >= AGE_SHOWN_FROM_NS)
		snprintf(age, sizeof(age), " (%.0f s ago)", age_ns / 1e9);
	if (diagnosis == NULL)
		screen_line(TONE_PLAIN, "fleet: waiting for the verdict");
	else if (reply_is_error(diagnosis))
		screen_line(TONE_WARNING, "fleet: no verdict: %s", text_of(diagnosis, "error"));
	else
		show_headline(diagnosis, age);
	for (size_t i = 0; i < MIN(json_array_size(faults), FAULTS_SHOWN_MAX); i++)
		show_fleet_fault(json_array_get(faults, i));
	if (json_array_size(faults) > FAULTS_SHOWN_MAX)
		screen_line(TONE_BAD, "  and %zu more; see sonde diagnose",
			    json_array_size(faults) - FAULTS_SHOWN_MAX);
	for (size_t i = 0; i < MIN(json_array_size(notes), NOTES_SHOWN_MAX); i++)
		screen_line(TONE_PLAIN, "  %s", json_string_value(json_array_get(notes, i)) ?: "");
	screen_line(TONE_PLAIN, "%s", "");
}

void
top_show(const json_t *telemetry, const json_t *bandwidth)
{
	long long uptime_s = number_of(telemetry, "uptime_ns") / 1e9;
	const json_t *time = json_object_get(telemetry, "time");
	int64_t cluster_ns = reply_integer(time, "cluster_ns");

	screen_line(TONE_HEADING, "node %s of %.0f  up %lld:%02lld:%02lld  throttle %s%s",
		    text_of(telemetry, "node"), number_of(telemetry, "member_count"),
		    uptime_s / 3600, uptime_s / 60 % 60, uptime_s % 60,
		    reply_text(telemetry, "scheduler.action"),
		    flag_of(telemetry, "simulated") ? "  falsified clocks" : "");
	if (text_is(time, "state", "no_time"))
		screen_line(TONE_BAD, "no_time (%s)", text_of(time, "reason"));
	else
		screen_line(text_is(time, "state", "in_sync") ? TONE_GOOD : TONE_WARNING,
			    "%s +/- %s  reference %s  UTC %.19s", text_of(time, "state"),
			    cell_bound(MAX(reply_integer(time, "latest_ns") - cluster_ns,
					   cluster_ns - reply_integer(time, "earliest_ns")))
				    .text,
			    text_of(time, "reference"),
			    json_is_integer(json_object_get(time, "utc_ns"))
				    ? unix_time_text(reply_integer(time, "utc_ns")).text
				    : "unknown");
	show_faults(telemetry);
	show_table(peer_columns, json_object_get(telemetry, "edges"), fill_peer);
	show_table(resource_columns, json_object_get(bandwidth, "resources"), fill_resource);
	show_table(port_columns, json_object_get(telemetry, "ports"), fill_port);
}
