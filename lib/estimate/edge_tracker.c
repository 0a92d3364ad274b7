/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/edge_tracker.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/nanotime.h"
#include "estimate/edge_tally.h"
#include "estimate/floor_history.h"

#define RECENT_NS NS_PER_S
/* At a slow cadence, the recent figures reach further back to cover this many exchanges. */
#define RECENT_EXCHANGES 8
/* Only a recording with missing rows waits this long: even a starved engine gives up sooner. */
#define HOLD_MAX_NS (60 * NS_PER_S)

struct window {
	int64_t start_ns;
	bool sampled[DIRECTIONS], nic_sampled[DIRECTIONS];
	/* On the NIC of src: until then, a step of either NIC would have shown. */
	int64_t nic_seen_ns;
	enum fit_status trouble; /* met on the way, and reason enough to give no offset */
};

/* A window that is fitted, and waits for the outcomes of its overdue exchanges. */
struct held_window {
	struct edge_record record;
	STAILQ_ENTRY(held_window) entry;
};

struct edge_tracker {
	int64_t window_ns;
	double max_nic_wander_ppb_per_s;
	struct edge_record identity;
	edge_record_sink *sink;
	void *context;
	int64_t newest_start_ns; /* of any slice */
	struct floor_history *host, *nic;
	struct window window; /* open unless its tally is empty */
	struct edge_tally tally;
	/* Both take every slice, and the older starts afresh each second. */
	struct edge_tally recent[2];
	unsigned older;
	struct edge_counts totals;
	STAILQ_HEAD(, held_window) held;
};

struct edge_tracker *
edge_tracker_create(const struct fit_settings *settings, const struct edge_record *identity,
		    edge_record_sink *sink, void *context)
{
	struct assumptions host = {settings->max_wander_ppb_per_s, settings->min_delay_ns};
	struct assumptions nic = {settings->max_nic_wander_ppb_per_s, settings->min_delay_ns};
	struct edge_tracker *tracker = calloc(1, sizeof(*tracker));

	if (tracker == NULL)
		return NULL;
	tracker->window_ns = settings->window_ns;
	tracker->max_nic_wander_ppb_per_s = settings->max_nic_wander_ppb_per_s;
	tracker->identity = *identity;
	tracker->sink = sink;
	tracker->context = context;
	tracker->newest_start_ns = INT64_MIN;
	STAILQ_INIT(&tracker->held);
	tracker->host = floor_history_create(settings->window_ns, &host);
	tracker->nic = floor_history_create(settings->window_ns, &nic);
	if (tracker->host == NULL || tracker->nic == NULL) {
		edge_tracker_destroy(tracker);
		return NULL;
	}
	return tracker;
}

void
edge_tracker_destroy(struct edge_tracker *tracker)
{
	if (tracker == NULL)
		return;
	for (struct held_window *next, *held = STAILQ_FIRST(&tracker->held); held != NULL;
	     held = next) {
		next = STAILQ_NEXT(held, entry);
		g_free(held);
	}
	floor_history_destroy(tracker->nic);
	floor_history_destroy(tracker->host);
	free(tracker);
}

static void
start_record(const struct edge_tracker *tracker, const struct edge_tally *tally, int64_t start_ns,
	     int64_t end_ns, struct edge_record *record)
{
	*record = tracker->identity;
	record->start_ns = start_ns;
	record->end_ns = end_ns;
	record->offset.t_ns = ns_plus(start_ns, ns_minus(end_ns, start_ns) / 2);
	edge_tally_report(tally, record);
}

/* Hands on the windows that ended by then. */
static void
release_windows(struct edge_tracker *tracker, int64_t until_ns)
{
	struct held_window *held;

	while ((held = STAILQ_FIRST(&tracker->held)) != NULL && held->record.end_ns <= until_ns) {
		STAILQ_REMOVE_HEAD(&tracker->held, entry);
		edge_record_abridge(&held->record);
		if (held->record.sent > 0)
			tracker->sink(tracker->context, &held->record);
		g_free(held);
	}
}

static void
close_window(struct edge_tracker *tracker, int64_t end_ns)
{
	const struct window *window = &tracker->window;
	int64_t nic_start_ns = MAX(window->start_ns, floor_history_since(tracker->nic));
	enum fit_status status = window->trouble;
	struct held_window *held;
	struct edge_record *record;

	if (edge_tally_empty(&tracker->tally))
		return;
	held = g_new(struct held_window, 1);
	record = &held->record;
	start_record(tracker, &tracker->tally, window->start_ns, end_ns, record);

	if (status == FIT_OK && (!window->sampled[FORWARD] || !window->sampled[BACKWARD]))
		status = FIT_NO_SAMPLES;
	if (status == FIT_OK)
		status = floor_history_middle(tracker->host, window->start_ns, end_ns,
					      &record->offset);
	snprintf(record->status, sizeof(record->status), "%s", fit_status_name(status));
	record->has_offset = status == FIT_OK;

	/*
	 * A NIC's steered clock may restart in every window, so its figure is for the part since it
	 * last did, and never for an instant after the last packet.
	 */
	record->has_nic =
		window->nic_sampled[FORWARD] && window->nic_sampled[BACKWARD] &&
		floor_history_middle(tracker->nic, nic_start_ns, end_ns, &record->nic) == FIT_OK;
	if (record->has_nic && record->nic.t_ns > window->nic_seen_ns)
		record->nic = offset_carry(&record->nic, window->nic_seen_ns,
					   tracker->max_nic_wander_ppb_per_s);

	edge_tally_clear(&tracker->tally);
	tracker->window = (struct window){0};
	STAILQ_INSERT_TAIL(&tracker->held, held, entry);
}

