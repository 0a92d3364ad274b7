/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "render/replay_summary.h"
#include "render/table.h"
#include "sonde/command.h"
#include "sonde/replay.h"

struct replay_options {
	struct replay_settings replay;
	bool summary, json;
};

static const struct field options[] = {
	{FIELD_OF("summary", FLAG, struct replay_options, summary),
	 .help = "a row for each edge and node, in place of the records"},
	{FIELD_OF("json", FLAG, struct replay_options, json), .help = "the summary as JSON"},
	{TABLE_OF(replay_options, struct replay_options, replay)},
	{0},
};

struct replay {
	const struct replay_options *options;
	struct replay_summary summary;
};

static void
print_record(json_t *record)
{
	g_autofree char *line = json_dumps(record, RECORD_DUMP_FLAGS);

	json_text_print(stdout, line);
	putchar('\n');
	json_decref(record);
}

static void
take_window(void *context, const struct edge_record *record)
{
	struct replay *replay = context;

	replay_summary_add_edge(&replay->summary, record);
	if (!replay->options->summary)
		print_record(edge_record_to_json(record));
}

static void
take_clock(void *context, const struct clock_record *record)
{
	struct replay *replay = context;

	replay_summary_add_clock(&replay->summary, record);
	if (!replay->options->summary)
		print_record(clock_record_to_json(record));
}

static void
take_verdict(void *context, const struct verdict_record *record)
{
	struct replay *replay = context;

	replay_summary_add_verdict(&replay->summary, record);
	if (!replay->options->summary)
		print_record(verdict_record_to_json(record));
}

static void
take_settings(void *context, json_t *settings)
{
	struct replay *replay = context;

	if (!replay->options->summary)
		print_record(run_record_create(NULL, 0, false, json_incref(settings)));
}

static enum exit_status
run(void *values, char **operands)
{
	struct replay replay = {.options = values};
	const struct replay_sink sink = {&replay, take_window, take_clock, take_verdict,
					 take_settings};
	struct error err;
	int rc;

	if (operands[0] == NULL) {
		log_error("name a file of stamps, such as one from sonded --record, or - for "
			  "standard input");
		return EXIT_BAD_INPUT;
	}
	replay_summary_init(&replay.summary);
	rc = replay_files((const char *const *)operands, &replay.options->replay, &sink, &err);
	if (rc == 0 && replay.options->summary)
		replay_summary_print(&replay.summary, replay.options->json, stdout);
	if (rc == 0)
		replay_summary_warn(&replay.summary);
	replay_summary_clear(&replay.summary);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_replay = {
	.name = "replay",
	.summary = "Run recorded stamps through the daemon's fit and solver",
	.operands = "FILE...",
	.options = options,
	.values_bytes = sizeof(struct replay_options),
	.run = run,
};
