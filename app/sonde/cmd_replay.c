/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "edge_tracker.h"
#include "log.h"
#include "recording.h"
#include "reducer.h"
#include "replay_summary.h"
#include "solver_history.h"

struct replay_options {
	const char *reference;
	bool summary, json;
	struct fit_settings fit;
};

static const struct option_def replay_options[] = {
	{OPTION("reference", TEXT, struct replay_options, reference), .argument = "NODE",
	 .help = "Whose clock the others are measured against [the first node seen]"},
	{OPTION("summary", FLAG, struct replay_options, summary),
	 .help = "A row for each edge and node, in place of the records"},
	{OPTION("json", FLAG, struct replay_options, json), .help = "The summary as JSON"},
	{OPTIONS_OF(fit_options, struct replay_options, fit)},
	{0},
};

struct replay {
	const struct replay_options *options;
	struct solver_history *history;
	struct replay_summary summary;
	json_t *last_settings; /* as the last `run` record gave them */
	double max_wander_ppb_per_s;
	bool short_of_memory;
};

struct replayed_edge {
	struct replay *replay;
	struct fit_settings settings;
	struct edge_record identity;
	/* Large, and so made for the first exchange: a file of junk is refused without them. */
	struct reducer *reducer;
	struct edge_tracker *tracker;
	int index; /* in the history */
	bool sources_known;
};

static void
print_record(struct replay *replay, json_t *record)
{
	char *line = json_dumps(record, RECORD_DUMP_FLAGS);

	if (line != NULL)
		puts(line);
	replay->short_of_memory |= line == NULL;
	free(line);
	json_decref(record);
}

static void
take_window(void *context, const struct edge_record *record)
{
	struct replayed_edge *edge = context;
	struct replay *replay = edge->replay;
	struct edge_record shown = *record;

	for (int direction = 0; direction < DIRECTIONS && !edge->sources_known; direction++)
		shown.tx_source[direction] = shown.rx_source[direction] = STAMP_NONE;
	replay->short_of_memory |=
		solver_history_add_window(replay->history, edge->index, record) < 0;
	replay_summary_add_edge(&replay->summary, record);
	if (!replay->options->summary)
		print_record(replay, edge_record_to_json(&shown));
}

static void
take_clock(void *context, const struct clock_record *record)
{
	struct replay *replay = context;

	replay_summary_add_clock(&replay->summary, record);
	if (!replay->options->summary)
		print_record(replay, clock_record_to_json(record));
}

static void
take_verdict(void *context, const struct verdict_record *record)
{
	struct replay *replay = context;

	replay_summary_add_verdict(&replay->summary, record);
	if (!replay->options->summary)
		print_record(replay, verdict_record_to_json(record));
}

/* Flags win over what was recorded, and that over the defaults. */
static int
choose_settings(struct replay *replay, const struct recorded_session *recorded,
		struct fit_settings *settings, struct error *err)
{
	json_t *chosen = options_to_json(fit_options, &replay->options->fit);
	int rc;

	json_object_update_existing(chosen, recorded->settings);
	json_object_update_existing(chosen, (json_t *)command_given());
	rc = options_apply(fit_options, chosen, recorded->path, settings, err);
	json_decref(chosen);
	if (rc < 0)
		return rc;
	chosen = options_to_json(fit_options, settings);
	if (!json_equal(chosen, replay->last_settings) && !replay->options->summary)
		print_record(replay, run_record_create(NULL, 0, false, json_incref(chosen)));
	json_decref(replay->last_settings);
	replay->last_settings = chosen;
	replay->max_wander_ppb_per_s =
		MAX(replay->max_wander_ppb_per_s, settings->max_wander_ppb_per_s);
	return 0;
}

static bool
start_fitting(struct replayed_edge *edge)
{
	if (edge->reducer == NULL)
		edge->reducer = reducer_create(&edge->settings);
	if (edge->reducer != NULL)
		edge->tracker =
			edge_tracker_create(&edge->settings, &edge->identity, take_window, edge);
	edge->replay->short_of_memory |= edge->tracker == NULL;
	return edge->tracker != NULL;
}

