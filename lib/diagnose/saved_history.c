/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_history.h"

#include <math.h>
#include <unistd.h>

#include "base/compare.h"
#include "base/folders.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "estimate/floors.h"
#include "fabric/route.h"

/* Limits that keep sums of times from overflowing, whatever a file says. */
#define WINDOW_MAX_NS (86400 * NS_PER_S)
#define TIME_MAX_NS (INT64_C(1) << 62)
#define WALL_OFFSET_STEP_NS 200e6

const char *const saved_history_types[] = {"edge", "paths",  "health", "core", "wall",
					   "gap",  "matrix", "route",  NULL};

void
saved_history_free(struct saved_history *history)
{
	if (history->store != NULL)
		fclose(history->store);
	for (size_t i = 0; i < history->report_count; i++)
		g_free(history->reports[i].outage);
	name_numbers_free(&history->edge_numbers);
	name_numbers_free(&history->origin_numbers);
	name_numbers_free(&history->route_numbers);
	g_free(history->routes);
	gap_summary_clear(&history->gaps);
	g_free(history->origins_ns);
	g_free(history->wall_offsets);
	g_free(history->reports);
	saved_windows_free(&history->windows);
	g_free(history->edges);
	evidence_free(&history->names);
}

/* A record's time. One without a date counts from its node's first record. */
static int64_t
date(struct saved_history *history, int64_t logged_ns, const char *node, int64_t local_ns)
{
	if (logged_ns != RECORD_UNDATED) {
		history->dated = true;
	} else {
		size_t origin = name_number(&history->origin_numbers, NAME_PARTS(node));

		if (origin == history->origin_count)
			*APPEND(history->origins_ns, history->origin_count) = local_ns;
		logged_ns = ns_minus(local_ns, history->origins_ns[origin]);
	}
	return CLAMPED(logged_ns, -TIME_MAX_NS / 2, TIME_MAX_NS);
}

static bool
is_port(const struct evidence *names, uint32_t port, const char *node, const char *name)
{
	return strcmp(names->hosts[names->ports[port].host].name, node) == 0 &&
	       strcmp(names->ports[port].name, name) == 0;
}

/* Edges take turns, so the one that came next last time is tried before the names are hashed. */
static size_t
edge_number(struct saved_history *history, const struct edge_record *record)
{
	struct saved_edge *last =
		history->edge_count > 0 ? &history->edges[history->last_edge] : NULL;
	const uint32_t *senders = last != NULL ? history->edges[last->successor].senders : NULL;

	if (last != NULL &&
	    is_port(&history->names, senders[FORWARD], record->src, record->src_port) &&
	    is_port(&history->names, senders[BACKWARD], record->dst, record->dst_port))
		return history->last_edge = last->successor;
	history->last_edge =
		name_number(&history->edge_numbers, NAME_PARTS(record->src, record->src_port,
							       record->dst, record->dst_port));
	if (last != NULL)
		last->successor = history->last_edge;
	return history->last_edge;
}

static int
add_window(struct saved_history *history, const struct journal_entry *entry, struct error *err)
{
	const struct edge_record *record = &entry->edge;
	int64_t length_ns = CLAMPED(ns_minus(record->end_ns, record->start_ns), 1, WINDOW_MAX_NS);
	int64_t until_ns = date(history, entry->logged_ns, record->src, record->end_ns);
	struct saved_window stored = {0, until_ns - length_ns, until_ns,
				      edge_figures_of(record, DELAY_UNKNOWN)};
	int64_t *least_ns = &history->least_rtt_ns[stored.figures.stamps];
	struct saved_edge *edge;

	stored.edge = edge_number(history, record);
	if (stored.edge == history->edge_count) {
		edge = APPEND(history->edges, history->edge_count);
		edge->senders[FORWARD] =
			evidence_port(&history->names, record->src, record->src_port);
		edge->senders[BACKWARD] =
			evidence_port(&history->names, record->dst, record->dst_port);
		edge->usual_rtt_ns = DELAY_UNKNOWN;
		edge->cadence_ns = WINDOW_MAX_NS;
	}

	edge = &history->edges[stored.edge];
	if (stored.figures.rtt_ns != DELAY_UNKNOWN &&
	    (edge->usual_rtt_ns == DELAY_UNKNOWN || stored.figures.rtt_ns < edge->usual_rtt_ns))
		edge->usual_rtt_ns = stored.figures.rtt_ns;
	edge->window_ns = MAX(edge->window_ns, length_ns);
	if (record->sent > 1)
		edge->cadence_ns = MIN(edge->cadence_ns, (int64_t)(length_ns / (record->sent - 1)));

	if (stored.figures.rtt_ns != DELAY_UNKNOWN)
		*least_ns = MIN(*least_ns ?: INT64_MAX,
				MIN(stored.figures.rtt_ns, stored.figures.least_rtt_ns) + 1);
	if (history->windows.count == 0 || stored.from_ns > history->last_window_ns)
		history->last_window_ns = stored.from_ns;
	if (history->windows.count == 0 || stored.from_ns < history->since_ns)
		history->since_ns = stored.from_ns;
	if (history->windows.count == 0 || until_ns > history->until_ns)
		history->until_ns = until_ns;
	return saved_windows_add(&history->windows, &stored, err);
}

