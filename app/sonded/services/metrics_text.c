/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/metrics_text.h"

#include <inttypes.h>

#include "base/phrase.h"
#include "render/table.h"

#define LABELS_MAX 7
#define COUNTER(key, index) FIELD_OF(key, INTEGER, struct edge_total, counts[index])

const struct field edge_counter_fields[EDGE_COUNTERS + 1] = {
	{COUNTER("sent", 0)},
	{COUNTER("completed", 1)},
	{COUNTER("lost_forward", 2)},
	{COUNTER("lost_backward", 3)},
	{COUNTER("dropped_forward", 4)},
	{COUNTER("dropped_backward", 5)},
};

/* Where the samples of a metric come from: an array of the telemetry, or else its top. */
struct source {
	const char *array;
	struct {
		const char *name, *field;
	} labels[LABELS_MAX];
	const char *only_field, *only_text; /* other rows are left out */
	bool own_row;                       /* the brief set has only this node's */
};

enum reading {
	NUMBER,
	SECONDS,     /* from nanoseconds */
	RATIO,       /* from parts per billion */
	STATE,       /* a 1, with the field's text as the label `by` */
	EACH_NUMBER, /* of an object, with its key as the label `by` */
};

struct metric {
	const char *name; /* one that ends with _total is a counter */
	const struct source *source;
	const char *field;
	enum reading reading;
	const char *help;
	const char *by;
};

static const struct source top = {0};
static const struct source clocks = {
	"clocks", {{"clock", "node"}, {"reference", "reference"}}, .own_row = true};
static const struct source peers = {"peers", {{"peer", "node"}}};
static const struct source ports = {"ports", {{"port", "port"}}};
static const struct source edges = {
	"edges",
	{{"port", "src_port"}, {"peer", "dst"}, {"peer_port", "dst_port"}},
	"role",
	"probes"};

static const struct source faults = {"faults",
				     {{"id", "id"},
				      {"kind", "kind"},
				      {"scope", "scope"},
				      {"place", "place"},
				      {"host", "node"},
				      {"port", "port"},
				      {"certain", "certainty"}}};

/* Every host of a cluster writes these, so none of them may have a series for each edge or peer. */
static const struct metric brief_metrics[] = {
	{"uptime_seconds", &top, "uptime_ns", SECONDS, "Time since the daemon started"},
	{"members", &top, "member_count", NUMBER, "Nodes in the member list"},
	{"time_state", &top, "time.state", STATE, "Whether there is cluster time", "state"},
	{"clock_offset_seconds", &clocks, "offset_ns", SECONDS, "A clock minus the reference's"},
	{"clock_offset_lo_seconds", &clocks, "offset_lo_ns", SECONDS, "Its lower bound"},
	{"clock_offset_hi_seconds", &clocks, "offset_hi_ns", SECONDS, "Its upper bound"},
	{"clock_drift_ratio", &clocks, "drift_ppb", RATIO, "The offset's slope"},
	{"faults", &top, "fault_count", NUMBER, "Open faults in the whole fleet"},
	{"fault", &faults, "open", NUMBER, "An open fault"},
	{"port_health", &ports, "health", STATE, "What probes say of a port", "health"},
	{"port_flaps_total", &ports, "flaps", NUMBER, "Times a port dropped and came back"},
	{"port_hold_seconds", &ports, "hold_left_ns", SECONDS,
	 "How much longer a flapping port must be quiet"},
	{"port_rtt_p50_seconds", &ports, "rtt_p50_ns", SECONDS,
	 "Median recent round trip of a port's middle edge"},
	{"port_rtt_p99_seconds", &ports, "rtt_p99_ns", SECONDS,
	 "99th percentile of the recent round trips of a port's worst edge"},
	{"port_loss_ratio", &ports, "loss_ratio", NUMBER,
	 "Share of a port's recent packets that were lost, in its worse direction"},
	{"throttle_action", &top, "scheduler.action", STATE, "The throttle's advice", "action"},
	{"allocations", &top, "scheduler.allocations", NUMBER, "NIC leases that are held"},
	{"first_key", &top, "keys.first", STATE, "The cluster key in use", "fingerprint"},
	{"second_key", &top, "keys.second", STATE, "The other that is accepted", "fingerprint"},
	{"journal_records_total", &top, "journal", EACH_NUMBER, "Records", "outcome"},
	{"recording_exchanges_total", &top, "recording", EACH_NUMBER, "Exchanges", "outcome"},
	{"chrony_offset_seconds", &top, "chrony.offset_ns", SECONDS,
	 "The reference's wall clock minus ours"},
	{0},
};

