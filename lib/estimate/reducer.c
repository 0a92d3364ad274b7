/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/reducer.h"

#include <stdlib.h>
#include <string.h>

#include "base/nanotime.h"
#include "estimate/min_filter.h"

/* A pair is pure if its gap arrives within this of how it left. */
#define PURE_WITHIN_NS 100

/* Drift spoils a short round trip beyond this turnaround: before its slope is known, and after. */
#define BRIEF_TURNAROUND_NS NS_PER_MS
#define LONG_TURNAROUND_NS (50 * NS_PER_MS)
/* A slope that was learnt over a longer time holds for longer, until wander spoils it. */
#define TURNAROUNDS_IN_BASELINE 8
#define LONGEST_TURNAROUND_NS (2 * NS_PER_S)

struct reducer {
	int64_t window_ns, slices_per_window;
	bool started;
	int64_t newest_sent_ns;
	unsigned nic_epochs; /* of both ends */
	uint32_t last_overdue_seq;
	uint32_t next_seq; /* of the next exchange, if they come in order */
	int64_t unsettled_ns;
	struct min_filter host, nic;
	struct slice *open;
	struct slice slices[2]; /* the other is the one last returned */
};

/* The packets that have the same place in an exchange's two triplets. */
struct crossing {
	bool taken[DIRECTIONS];
	struct sample samples[DIRECTIONS];
	int64_t delays_ns[DIRECTIONS];
};

struct reducer *
reducer_create(const struct fit_settings *settings)
{
	struct reducer *reducer = calloc(1, sizeof(*reducer));

	if (reducer == NULL)
		return NULL;
	reducer->window_ns = settings->window_ns;
	reducer->slices_per_window = slices_per_window(settings->window_ns);
	reducer->unsettled_ns = TIME_NEVER;
	reducer->open = &reducer->slices[0];
	return reducer;
}

void
reducer_destroy(struct reducer *reducer)
{
	free(reducer);
}

static void
clear_slice(struct slice *slice)
{
	slice->cut_short = slice->nic_restarted = false;
	slice->counts = slice->settled = (struct edge_counts){0};
	slice->sources = (struct stamp_sources){0};
	for (unsigned i = 0; i < PATHS_MAX; i++)
		memset(&slice->paths[i], 0, offsetof(struct slice_path, rtts_ns));
	histogram_clear(&slice->rtt);
	histogram_clear(&slice->one_way[FORWARD]);
	histogram_clear(&slice->one_way[BACKWARD]);
}

static struct slice *
spare_slice(struct reducer *reducer)
{
	return &reducer->slices[reducer->open == &reducer->slices[0]];
}

/* Hands on the outcomes that the open slice holds, ahead of the slice itself. */
static struct slice *
close_outcomes(struct reducer *reducer)
{
	struct slice *open = reducer->open, *closed = spare_slice(reducer);

	if (open->settled.sent == 0)
		return NULL;
	clear_slice(closed);
	closed->settled_window_ns = open->settled_window_ns;
	closed->settled = open->settled;
	closed->unsettled_ns = reducer->unsettled_ns;
	open->settled = (struct edge_counts){0};
	return closed;
}

/* Opens an empty slice over the same span. */
static struct slice *
close_slice(struct reducer *reducer)
{
	struct slice *closed = reducer->open, *open = spare_slice(reducer);

	if (closed->counts.begun == 0)
		return close_outcomes(reducer);
	closed->unsettled_ns = reducer->unsettled_ns;
	if (!min_filter_take(&reducer->host, &closed->host)) {
		histogram_clear(&closed->one_way[FORWARD]);
		histogram_clear(&closed->one_way[BACKWARD]);
		for (unsigned i = 0; i < PATHS_MAX; i++)
			closed->paths[i].has_one_way = false;
	}
	min_filter_take(&reducer->nic, &closed->nic);

	clear_slice(open);
	open->window_start_ns = closed->window_start_ns;
	open->start_ns = closed->start_ns;
	open->end_ns = closed->end_ns;
	reducer->open = open;
	return closed;
}

/* Moves the open slice, which is empty, to the span that holds t_ns. */
static void
place_slice(struct reducer *reducer, int64_t t_ns)
{
	struct slice *slice = reducer->open;
	int64_t window_ns = reducer->window_ns, count = reducer->slices_per_window;
	int64_t since_ns = reducer->started ? ns_minus(t_ns, slice->window_start_ns) : 0;
	int64_t into_ns, index;

	if (ns_minus(t_ns, slice->start_ns) < 0 || since_ns < 0)
		since_ns = 0;
	into_ns = since_ns % window_ns;
	index = ((into_ns + 1) * count - 1) / window_ns;
	slice->window_start_ns = ns_minus(t_ns, into_ns);
	slice->start_ns = ns_plus(slice->window_start_ns, window_ns * index / count);
	slice->end_ns = ns_plus(slice->window_start_ns, window_ns * (index + 1) / count);
	reducer->newest_sent_ns = t_ns;
	reducer->started = true;
}

