/* SPDX-License-Identifier: BSD-3-Clause */
#include "report/report.h"
#include "report/report_parts.h"

/* What the list of events needs of a `health`, `timescale` or `verdict` record. */
struct event_record {
	const char *node, *port, *state, *previous, *reason;
	const char *reference, *timescale_id, *parent_id;
	int64_t origin_cluster_ns;
	struct verdict_record verdict;
};

#define FIELD(member, kind) FIELD_OF(#member, kind, struct event_record, member)
#define VERDICT(member, kind) FIELD_OF(#member, kind, struct event_record, verdict.member)

static const struct field event_fields[] = {
	{FIELD(node, TEXT)},
	{FIELD(port, TEXT)},
	{FIELD(state, TEXT)},
	{FIELD(previous, TEXT)},
	{FIELD(reason, TEXT)},
	{FIELD(reference, TEXT)},
	{FIELD(timescale_id, TEXT)},
	{FIELD(parent_id, TEXT)},
	{FIELD(origin_cluster_ns, ROUNDED)},
	{VERDICT(src, TEXT)},
	{VERDICT(dst, TEXT)},
	{VERDICT(verdict, TEXT)},
	{VERDICT(t_ns, ROUNDED)},
	{0},
};

/* A wall record is logged a little late, and never early. */
static const struct trend_column wall_columns[] = {{"offset_ms", TREND_LEAST}, {0}};

static void
add_wall(struct report *report, const struct wall_record *record, int64_t logged_ns)
{
	if (record->stepped)
		report_event(report, (struct event){logged_ns, NULL, "warning", record->node},
			     "its wall clock stepped");
	if (logged_ns == RECORD_UNDATED)
		return;
	if (report->wall_offsets == NULL) {
		memcpy(report->wall_node, record->node, sizeof(report->wall_node));
		report->wall_offsets = trend_create(wall_columns);
	}
	if (strcmp(record->node, report->wall_node) == 0)
		trend_add(report->wall_offsets, logged_ns,
			  (double[]){((double)logged_ns - (double)record->wall_ns) / 1e6}, 1);
}

static int
add_event(struct report *report, const json_t *json, int64_t logged_ns, struct error *err)
{
	struct event_record record = {"", "", "", "", "", "", "", "", logged_ns};
	int rc = fields_read(json, event_fields, &record, err);

	if (rc < 0)
		return rc;
	if (record_is(json, "verdict")) {
		report_add_verdict(report, &record.verdict);
	} else if (record_is(json, "timescale")) {
		/* Each node logs it, and again in each new file, so it is dated at its origin. */
		int64_t t_ns = logged_ns != RECORD_UNDATED ? record.origin_cluster_ns : logged_ns;

		report_event(report, (struct event){t_ns, NULL, "note", record.reference, true},
			     "its timescale %s began%s%s", record.timescale_id,
			     record.parent_id[0] != '\0' ? ", continuing " : "", record.parent_id);
	} else if (strcmp(record.state, "healthy") != 0 ||
		   strcmp(record.previous, "unknown") != 0) {
		bool bad =
			strcmp(record.state, "down") == 0 || strcmp(record.state, "degraded") == 0;

		report_event(report,
			     (struct event){logged_ns, NULL, bad ? "error" : "note", record.node},
			     "port %s became %s%s%s", record.port, record.state,
			     record.reason[0] != '\0' ? ": " : "", record.reason);
	}
	return 0;
}

static int
take_entry(const struct journal_entry *entry, void *context, struct error *err)
{
	struct report *report = context;
	struct journal_gap gap;
	int rc = 0;

	if (entry->kind == ENTRY_EDGE)
		report_add_window(report, &entry->edge, entry->logged_ns);
	else if (entry->kind == ENTRY_CLOCK)
		report_add_clock(report, &entry->clock, entry->logged_ns);
	else if (entry->kind == ENTRY_WALL)
		add_wall(report, &entry->wall, entry->logged_ns);
	else if (entry->kind == ENTRY_MATRIX)
		rc = report_add_matrix(report, entry->json, err);
	else if (record_is(entry->json, "gap")) {
		if ((rc = journal_gap_from_json(entry->json, &gap, err)) == 0)
			gap_summary_add(&report->gaps, &gap);
	} else if (record_is(entry->json, "load"))
		rc = report_add_load(report, entry->json, entry->logged_ns, err);
	else if (!record_is(entry->json, "route") && !record_is(entry->json, "core"))
		rc = add_event(report, entry->json, entry->logged_ns, err);
	rc = rc ?: report_keep_evidence(report, entry, err);
	if (report->rc < 0)
		*err = report->failure;
	return report->rc ?: rc;
}

int
report_read_journal(struct report *report, const char *const *paths, struct error *err)
{
	static const char *const types[] = {"edge",      "clock",  "wall",   "load", "verdict",
					    "timescale", "health", "matrix", "gap",  "paths",
					    "core",      "route",  NULL};

	return journal_read_entries(paths, types, take_entry, report, err);
}