static int
add_route(struct saved_history *history, const struct journal_entry *entry, struct error *err)
{
	const json_t *record = entry->json;
	size_t known = history->route_numbers.count;
	struct host_routes trial = {0};
	g_autofree char *text = NULL;
	struct saved_route *route;
	int rc = host_routes_take_record(&trial, record, err);

	/* It is read here only so that an error can name its line. */
	host_routes_free(&trial);
	if (rc < 0)
		return rc;
	if (history->store == NULL && (history->store = temporary_file_open(err)) == NULL)
		return -EIO;
	text = json_dumps(record, JSON_COMPACT);
	route = APPEND(history->routes, history->route_count);
	*route = (struct saved_route){date(history, entry->logged_ns, text_of(record, "src"),
					   json_integer_value(json_object_get(record, "t_ns"))),
				      history->stored_bytes, strlen(text)};
	if (name_number(&history->route_numbers,
			NAME_PARTS(text_of(record, "src"), text_of(record, "src_port"),
				   text_of(record, "dst"), text_of(record, "dst_port"))) == known)
		route->at_ns = INT64_MIN;
	history->stored_bytes += (off_t)route->bytes;
	return fwrite(text, route->bytes, 1, history->store) == 1 ? 0 : temporary_file_failure(err);
}

/* What a diagnosis needs of a `health` or a `core` record. */
struct host_record {
	const char *node, *port, *state, *reason;
	int64_t t_ns;
	bool overloaded;
	double stalled_ratio;
};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct host_record, member)

static const struct field host_record_fields[] = {
	{FIELD(node, TEXT)},          {FIELD(port, TEXT)},
	{FIELD(state, TEXT)},         {FIELD(reason, TEXT)},
	{FIELD(t_ns, ROUNDED)},       {FIELD(overloaded, FLAG)},
	{FIELD(stalled_ratio, REAL)}, {0},
};

static int
add_report(struct saved_history *history, const struct journal_entry *entry, struct error *err)
{
	struct host_record record = {"", "", "", ""};
	int rc = fields_read(entry->json, host_record_fields, &record, err);
	struct saved_report *report;

	if (rc < 0 || record.node[0] == '\0')
		return rc;
	report = APPEND(history->reports, history->report_count);
	report->at_ns = date(history, entry->logged_ns, record.node, record.t_ns);
	report->host = evidence_host(&history->names, record.node);
	if (record_is(entry->json, "health")) {
		report->port = evidence_port(&history->names, record.node, record.port);
		/* Only what a device said is evidence. Other verdicts came from the same probes. */
		if (strcmp(record.state, "down") == 0 &&
		    (strcmp(record.reason, OUTAGE_LINK_DOWN) == 0 ||
		     g_str_has_prefix(record.reason, OUTAGE_CLOSED)))
			report->outage = g_strdup(record.reason);
	} else {
		report->port = EVIDENCE_NONE;
		report->stalled_ratio = record.overloaded ? CLAMPED(record.stalled_ratio, 0, 1) : 0;
	}
	return 0;
}