static inline const struct stamp *
stamp_at_src(const struct passage *passage, enum direction direction)
{
	return direction == FORWARD ? &passage->tx : &passage->rx;
}

static inline const struct stamp *
stamp_at_dst(const struct passage *passage, enum direction direction)
{
	return direction == FORWARD ? &passage->rx : &passage->tx;
}

static inline void
take_passage(struct reducer *reducer, struct crossing *crossing, const struct passage *passage,
	     enum direction direction)
{
	const struct stamp *src = stamp_at_src(passage, direction);
	const struct stamp *dst = stamp_at_dst(passage, direction);
	struct stamp_sources *sources = &reducer->open->sources;
	struct sample *sample = &crossing->samples[direction];

	*sample =
		(struct sample){src->ns, ns_minus(dst->ns, src->ns), src->slack_ns, dst->slack_ns};
	crossing->delays_ns[direction] = min_filter_delay(&reducer->host, direction, sample);
	crossing->taken[direction] = stamp_taken(&passage->tx) && stamp_taken(&passage->rx);
	sources->tx[direction] |= 1U << passage->tx.source;
	sources->rx[direction] |= 1U << passage->rx.source;
}

static inline void
offer_nic_stamps(struct reducer *reducer, const struct passage *passage, enum direction direction)
{
	const struct stamp *src = stamp_at_src(passage, direction);
	const struct stamp *dst = stamp_at_dst(passage, direction);
	unsigned epochs = (unsigned)src->nic_epoch << 8 | dst->nic_epoch;
	struct sample sample;

	if (src->source != STAMP_NIC || dst->source != STAMP_NIC)
		return;
	if (epochs != reducer->nic_epochs) {
		reducer->nic_epochs = epochs;
		reducer->open->nic_restarted = true;
		min_filter_restart(&reducer->nic);
	}
	sample = (struct sample){src->nic_ns, ns_minus(dst->nic_ns, src->nic_ns), src->nic_slack_ns,
				 dst->nic_slack_ns};
	reducer->nic.floors.ahead_ns = ns_minus(src->nic_ns, src->ns);
	min_filter_offer(&reducer->nic, direction, &sample,
			 min_filter_delay(&reducer->nic, direction, &sample));
}

static inline void
count_rtt(struct reducer *reducer, const struct crossing *crossing, struct slice_path *path,
	  int64_t rtt_ns)
{
	uint32_t held_ns = CLAMPED(rtt_ns, 0, (int64_t)UINT32_MAX);

	histogram_add(&reducer->open->rtt, held_ns);
	path->has_one_way = min_filter_settled(&reducer->host);
	memcpy(path->one_way_ns, crossing->delays_ns, sizeof(path->one_way_ns));
	path->rtt_min_ns = path->rtt_count == 0 ? held_ns : MIN(path->rtt_min_ns, held_ns);
	path->rtt_max_ns = MAX(path->rtt_max_ns, held_ns);
	path->rtts_ns[path->rtt_count++ % PATH_RTT_SAMPLES] = held_ns;
}

static bool
drift_is_known_over(const struct min_filter *filter, uint64_t turnaround_ns)
{
	int64_t baseline_ns;

	if (turnaround_ns < (filter->has_slope ? LONG_TURNAROUND_NS : BRIEF_TURNAROUND_NS))
		return true;
	if (filter->midpoint_count < 2 || turnaround_ns > LONGEST_TURNAROUND_NS)
		return false;
	baseline_ns = ns_minus(filter->midpoints[filter->midpoint_count - 1].t_ns,
			       filter->midpoints[0].t_ns);
	return (int64_t)turnaround_ns < baseline_ns / TURNAROUNDS_IN_BASELINE;
}

/* Counts the round trip. False if it is negative beyond its uncertainty: a stamp is wrong. */
static inline bool
check_rtt(struct reducer *reducer, const struct crossing *crossing, struct slice_path *path)
{
	const struct sample *up = &crossing->samples[FORWARD], *down = &crossing->samples[BACKWARD];
	int64_t rtt_ns = ns_plus(crossing->delays_ns[FORWARD], crossing->delays_ns[BACKWARD]);
	int64_t apart_ns = ns_minus(down->t_ns, up->t_ns);
	uint64_t turnaround_ns = apart_ns < 0 ? -(uint64_t)apart_ns : (uint64_t)apart_ns;
	int64_t uncertainty_ns = (int64_t)(turnaround_ns / 1024) + up->src_slack_ns +
				 up->dst_slack_ns + down->src_slack_ns + down->dst_slack_ns;

	if (rtt_ns < -uncertainty_ns)
		return false;
	if (drift_is_known_over(&reducer->host, turnaround_ns) ||
	    rtt_ns > (int64_t)(turnaround_ns / 16))
		count_rtt(reducer, crossing, path, rtt_ns);
	return true;
}

static inline void
keep_passage(struct reducer *reducer, const struct crossing *crossing,
	     const struct passage *passage, enum direction direction)
{
	int64_t delay_ns = crossing->delays_ns[direction];

	if (!crossing->taken[direction])
		return;
	min_filter_offer(&reducer->host, direction, &crossing->samples[direction], delay_ns);
	if (min_filter_settled(&reducer->host))
		histogram_add(&reducer->open->one_way[direction], delay_ns);
	offer_nic_stamps(reducer, passage, direction);
}

