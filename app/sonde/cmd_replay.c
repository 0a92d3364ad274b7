/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>

#include "base/log.h"
#include "base/phrase.h"
#include "recording/truth.h"
#include "render/replay_summary.h"
#include "render/table.h"
#include "sonde/command.h"
#include "sonde/replay.h"

struct replay_options {
	struct replay_settings replay;
	const char *truth;
	bool summary, json;
};

static const struct field options[] = {
	{FIELD_OF("summary", FLAG, struct replay_options, summary),
	 .help = "a row for each edge and node, in place of the records"},
	{FIELD_OF("json", FLAG, struct replay_options, json), .help = "the summary as JSON"},
	{FIELD_OF("truth", TEXT, struct replay_options, truth), "FILE",
	 "score the offsets against this table of what the clocks really read"},
	{TABLE_OF(replay_options, struct replay_options, replay)},
	{0},
};

struct replay {
	const struct replay_options *options;
	struct replay_summary summary;
	struct truth *truth; /* or NULL */
};

static void
print_record(json_t *record)
{
	g_autofree char *line = json_dumps(record, RECORD_DUMP_FLAGS);

	json_text_print(stdout, line);
	putchar('\n');
	json_decref(record);
}

/* Only the scoring sees the truth, and only once the fit is done. */
static const int64_t *
look_up_truth(const struct replay *replay, const char *near, const char *far, int64_t near_ns,
	      int64_t *true_ns)
{
	return replay->truth != NULL && truth_offset(replay->truth, near, far, near_ns, true_ns)
		       ? true_ns
		       : NULL;
}

static void
print_scored(json_t *record, const int64_t *true_ns)
{
	if (true_ns != NULL)
		json_object_set_new(record, "true_offset_ns", json_integer(*true_ns));
	print_record(record);
}

static void
take_window(void *context, const struct edge_record *record)
{
	struct replay *replay = context;
	int64_t ns;
	const int64_t *true_ns =
		look_up_truth(replay, record->src, record->dst, record->offset.t_ns, &ns);

	replay_summary_add_edge(&replay->summary, record, true_ns);
	if (!replay->options->summary)
		print_scored(edge_record_to_json(record), true_ns);
}

static void
take_clock(void *context, const struct clock_record *record)
{
	struct replay *replay = context;
	int64_t ns = 0;
	const int64_t *true_ns =
		look_up_truth(replay, record->node, record->reference, record->offset.t_ns, &ns);

	ns = -ns; /* the record has the node's clock less the reference's */
	replay_summary_add_clock(&replay->summary, record, true_ns);
	if (!replay->options->summary)
		print_scored(clock_record_to_json(record), true_ns);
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

static int
judge_score(const struct replay_score *score, const char *path, struct error *err)
{
	if (score->scored == 0)
		return error_set(
			err, EINVAL,
			"%s covers no offset of this replay; name its columns as the nodes, and "
			"give "
			"what their clocks read before and after the stamps, in nanoseconds",
			path);
	if (score->unscored > 0)
		log_warning("%" PRIu64 " of %" PRIu64
			    " offsets were not scored: %s lacks their nodes or times",
			    score->unscored, score->unscored + score->scored, path);
	if (score->missed > 0)
		return error_set(err, ERANGE,
				 "%" PRIu64 " of %" PRIu64 " intervals do not hold the truth of %s",
				 score->missed, score->scored, path);
	return 0;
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
	if (replay.options->truth != NULL &&
	    (rc = truth_read(replay.options->truth, &replay.truth, &err)) < 0)
		return log_failure(rc, &err);

	replay_summary_init(&replay.summary);
	rc = replay_files((const char *const *)operands, &replay.options->replay, &sink, &err);
	if (rc == 0 && replay.options->summary)
		replay_summary_print(&replay.summary, replay.options->json, stdout);
	if (rc == 0)
		replay_summary_warn(&replay.summary);
	if (rc == 0 && replay.truth != NULL)
		rc = judge_score(&replay.summary.score, replay.options->truth, &err);
	replay_summary_clear(&replay.summary);
	truth_destroy(replay.truth);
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
