/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/replay.h"

#include <glib.h>
#include <string.h>

#include "base/log.h"
#include "base/nanotime.h"
#include "estimate/edge_tracker.h"
#include "estimate/reducer.h"
#include "estimate/solver_history.h"
#include "recording/recording.h"
#include "recording/thinning.h"
#include "sonde/command.h"

const struct field replay_options[] = {
	{FIELD_OF("reference", TEXT, struct replay_settings, reference), .argument = "NODE",
	 .help = "Whose clock the others are measured against [the first node seen]"},
	{FIELD_OF("cadence", DURATION, struct replay_settings, cadence_ns), .argument = "D",
	 .help = "keep one exchange of each edge in this long [all]", .least = 1,
	 .most = 3600 * NS_PER_S},
	{TABLE_OF(fit_options, struct replay_settings, fit)},
	{0},
};

struct replay {
	const struct replay_settings *settings;
	const struct replay_sink *sink;
	struct solver_history *history;
	json_t *last_settings;
	double max_wander_ppb_per_s;
	uint64_t thinned_out;
	bool has_windows, short_of_memory;
};

struct replayed_edge {
	struct replay *replay;
	struct fit_settings settings;
	struct edge_record identity;
	/* Large, and so made for the first exchange: a file of junk is refused without them. */
	struct reducer *reducer;
	struct edge_tracker *tracker;
	struct thinning *thinning; /* or NULL */
	void *handle;              /* the sink's */
	int index;                 /* in the history */
	bool sources_known;
};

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
	replay->has_windows = true;
	replay->sink->window(replay->sink->context, &shown);
}

static void
fit_exchange(void *session, const struct exchange *exchange)
{
	struct replayed_edge *edge = session;
	const struct replay_sink *sink = edge->replay->sink;
	const struct slice *slice;

	if (edge->handle != NULL)
		sink->exchange(sink->context, edge->handle, exchange);
	if (edge->reducer == NULL)
		edge->reducer = reducer_create(&edge->settings);
	if (edge->reducer != NULL && edge->tracker == NULL)
		edge->tracker =
			edge_tracker_create(&edge->settings, &edge->identity, take_window, edge);
	if (edge->tracker == NULL)
		edge->replay->short_of_memory = true;
	else if ((slice = reducer_add(edge->reducer, exchange)) != NULL)
		edge_tracker_add(edge->tracker, slice);
}

static void
add_exchange(void *session, const struct exchange *exchange)
{
	struct replayed_edge *edge = session;

	if (edge->thinning != NULL)
		thinning_add(edge->thinning, exchange);
	else
		fit_exchange(edge, exchange);
}

static void
end_edge(void *session, bool whole)
{
	struct replayed_edge *edge = session;

	if (whole && edge->thinning != NULL)
		edge->replay->thinned_out += thinning_finish(edge->thinning);
	if (whole && edge->tracker != NULL) {
		const struct slice *slice = reducer_flush(edge->reducer);

		if (slice != NULL)
			edge_tracker_add(edge->tracker, slice);
		edge_tracker_flush(edge->tracker);
	}
	thinning_destroy(edge->thinning);
	reducer_destroy(edge->reducer);
	edge_tracker_destroy(edge->tracker);
	g_free(edge);
}

static int
begin_edge(void *context, const struct recorded_session *recorded, void **session,
	   struct error *err)
{
	struct replay *replay = context;
	const struct edge_session *names = &recorded->edge;
	struct edge_record identity = {.boot_id = names->boot_id,
				       .dst_boot_id = names->dst_boot_id,
				       .simulated = names->simulated};
	json_auto_t *given = options_to_json(fit_options, &replay->settings->fit);
	struct fit_settings settings = {0};
	struct replayed_edge *edge;
	json_t *chosen;
	int rc;

	/* Flags win over what was recorded, and that over the defaults. */
	json_object_update_existing(given, recorded->settings);
	json_object_update_existing(given, (json_t *)command_given());
	if ((rc = options_apply(fit_options, given, recorded->path, &settings, err)) < 0)
		return rc;
	chosen = options_to_json(fit_options, &settings);
	if (!json_equal(chosen, replay->last_settings) && replay->sink->settings != NULL)
		replay->sink->settings(replay->sink->context, chosen);
	json_decref(replay->last_settings);
	replay->last_settings = chosen;
	replay->max_wander_ppb_per_s =
		MAX(replay->max_wander_ppb_per_s, settings.max_wander_ppb_per_s);

	memcpy(identity.src, names->src, NODE_NAME_SIZE);
	memcpy(identity.dst, names->dst, NODE_NAME_SIZE);
	memcpy(identity.src_port, names->src_port, PORT_NAME_SIZE);
	memcpy(identity.dst_port, names->dst_port, PORT_NAME_SIZE);
	edge = g_new(struct replayed_edge, 1);
	*edge = (struct replayed_edge){
		.replay = replay,
		.settings = settings,
		.identity = identity,
		.index = solver_history_add_edge(replay->history, &identity),
		.sources_known = recorded->sources_known,
	};
	if (replay->settings->cadence_ns > 0)
		edge->thinning = thinning_create(replay->settings->cadence_ns, fit_exchange, edge);
	if (replay->sink->watch != NULL)
		edge->handle = replay->sink->watch(replay->sink->context, &identity);
	*session = edge;
	return 0;
}

int
replay_files(const char *const *paths, const struct replay_settings *settings,
	     const struct replay_sink *sink, struct error *err)
{
	struct replay replay = {settings, sink, solver_history_create()};
	const struct recording_sink edges = {&replay, begin_edge, add_exchange, end_edge};
	const struct history_sink clocks = {sink->context, sink->clock, sink->verdict};
	int rc = replay.history != NULL ? recording_read(paths, &edges, err) : error_no_memory(err);

	if (replay.short_of_memory)
		rc = error_no_memory(err);
	if (rc == 0 && !replay.has_windows)
		rc = error_set(err, EINVAL, "%s%s has a header but no stamps", paths[0],
			       paths[1] != NULL ? ", like the other files," : "");
	if (rc == 0 && settings->cadence_ns > 0 && replay.thinned_out == 0)
		log_warning("--cadence left out no exchange, since the recording is no faster");
	if (rc == 0)
		rc = solver_history_solve(replay.history, settings->reference,
					  replay.max_wander_ppb_per_s, &clocks, err);
	solver_history_destroy(replay.history);
	json_decref(replay.last_settings);
	return rc == 0 && replay.short_of_memory ? error_no_memory(err) : rc;
}