static const struct metric further_metrics[] = {
	{"peer_state", &peers, "state", STATE, "Whether a neighbour is heard", "state"},
	{"edge_status", &edges, "status", STATE, "ok, or why there is no offset", "status"},
	{"edge_offset_seconds", &edges, "offset_ns", SECONDS, "The peer's clock minus ours"},
	{"edge_offset_lo_seconds", &edges, "offset_lo_ns", SECONDS, "Its lower bound"},
	{"edge_offset_hi_seconds", &edges, "offset_hi_ns", SECONDS, "Its upper bound"},
	{"edge_drift_ratio", &edges, "drift_ppb", RATIO, "The offset's slope"},
	{"edge_rtt_min_seconds", &edges, "rtt_ns.min", SECONDS, "Least recent round trip"},
	{"edge_rtt_p50_seconds", &edges, "rtt_ns.p50", SECONDS, "Median recent round trip"},
	{"edge_rtt_p99_seconds", &edges, "rtt_ns.p99", SECONDS, "99th percentile of those"},
	{"port_state", &ports, "state", STATE, "Whether a port is open and has a link", "state"},
	{"port_reopenings_total", &ports, "reopenings", NUMBER, "Times a port was opened again"},
	{"port_events_total", &ports, "counters", EACH_NUMBER, "Packets and stamps", "counter"},
	{"port_drops_total", &ports, "drops", EACH_NUMBER, "Probes that were refused", "reason"},
	{"control_events_total", &top, "control", EACH_NUMBER, "Control traffic", "counter"},
	{0},
};

static void
print_label(FILE *out, char before, const char *name, const char *text)
{
	fprintf(out, "%c%s=\"", before, name);
	for (; *text != '\0'; text++) {
		if (strchr("\\\"\n", *text) != NULL)
			fputc('\\', out);
		fputc(*text == '\n' ? 'n' : *text, out);
	}
	fputc('"', out);
}

static void
print_heading(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP sonde_%s %s.\n# TYPE sonde_%s %s\n", name, help, name,
		strstr(name, "_total") != NULL ? "counter" : "gauge");
}

/* A sample up to its value. */
static void
print_series(FILE *out, const struct metric *metric, const char *node, const json_t *row,
	     const char *by_text)
{
	const struct source *source = metric->source;

	fprintf(out, "sonde_%s", metric->name);
	print_label(out, '{', "node", node);
	for (int i = 0; i < LABELS_MAX && source->labels[i].name != NULL; i++)
		print_label(out, ',', source->labels[i].name,
			    text_of(row, source->labels[i].field));
	if (by_text != NULL)
		print_label(out, ',', metric->by, by_text);
	fputs("} ", out);
}

static void
print_row(FILE *out, const struct metric *metric, const char *node, const json_t *row)
{
	json_t *value = reply_field(row, metric->field), *count;
	const char *key;

	if (metric->reading == EACH_NUMBER) {
		json_object_foreach(value, key, count) {
			if (!json_is_integer(count))
				continue;
			print_series(out, metric, node, row, key);
			fprintf(out, "%lld\n", json_integer_value(count));
		}
	} else if (metric->reading == STATE && json_is_string(value)) {
		print_series(out, metric, node, row, json_string_value(value));
		fputs("1\n", out);
	} else if (json_is_number(value)) {
		print_series(out, metric, node, row, NULL);
		fprintf(out, "%.17g\n",
			json_number_value(value) / (metric->reading == NUMBER ? 1 : 1e9));
	}
}

static bool
is_wanted(const struct figures *figures, const struct source *source, const json_t *row)
{
	if (source->own_row && !figures->full)
		return text_is(row, "node", figures->node);
	return source->only_field == NULL || text_is(row, source->only_field, source->only_text);
}

static void
print_metrics(FILE *out, const struct metric *metrics, const struct figures *figures)
{
	for (const struct metric *metric = metrics; metric->name != NULL; metric++) {
		const struct source *source = metric->source;
		const json_t *row;
		size_t i;

		print_heading(out, metric->name, metric->help);
		if (source->array == NULL) {
			print_row(out, metric, figures->node, figures->telemetry);
			continue;
		}
		json_array_foreach(json_object_get(figures->telemetry, source->array), i, row)
			if (is_wanted(figures, source, row))
				print_row(out, metric, figures->node, row);
	}
}

static void
print_edge_totals(FILE *out, const struct figures *figures)
{
	print_heading(out, "edge_events_total",
		      "Exchanges sent and completed, and packets lost and dropped");
	for (size_t i = 0; i < figures->edge_count; i++) {
		const struct edge_total *edge = &figures->edges[i];

		for (int counter = 0; counter < EDGE_COUNTERS; counter++) {
			fputs("sonde_edge_events_total", out);
			print_label(out, '{', "node", figures->node);
			print_label(out, ',', "port", edge->port);
			print_label(out, ',', "peer", edge->peer);
			print_label(out, ',', "peer_port", edge->peer_port);
			print_label(out, ',', "counter", edge_counter_fields[counter].name);
			fprintf(out, "} %" PRId64 "\n", edge->counts[counter]);
		}
	}
}

void
metrics_print(FILE *out, const struct figures *figures)
{
	print_metrics(out, brief_metrics, figures);
	if (figures->full) {
		print_metrics(out, further_metrics, figures);
		print_edge_totals(out, figures);
	}
	print_heading(out, "resource_utilization_ratio", "Share of its capacity");
	for (size_t i = 0; i < figures->load_count; i++) {
		fputs("sonde_resource_utilization_ratio", out);
		print_label(out, '{', "node", figures->node);
		print_label(out, ',', "resource", figures->loads[i].name);
		fprintf(out, "} %.17g\n", figures->loads[i].utilization);
	}
}