/* Dates are shown to the second, so an offset is kept only where it has moved. */
static void
add_wall_offset(struct saved_history *history, const struct wall_record *record, int64_t logged_ns)
{
	int64_t offset_ns = ns_minus(logged_ns, record->wall_ns);
	size_t count = history->wall_offset_count;

	if (count == 0)
		memcpy(history->wall_node, record->node, sizeof(history->wall_node));
	else if (strcmp(record->node, history->wall_node) != 0 ||
		 fabs((double)offset_ns - (double)history->wall_offsets[count - 1].offset_ns) <
			 WALL_OFFSET_STEP_NS)
		return;
	*APPEND(history->wall_offsets, history->wall_offset_count) =
		(struct wall_offset){logged_ns, offset_ns};
}

int
saved_history_add(struct saved_history *history, const struct journal_entry *entry,
		  struct error *err)
{
	struct journal_gap gap;
	int rc;

	if (entry->kind == ENTRY_EDGE)
		return add_window(history, entry, err);
	if (entry->kind == ENTRY_WALL && entry->logged_ns != RECORD_UNDATED)
		add_wall_offset(history, &entry->wall, entry->logged_ns);
	if (entry->kind != ENTRY_OTHER)
		return 0;
	if (record_is(entry->json, "route"))
		return add_route(history, entry, err);
	if (!record_is(entry->json, "gap"))
		return add_report(history, entry, err);
	rc = journal_gap_from_json(entry->json, &gap, err);
	if (rc == 0 && gap.lacks != LACKS_CLOCKS)
		gap_summary_add(&history->gaps, &gap);
	return rc;
}

static int
compare_reports(const void *left, const void *right)
{
	const struct saved_report *a = left, *b = right;

	return COMPARE(a->at_ns, b->at_ns);
}

static int
compare_routes(const void *left, const void *right)
{
	const struct saved_route *a = left, *b = right;

	if (a->at_ns != b->at_ns)
		return a->at_ns < b->at_ns ? -1 : 1;
	return COMPARE(a->place, b->place);
}

int
saved_history_sort(struct saved_history *history, struct error *err)
{
	if (history->report_count > 0)
		qsort(history->reports, history->report_count, sizeof(*history->reports),
		      compare_reports);
	if (history->route_count > 0)
		qsort(history->routes, history->route_count, sizeof(*history->routes),
		      compare_routes);
	if (history->store != NULL && fflush(history->store) != 0)
		return temporary_file_failure(err);
	return saved_windows_sort(&history->windows, err);
}

json_t *
saved_history_load_route(const struct saved_history *history, const struct saved_route *route,
			 struct error *err)
{
	g_autofree char *text = g_malloc(route->bytes);
	json_t *record = NULL;

	if (pread(fileno(history->store), text, route->bytes, route->place) ==
	    (ssize_t)route->bytes)
		record = json_loadb(text, route->bytes, 0, NULL);
	if (record == NULL)
		temporary_file_failure(err);
	return record;
}

int64_t
saved_history_wall_ns(const struct saved_history *history, int64_t cluster_ns)
{
	const struct wall_offset *chosen = history->wall_offsets;

	/* The last offset from before that time, or else the earliest. They come in any order. */
	for (size_t i = 1; i < history->wall_offset_count; i++) {
		const struct wall_offset *other = &history->wall_offsets[i];

		if (chosen->at_ns > cluster_ns
			    ? other->at_ns < chosen->at_ns
			    : other->at_ns > chosen->at_ns && other->at_ns <= cluster_ns)
			chosen = other;
	}
	return chosen != NULL ? ns_minus(cluster_ns, chosen->offset_ns) : cluster_ns;
}

void
saved_history_clear_evidence(struct saved_history *history, enum host_presence presence)
{
	struct evidence *evidence = &history->names;

	evidence_clear_edges(evidence);
	for (size_t i = 0; i < evidence->host_count; i++) {
		evidence->hosts[i].reported = false;
		evidence->hosts[i].presence = presence;
		evidence->hosts[i].stalled_ratio = 0;
	}
	for (size_t i = 0; i < evidence->port_count; i++)
		evidence->ports[i].outage[0] = '\0';
}

size_t
saved_history_add_evidence(struct saved_history *history, size_t edge,
			   const struct edge_figures *figures)
{
	const uint32_t *senders = history->edges[edge].senders;
	size_t place = history->names.edge_count;

	evidence_add_edge(&history->names,
			  &(struct evidence_edge){{senders[FORWARD], senders[BACKWARD]}, *figures});
	return place;
}
