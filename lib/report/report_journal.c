/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "report/report_state.h"

static void
add_verdict(struct report *report, const json_t *json)
{
	struct verdict_record verdict = {.t_ns = json_integer_value(json_object_get(json, "t_ns"))};

	snprintf(verdict.src, sizeof(verdict.src), "%s", text_of(json, "src"));
	snprintf(verdict.dst, sizeof(verdict.dst), "%s", text_of(json, "dst"));
	snprintf(verdict.verdict, sizeof(verdict.verdict), "%s", text_of(json, "verdict"));
	report_add_verdict(report, &verdict);
}

static void
add_event(struct report *report, const json_t *json, int64_t logged_ns)
{
	struct event event = {logged_ns, NULL, "note", text_of(json, "node")};

	if (record_is(json, "timescale")) {
		/* Each node logs it, and again in each new file. */
		if (json_is_integer(json_object_get(json, "origin_cluster_ns")) &&
		    logged_ns != RECORD_UNDATED)
			event.t_ns = json_integer_value(json_object_get(json, "origin_cluster_ns"));
		event.lasts = true;
		event.who = text_of(json, "reference");
		report_event(report, event, "its timescale %s began%s%s",
			     text_of(json, "timescale_id"),
			     text_of(json, "parent_id")[0] != '\0' ? ", continuing " : "",
			     text_of(json, "parent_id"));
	} else if (!(text_is(json, "state", "healthy") && text_is(json, "previous", "unknown"))) {
		if (text_is(json, "state", "down") || text_is(json, "state", "degraded"))
			event.level = "error";
		report_event(report, event, "port %s became %s%s%s", text_of(json, "port"),
			     text_of(json, "state"), text_of(json, "reason")[0] != '\0' ? ": " : "",
			     text_of(json, "reason"));
	}
}

static int
add_gap(struct report *report, const json_t *json, struct error *err)
{
	struct journal_gap gap;
	int rc = journal_gap_from_json(json, &gap, err);

	return rc < 0 ? rc : gap_summary_add(&report->gaps, &gap, err);
}

static int
take_entry(const struct journal_entry *entry, void *context, struct error *err)
{
	struct report *report = context;
	int64_t logged_ns = entry->logged_ns;

	switch (entry->kind) {
	case ENTRY_MATRIX:
		return report_add_matrix(report, entry->json, err);
	case ENTRY_EDGE:
		report_add_window(report, &entry->edge, logged_ns);
		break;
	case ENTRY_CLOCK:
		report_add_clock(report, &entry->clock, logged_ns);
		break;
	case ENTRY_WALL:
		report_add_wall(report, &entry->wall, logged_ns);
		break;
	case ENTRY_OTHER:
		if (record_is(entry->json, "gap"))
			return add_gap(report, entry->json, err);
		if (record_is(entry->json, "load"))
			report_add_load(report, entry->json, logged_ns);
		else if (record_is(entry->json, "verdict"))
			add_verdict(report, entry->json);
		else
			add_event(report, entry->json, logged_ns);
	}
	if (report->rc < 0)
		*err = report->failure;
	return report->rc;
}

int
report_read_journal(struct report *report, const char *const *paths, struct error *err)
{
	static const char *const types[] = {"edge",      "clock",  "wall",   "load", "verdict",
					    "timescale", "health", "matrix", "gap",  NULL};

	return journal_read_entries(paths, types, take_entry, report, err);
}