static void
add_exchange(void *session, const struct exchange *exchange)
{
	struct replayed_edge *edge = session;
	const struct slice *slice = NULL;

	if (edge->tracker != NULL || start_fitting(edge))
		slice = reducer_add(edge->reducer, exchange);
	if (slice != NULL)
		edge_tracker_add(edge->tracker, slice);
}

static void
flush_reducer(void *session)
{
	struct replayed_edge *edge = session;
	const struct slice *slice = edge->tracker != NULL ? reducer_flush(edge->reducer) : NULL;

	if (slice != NULL)
		edge_tracker_add(edge->tracker, slice);
}

static void
end_edge(void *session, bool whole)
{
	struct replayed_edge *edge = session;

	if (whole && edge->tracker != NULL) {
		flush_reducer(edge);
		edge_tracker_flush(edge->tracker);
	}
	reducer_destroy(edge->reducer);
	edge_tracker_destroy(edge->tracker);
	free(edge);
}

static struct edge_record
identity_of(const struct edge_session *session)
{
	struct edge_record identity = {.boot_id = session->boot_id,
				       .dst_boot_id = session->dst_boot_id,
				       .simulated = session->simulated};

	memcpy(identity.src, session->src, NODE_NAME_SIZE);
	memcpy(identity.dst, session->dst, NODE_NAME_SIZE);
	memcpy(identity.src_port, session->src_port, PORT_NAME_SIZE);
	memcpy(identity.dst_port, session->dst_port, PORT_NAME_SIZE);
	return identity;
}

static int
begin_edge(void *context, const struct recorded_session *recorded, void **session,
	   struct error *err)
{
	struct replay *replay = context;
	struct edge_record identity = identity_of(&recorded->edge);
	struct fit_settings settings = {0};
	struct replayed_edge *edge;
	int rc = choose_settings(replay, recorded, &settings, err);

	if (rc < 0)
		return rc;
	edge = malloc(sizeof(*edge));
	if (edge == NULL)
		return error_no_memory(err);
	*edge = (struct replayed_edge){
		.replay = replay,
		.settings = settings,
		.identity = identity,
		.index = solver_history_add_edge(replay->history, &identity),
		.sources_known = recorded->sources_known,
	};
	if (edge->index < 0) {
		end_edge(edge, false);
		return error_no_memory(err);
	}
	*session = edge;
	return 0;
}

static int
replay_files(struct replay *replay, char **paths, struct error *err)
{
	const struct recording_sink edges = {replay, begin_edge, add_exchange, flush_reducer,
					     end_edge};
	const struct history_sink clocks = {replay, take_clock, take_verdict};
	int rc = recording_read((const char *const *)paths, &edges, err);

	if (replay->short_of_memory)
		return error_no_memory(err);
	if (rc == 0 && json_object_size(replay->summary.edges) == 0)
		return error_set(err, EINVAL, "%s%s has a header but no stamps", paths[0],
				 paths[1] != NULL ? ", like the other files," : "");
	if (rc == 0)
		rc = solver_history_solve(replay->history, replay->options->reference,
					  replay->max_wander_ppb_per_s, &clocks, err);
	if (rc < 0)
		return rc;
	if (replay->short_of_memory)
		return error_no_memory(err);
	if (replay->options->summary)
		replay_summary_print(&replay->summary, replay->options->json, stdout);
	replay_summary_warn(&replay->summary);
	return 0;
}

static enum exit_status
run(void *values, char **operands)
{
	struct replay replay = {.options = values};
	struct error err;
	int rc;

	if (operands[0] == NULL) {
		log_error("name a file of stamps, such as one from sonded --record, or - for "
			  "standard input");
		return EXIT_BAD_INPUT;
	}
	replay.history = solver_history_create();
	replay_summary_init(&replay.summary);
	rc = replay.history != NULL ? replay_files(&replay, operands, &err) : error_no_memory(&err);
	replay_summary_clear(&replay.summary);
	solver_history_destroy(replay.history);
	json_decref(replay.last_settings);
	return rc < 0 ? log_failure(rc, &err) : EXIT_FINE;
}

const struct command cmd_replay = {
	.name = "replay",
	.summary = "Run recorded stamps through the daemon's fit and solver",
	.operands = "FILE...",
	.options = replay_options,
	.values_bytes = sizeof(struct replay_options),
	.run = run,
};