static void
add_recent(struct edge_tracker *tracker, const struct slice *slice)
{
	struct edge_tally *older = &tracker->recent[tracker->older];
	struct edge_tally *newer = &tracker->recent[!tracker->older];
	int64_t span_ns = newer->counts.begun >= RECENT_EXCHANGES ? RECENT_NS : 4 * RECENT_NS;

	if (!edge_tally_empty(newer) && ns_minus(slice->start_ns, newer->start_ns) >= span_ns) {
		if (ns_minus(slice->start_ns, newer->end_ns) >= RECENT_NS)
			edge_tally_clear(newer);
		edge_tally_clear(older);
		tracker->older = !tracker->older;
	}
	edge_tally_add(older, slice);
	edge_tally_add(newer, slice);
}

static void
add_floors(struct edge_tracker *tracker, const struct slice *slice)
{
	struct window *window = &tracker->window;
	enum fit_status status =
		floor_history_add(tracker->host, slice->start_ns, slice->end_ns, &slice->host);

	if (window->trouble == FIT_OK)
		window->trouble = status;
	if (slice->nic_restarted)
		floor_history_restart(tracker->nic, slice->start_ns);
	floor_history_add(tracker->nic, slice->start_ns, slice->end_ns, &slice->nic);
	for (unsigned i = 0; i < slice->nic.count[FORWARD]; i++) {
		const struct sample *sample = &slice->nic.samples[FORWARD][i];
		int64_t left_ns = ns_minus(sample->t_ns, sample->src_slack_ns);

		window->nic_seen_ns = i == 0 ? left_ns : MAX(window->nic_seen_ns, left_ns);
	}
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		window->sampled[direction] |= slice->host.count[direction] > 0;
		window->nic_sampled[direction] |= slice->nic.count[direction] > 0;
	}
}

static void
add_exchanges(struct edge_tracker *tracker, const struct slice *slice)
{
	int64_t window_end_ns = ns_plus(slice->window_start_ns, tracker->window_ns);

	/* The clock of src went back, so the times of all that is kept will come again. */
	if (slice->start_ns < tracker->newest_start_ns) {
		edge_tracker_flush(tracker);
		floor_history_restart(tracker->host, ns_plus(slice->start_ns, EXCHANGE_LATE_NS));
		floor_history_restart(tracker->nic, ns_plus(slice->start_ns, EXCHANGE_LATE_NS));
		edge_tally_clear(&tracker->recent[0]);
		edge_tally_clear(&tracker->recent[1]);
	}
	tracker->newest_start_ns = slice->start_ns;
	if (slice->window_start_ns != tracker->window.start_ns)
		close_window(tracker, ns_plus(tracker->window.start_ns, tracker->window_ns));
	tracker->window.start_ns = slice->window_start_ns;

	edge_counts_add(&tracker->totals, &slice->counts, 1);
	edge_tally_add(&tracker->tally, slice);
	add_recent(tracker, slice);
	add_floors(tracker, slice);
	if (slice->end_ns == window_end_ns && !slice->cut_short)
		close_window(tracker, window_end_ns);
}

void
edge_tracker_add(struct edge_tracker *tracker, const struct slice *slice)
{
	if (slice->counts.begun > 0)
		add_exchanges(tracker, slice);

	/* Outcomes of overdue exchanges count in their own window, or the next if that has gone. */
	if (slice->settled.sent != 0) {
		struct held_window *held = STAILQ_FIRST(&tracker->held);

		edge_counts_add(&tracker->totals, &slice->settled, 1);
		for (size_t i = 0; i < ARRAY_SIZE(tracker->recent); i++)
			edge_counts_add(&tracker->recent[i].counts, &slice->settled, 1);
		while (held != NULL && held->record.end_ns <= slice->settled_window_ns)
			held = STAILQ_NEXT(held, entry);
		if (held != NULL)
			edge_counts_add_to_record(&slice->settled, &held->record);
		else
			edge_counts_add(&tracker->tally.counts, &slice->settled, 1);
	}
	release_windows(tracker,
			MAX(slice->unsettled_ns, ns_minus(tracker->tally.end_ns, HOLD_MAX_NS)));
}

void
edge_tracker_flush(struct edge_tracker *tracker)
{
	close_window(tracker, tracker->tally.end_ns);
	release_windows(tracker, TIME_NEVER);
}

enum fit_status
edge_tracker_live(const struct edge_tracker *tracker, struct offset *offset)
{
	return floor_history_latest(tracker->host, offset);
}

bool
edge_tracker_recent(const struct edge_tracker *tracker, struct edge_record *record)
{
	const struct edge_tally *recent = &tracker->recent[tracker->older];

	if (edge_tally_empty(recent))
		return false;
	start_record(tracker, recent, recent->start_ns, recent->end_ns, record);
	return true;
}

int64_t
edge_tracker_pending_ns(const struct edge_tracker *tracker)
{
	if (!STAILQ_EMPTY(&tracker->held))
		return STAILQ_FIRST(&tracker->held)->record.end_ns;
	return edge_tally_empty(&tracker->tally)
		       ? TIME_NEVER
		       : ns_plus(tracker->window.start_ns, tracker->window_ns);
}

const struct edge_counts *
edge_tracker_totals(const struct edge_tracker *tracker)
{
	return &tracker->totals;
}
