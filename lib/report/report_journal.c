/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal_file.h"
#include "journal_reader.h"
#include "phrase.h"
#include "report_state.h"
#include "skim.h"

/* As for a record's other times: the sum or difference of two cannot overflow. */
static int64_t
plausible(int64_t logged_ns)
{
	return logged_ns > -(INT64_C(1) << 62) && logged_ns < INT64_C(1) << 62 ? logged_ns
									       : REPORT_UNDATED;
}

static bool
take_line(const struct journal_line *line, void *context)
{
	struct report *report = context;
	struct clock_record clock;
	struct edge_record edge;

	/* After a failure the full path takes over, since it can end the reading. */
	if (report->rc < 0)
		return false;
	if (skim_edge(line->text, &edge)) {
		report_add_window(report, &edge, plausible(line->logged_ns));
		return true;
	}
	if (skim_clock(line->text, &clock)) {
		if (digest_set_add(&report->clock_lines, line->text, line->record_bytes) != 0)
			report_add_clock(report, &clock, plausible(line->logged_ns));
		return true;
	}
	return journal_line_is(line, "wall") && strstr(line->text, "\"stepped\"") == NULL;
}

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
		event.who = text_of(json, "reference");
		report_event(report, event, "its timescale %s was adopted%s%s",
			     text_of(json, "timescale_id"),
			     text_of(json, "parent_id")[0] != '\0' ? ", continuing " : "",
			     text_of(json, "parent_id"));
	} else if (record_is(json, "wall") && flag_of(json, "stepped")) {
		event.level = "warning";
		report_event(report, event, "its wall clock stepped");
	} else if (record_is(json, "health") &&
		   !(text_is(json, "state", "healthy") && text_is(json, "previous", "unknown"))) {
		if (text_is(json, "state", "down") || text_is(json, "state", "degraded"))
			event.level = "error";
		report_event(report, event, "port %s became %s%s%s", text_of(json, "port"),
			     text_of(json, "state"), text_of(json, "reason")[0] != '\0' ? ": " : "",
			     text_of(json, "reason"));
	}
}

static int
take_record(const json_t *json, void *context, struct error *err)
{
	const json_t *logged = json_object_get(json, "logged_ns");
	int64_t logged_ns =
		json_is_integer(logged) ? plausible(json_integer_value(logged)) : REPORT_UNDATED;
	struct report *report = context;
	struct clock_record clock;
	struct edge_record edge;

	if (record_is(json, "edge")) {
		if (edge_record_from_json(json, &edge, err) < 0)
			return -EINVAL;
		report_add_window(report, &edge, logged_ns);
	} else if (record_is(json, "clock")) {
		if (clock_record_from_json(json, &clock, err) < 0)
			return -EINVAL;
		report_add_clock(report, &clock, logged_ns);
	} else if (record_is(json, "load")) {
		report_add_load(report, json, logged_ns);
	} else if (record_is(json, "verdict")) {
		add_verdict(report, json);
	} else {
		add_event(report, json, logged_ns);
	}
	if (report->rc < 0)
		*err = report->failure;
	return report->rc;
}

int
report_read_journal(struct report *report, const char *const *paths, struct error *err)
{
	return journal_read_with_shortcut(paths, take_line, take_record, report, err);
}
