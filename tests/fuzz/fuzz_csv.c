/* SPDX-License-Identifier: BSD-3-Clause */
/* Stamp files, Sonde's own and other tools', through the fit, the solver and the report's page. */
#include <stdio.h>
#include <string.h>

#include "fuzz.h"
#include "number_mutator.h"
#include "report/report.h"
#include "sonde/command.h"
#include "sonde/replay.h"

/* No flag is given, so a recording's own settings count. */
const json_t *
command_given(void)
{
	return NULL;
}

static bool
holds_estimate(const struct offset *offset)
{
	return offset->lo_ns <= offset->ns && offset->ns <= offset->hi_ns;
}

/* What replay prints, every reader of journals must take. */
static void
require_readable(json_t *record)
{
	struct journal_entry entry;
	struct error err;
	int rc = journal_entry_from_json(record, &entry, &err);

	require(record != NULL);
	require(rc == 0 || strstr(err.text, "smaller than 2^62") != NULL);
	json_decref(record);
}

static void
take_window(void *report, const struct edge_record *record)
{
	require(record->start_ns <= record->end_ns);
	require(record->completed <= record->sent);
	require(record->has_offset == (strcmp(record->status, RECORD_STATUS_OK) == 0));
	require(!record->has_offset || holds_estimate(&record->offset));
	require(!record->has_nic || holds_estimate(&record->nic));
	require_readable(edge_record_to_json(record));
	report_add_window(report, record, RECORD_UNDATED);
}

static void
take_clock(void *report, const struct clock_record *record)
{
	require(!record->has_offset || holds_estimate(&record->offset));
	require_readable(clock_record_to_json(record));
	report_add_clock(report, record, RECORD_UNDATED);
}

static void
take_verdict(void *report, const struct verdict_record *record)
{
	report_add_verdict(report, record);
}

static void *
watch_edge(void *report, const struct edge_record *identity)
{
	return report_edge(report, identity);
}

static void
take_exchange(void *report, void *edge, const struct exchange *exchange)
{
	require(exchange->path < PATHS_MAX);
	report_add_exchange(report, edge, exchange);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *paths[] = {fuzz_file("stamps.csv", data, size), NULL};
	struct report *report = report_create();
	const struct replay_sink sink = {report, take_window, take_clock,   take_verdict,
					 NULL,   watch_edge,  take_exchange};
	json_t *given = json_pack("{ss}", "window", "1s");
	struct replay_settings settings = {0};
	FILE *page = fopen("/dev/null", "we");
	struct error err;
	int rc;

	require(options_apply(replay_options, given, NULL, &settings, &err) == 0);
	rc = replay_files(paths, &settings, &sink, &err);
	require(rc == 0 || rc == -EINVAL);
	if (rc == 0)
		require(report_write(report, "", page, &err) == 0);
	fclose(page);
	json_decref(given);
	report_destroy(report);
	return 0;
}
