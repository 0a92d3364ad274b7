/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/draft_file.h"
#include "base/folders.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "report/report.h"
#include "sonde/command.h"
#include "sonde/replay.h"

struct report_settings {
	const char *output, *title, *fabric;
	struct health_limits limits;
	struct replay_settings replay;
};

static const struct field options[] = {
	{FIELD_OF("output", TEXT, struct report_settings, output), "FILE",
	 "the page, or - for standard output", "report.html", .letter = 'o'},
	{FIELD_OF("title", TEXT, struct report_settings, title), "TEXT",
	 "its heading [the first file's name]"},
	{FIELD_OF("fabric", TEXT, struct report_settings, fabric), "FILE",
	 "switches' names and addresses, a saved map, or ibnetdiscover's output"},
	{FIELD_OF("threshold", DURATION, struct report_settings, limits.threshold_ns), "D",
	 "median round trip above which an edge is slow", .least = 1, .most = NS_PER_S},
	{FIELD_OF("max-loss", REAL, struct report_settings, limits.max_loss), "RATIO",
	 "share of packets above which an edge is lossy", .most = 1},
	{TABLE_OF(replay_options, struct report_settings, replay)},
	{0},
};

static void
take_window(void *report, const struct edge_record *record)
{
	report_add_window(report, record, RECORD_UNDATED);
}

static void
take_clock(void *report, const struct clock_record *record)
{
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
	report_add_exchange(report, edge, exchange);
}

static int
refuse_if_output(const char *path, bool named UNUSED, void *output, struct error *err)
{
	struct stat in, out;

	if (stat(path, &in) == 0 && stat(output, &out) == 0 && S_ISREG(in.st_mode) &&
	    in.st_dev == out.st_dev && in.st_ino == out.st_ino)
		return error_set(err, EINVAL, "%s is an input: give -o another name", path);
	return 0;
}

static int
prepare_verdict(struct report *report, const struct report_settings *settings, struct error *err)
{
	struct health_limits limits = settings->limits;
	struct fabric_file *known = NULL;
	int rc = 0;

	/* A negative limit stands for the default, or the saved matrix's own. */
	if (json_object_get(command_given(), "max_loss") == NULL)
		limits.max_loss = -1;
	if (settings->fabric != NULL)
		rc = refuse_if_output(settings->fabric, true, (char *)settings->output, err)
			     ?: fabric_file_read(settings->fabric, &known, err);
	report_judge_by(report, limits, known);
	fabric_file_unref(known);
	return rc;
}

static int
read_inputs(struct report *report, const struct report_settings *settings, char **paths,
	    struct error *err)
{
	static const char *const of_verdict[] = {"fabric", "threshold", "max_loss", NULL};
	const struct replay_sink sink = {report, take_window, take_clock,   take_verdict,
					 NULL,   watch_edge,  take_exchange};
	size_t count = g_strv_length(paths), journal_count = 0, recording_count = 0;
	g_autofree const char **journals = g_new0(const char *, count + 1); /* and matrices */
	g_autofree const char **recordings = g_new0(const char *, count + 1);
	const char *dated = NULL; /* a journal that is not a matrix */
	const char *flag;
	json_t *value;
	int rc = 0;

	for (size_t i = 0; i < count; i++) {
		enum input_kind kind = INPUT_JOURNAL;
		struct input *input = NULL;
		struct stat status;

		rc = folder_walk(paths[i], JOURNAL_NAMES, refuse_if_output,
				 (char *)settings->output, err);
		if (rc < 0)
			return rc;
		/* A folder or a pipe is taken for a journal, since a pipe cannot be read twice. */
		if (stat(paths[i], &status) == 0 && S_ISREG(status.st_mode)) {
			rc = input_open(paths[i], &input, err);
			if (rc < 0)
				return rc;
			kind = input_kind_of(input);
			input_close(input);
		}
		if (kind == INPUT_TABLE)
			recordings[recording_count++] = paths[i];
		else
			journals[journal_count++] = paths[i];
		if (kind == INPUT_JOURNAL)
			dated = paths[i];
	}

	if (recording_count > 0 && dated != NULL)
		return error_set(err, EINVAL,
				 "%s is read as a recording and %s as a journal, and the two have "
				 "no time in common: make a page of each",
				 recordings[0], dated);
	json_object_foreach((json_t *)command_given(), flag, value) {
		bool judges = g_strv_contains(of_verdict, flag);

		if (strcmp(flag, "output") != 0 && strcmp(flag, "title") != 0 &&
		    (judges ? journal_count : recording_count) == 0)
			return error_set(err, EINVAL,
					 "the setting \"%s\" is for %s, and no file is one", flag,
					 judges ? "journals and matrices" : "recordings");
	}

	if (recording_count > 0)
		rc = replay_files(recordings, &settings->replay, &sink, err);
	return rc < 0 ? rc : report_read_journal(report, journals, err);
}

static enum exit_status
run(void *values, char **operands)
{
	const struct report_settings *settings = values;
	struct report *report;
	struct draft_file page = {0};
	const char *name;
	struct error err;
	int rc;

	if (operands[0] == NULL) {
		log_error("name a journal, a file from sonded --record, or one from sonde matrix "
			  "--json");
		return EXIT_BAD_INPUT;
	}
	name = basename(operands[0])[0] != '\0' ? basename(operands[0]) : operands[0];
	if (strcmp(name, "-") == 0)
		name = "journal";

	report = report_create();
	rc = prepare_verdict(report, settings, &err) ?: read_inputs(report, settings, operands, &err)
		     ?: draft_file_open(settings->output, &page, &err);
	if (rc == 0) {
		rc = report_write(report, settings->title ?: name, page.stream, &err);
		if (rc == 0)
			rc = draft_file_commit(&page, &err);
		else
			draft_file_discard(&page);
	}
	report_destroy(report);
	if (rc < 0)
		return log_failure(rc, &err);
	if (strcmp(settings->output, "-") != 0)
		log_info("wrote %s", settings->output);
	return EXIT_FINE;
}

const struct command cmd_report = {
	.name = "report",
	.summary = "Show the verdict, the fabric and plots of saved files as one HTML page",
	.operands = "FILE...",
	.options = options,
	.values_bytes = sizeof(struct report_settings),
	.run = run,
};