static inline void
add_crossing(struct reducer *reducer, struct crossing *crossing, const struct exchange *exchange,
	     unsigned part)
{
	const struct passage *forward = &exchange->passages[FORWARD][part];
	const struct passage *backward = &exchange->passages[BACKWARD][part];

	take_passage(reducer, crossing, forward, FORWARD);
	take_passage(reducer, crossing, backward, BACKWARD);
	if (crossing->taken[FORWARD] && crossing->taken[BACKWARD] &&
	    !check_rtt(reducer, crossing, &reducer->open->paths[exchange->path % PATHS_MAX]))
		return;
	keep_passage(reducer, crossing, forward, FORWARD);
	keep_passage(reducer, crossing, backward, BACKWARD);
}

static inline bool
pair_is_pure(const struct crossing crossings[2], enum direction direction)
{
	int64_t change_ns =
		ns_minus(crossings[1].delays_ns[direction], crossings[0].delays_ns[direction]);

	return crossings[0].taken[direction] && crossings[1].taken[direction] &&
	       change_ns >= -PURE_WITHIN_NS && change_ns <= PURE_WITHIN_NS;
}

/* An overdue exchange counts in the window of its sending, but its round trip in the open one. */
static __attribute__((noinline)) const struct slice *
add_outcome(struct reducer *reducer, const struct exchange *exchange)
{
	struct slice *open = reducer->open;
	const struct slice *closed = NULL;
	int64_t into_ns = ns_minus(exchange->sent_ns, open->window_start_ns) % reducer->window_ns;
	int64_t window_start_ns =
		ns_minus(exchange->sent_ns, into_ns < 0 ? into_ns + reducer->window_ns : into_ns);
	struct crossing crossing;

	reducer->unsettled_ns = exchange->sent_ns;
	if (window_start_ns != open->settled_window_ns)
		closed = close_outcomes(reducer);
	open->settled_window_ns = window_start_ns;
	edge_counts_take_outcome(&open->settled, exchange);
	if (exchange->seq == reducer->last_overdue_seq)
		reducer->unsettled_ns = TIME_NEVER;
	for (enum direction way = 0; way < DIRECTIONS; way++)
		take_passage(reducer, &crossing, &exchange->passages[way][1], way);
	if (crossing.taken[FORWARD] && crossing.taken[BACKWARD])
		check_rtt(reducer, &crossing, &open->paths[exchange->path % PATHS_MAX]);
	return closed;
}

__attribute__((flatten)) const struct slice *
reducer_add(struct reducer *reducer, const struct exchange *exchange)
{
	const struct slice *closed = NULL;
	struct crossing crossings[2];
	struct edge_counts *counts;
	bool pure;

	if (exchange->stage == EXCHANGE_SETTLED)
		return add_outcome(reducer, exchange);
	if (reducer->started && exchange->sent_ns < reducer->open->start_ns &&
	    ns_minus(reducer->newest_sent_ns, exchange->sent_ns) > EXCHANGE_LATE_NS) {
		/* The clock went back. Waiting for the slice's end would leave that unnoticed. */
		closed = reducer_flush(reducer);
		place_slice(reducer, exchange->sent_ns);
	} else if (!reducer->started || ns_minus(exchange->sent_ns, reducer->open->end_ns) >= 0) {
		struct slice *full = close_slice(reducer);

		if (!reducer->started)
			reducer->next_seq = exchange->seq;
		/* It has overtaken some, which may prove overdue. */
		if (full != NULL && exchange->seq != reducer->next_seq)
			full->unsettled_ns = MIN(full->unsettled_ns,
						 ns_minus(exchange->sent_ns, EXCHANGE_LATE_NS));
		closed = full;
		place_slice(reducer, exchange->sent_ns);
	}

	reducer->newest_sent_ns = MAX(reducer->newest_sent_ns, exchange->sent_ns);
	add_crossing(reducer, &crossings[0], exchange, 0);
	add_crossing(reducer, &crossings[1], exchange, 1);
	pure = pair_is_pure(crossings, FORWARD) && pair_is_pure(crossings, BACKWARD);

	counts = &reducer->open->counts;
	counts->begun++;
	reducer->next_seq++;
	if (exchange->stage == EXCHANGE_OVERDUE) {
		reducer->last_overdue_seq = exchange->seq;
		reducer->unsettled_ns = MIN(reducer->unsettled_ns, exchange->sent_ns);
	} else {
		counts->pure += exchange->completed && pure;
		edge_counts_take_outcome(counts, exchange);
	}
	return closed;
}

const struct slice *
reducer_flush(struct reducer *reducer)
{
	struct slice *closed = close_slice(reducer);

	if (closed != NULL) {
		closed->cut_short = true;
		closed->end_ns = ns_plus(reducer->newest_sent_ns, 1);
	}
	return closed;
}
