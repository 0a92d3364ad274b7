/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/floor_history.h"

#include <stdlib.h>

#include "base/nanotime.h"
#include "estimate/queue_watch.h"
#include "estimate/slice.h"

/*
 * How much time one fit covers. More would not help: wander outgrows what a longer baseline gains,
 * sqrt(round trip / max wander) being 2 to 6 s. With less, load could hide a floor throughout.
 */
#define LIVE_SPAN_NS (5 * NS_PER_S)
#define LEAST_SPAN_NS (4 * NS_PER_S)
#define MOST_SPAN_NS (8 * NS_PER_S)

/* What came before a silence this long, and this many times the last one, is no longer of use. */
#define OUTAGE_NS (2 * NS_PER_S)
#define OUTAGE_RATIO 8

struct floor_history {
	struct assumptions assumptions;
	int64_t window_span_ns;
	int64_t since_ns, first_start_ns;
	enum fit_status cause; /* of the last restart */
	bool has_expected;
	struct offset expected; /* an earlier fit, against which new samples are checked */
	struct queue_watch queue;
	struct kept_slice *newest;
	size_t next, capacity;
	struct kept_slice ring[];
};

struct floor_history *
floor_history_create(int64_t window_ns, const struct assumptions *assumptions)
{
	int64_t slice_ns = window_ns / slices_per_window(window_ns);
	size_t capacity = (window_ns / 2 + LIVE_SPAN_NS) / slice_ns + LEAST_POOLS * FLOOR_SAMPLES;
	struct floor_history *history =
		calloc(1, sizeof(*history) + capacity * sizeof(history->ring[0]));

	if (history == NULL)
		return NULL;
	history->assumptions = *assumptions;
	history->window_span_ns = CLAMPED(window_ns, LEAST_SPAN_NS, MOST_SPAN_NS);
	history->capacity = capacity;
	floor_history_restart(history, INT64_MIN);
	return history;
}

void
floor_history_destroy(struct floor_history *history)
{
	free(history);
}

void
floor_history_restart(struct floor_history *history, int64_t since_ns)
{
	history->since_ns = since_ns;
	history->cause = FIT_OK;
	history->has_expected = false;
	history->queue = (struct queue_watch){0};
	history->newest = NULL;
}

int64_t
floor_history_since(const struct floor_history *history)
{
	return history->since_ns;
}

/* Fits the span that ends with `slice`. */
static enum fit_status
fit_back_from(const struct floor_history *history, const struct kept_slice *slice, int64_t span_ns,
	      int64_t t_ns, struct offset *offset)
{
	struct pools pools;

	pools_take(slice, span_ns, history->first_start_ns, &pools);
	return pool_fit(&pools, t_ns, &history->assumptions, offset);
}

static enum fit_status
fit_end_of(const struct floor_history *history, const struct kept_slice *slice,
	   struct offset *offset)
{
	if (slice == NULL)
		return FIT_NO_SAMPLES;
	return fit_back_from(history, slice, LIVE_SPAN_NS,
			     ns_plus(slice->end_ns, slice->floors.ahead_ns), offset);
}

typedef bool sample_test(const struct floor_history *history, const struct sample *sample,
			 enum direction direction);

/* By the estimate, the packet arrived before it left. */
static bool
seems_early(const struct floor_history *history, const struct sample *sample,
	    enum direction direction)
{
	const struct offset *expected = &history->expected;
	double above_ns = (double)ns_minus(sample->offset_ns, expected->ns) -
			  expected->drift_ppb * seconds_between(expected->t_ns, sample->t_ns);

	return delay_sign(direction) * above_ns + sample->src_slack_ns + sample->dst_slack_ns < 0;
}

/* The same for every offset that the interval allows. */
static bool
is_early(const struct floor_history *history, const struct sample *sample, enum direction direction)
{
	int64_t sign = delay_sign(direction);
	int64_t slack_ns = (int64_t)sample->src_slack_ns + sample->dst_slack_ns + 1;
	int64_t limit_ns = ns_plus(sample->offset_ns, sign * slack_ns);
	struct offset allowed = offset_carry(&history->expected,
					     ns_minus(sample->t_ns, sign * sample->src_slack_ns),
					     history->assumptions.max_wander_ppb_per_s);

	return direction == FORWARD ? limit_ns < allowed.lo_ns : limit_ns > allowed.hi_ns;
}

static inline bool
too_many(const struct floor_history *history, const struct pool *pool, sample_test *test)
{
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		const struct kept_slice *slice = pool->newest;
		unsigned count = 0;

		for (unsigned i = 0; i < pool->slice_count; i++, slice = slice->older)
			for (unsigned k = 0; k < slice->floors.count[direction]; k++)
				count += test(history, &slice->floors.samples[direction][k],
					      direction);
		if (count > BAD_STAMPS_ALLOWED)
			return true;
	}
	return false;
}

/*
 * Checks the newest pool against all before it. A stale estimate serves to tell when that is worth
 * a fit: a step of a round trip or more puts one direction's floor beyond it.
 */
static enum fit_status
check_newest(struct floor_history *history)
{
	const struct kept_slice *before = history->newest;
	enum fit_status status;
	struct pool pool;

	if (!pool_take(&before, &pool))
		return FIT_OK;
	if (history->has_expected && !too_many(history, &pool, seems_early))
		return FIT_OK;
	status = fit_end_of(history, before, &history->expected);
	history->has_expected = status == FIT_OK;
	if (status == FIT_CONTRADICTION)
		return status;
	return history->has_expected && too_many(history, &pool, is_early) ? FIT_CLOCK_STEP
									   : FIT_OK;
}

static bool
ends_outage(const struct kept_slice *newest, int64_t start_ns)
{
	int64_t silence_ns = ns_minus(start_ns, newest->end_ns);

	return silence_ns > OUTAGE_NS && newest->older != NULL &&
	       silence_ns / OUTAGE_RATIO > ns_minus(newest->start_ns, newest->older->end_ns);
}

enum fit_status
floor_history_add(struct floor_history *history, int64_t start_ns, int64_t end_ns,
		  const struct floors *floors)
{
	struct kept_slice *slice = &history->ring[history->next];
	enum fit_status status;

	if (floors->count[FORWARD] + floors->count[BACKWARD] == 0 || start_ns < history->since_ns)
		return FIT_OK;
	if (history->newest != NULL && ends_outage(history->newest, start_ns))
		floor_history_restart(history, start_ns);

	if (history->newest == NULL)
		history->first_start_ns = start_ns;
	*slice = (struct kept_slice){start_ns, end_ns, history->newest, .floors = *floors};
	history->newest = slice;
	history->next = (history->next + 1) % history->capacity;
	history->ring[history->next].older = NULL;

	if (queue_watch_due(&history->queue, end_ns)) {
		struct pools pools;

		pools_take(slice, LIVE_SPAN_NS, history->first_start_ns, &pools);
		queue_watch_look(&history->queue, &pools, &history->assumptions);
	}
	slice->holds_course = history->queue.holds_course;
	slice->course = history->queue.course;

	status = check_newest(history);
	if (status != FIT_OK) {
		/* Exchanges from before a step may still be reported for a while. */
		floor_history_restart(history, ns_plus(end_ns, EXCHANGE_LATE_NS));
		history->cause = status;
	}
	return status;
}

/* The newest slice that starts before t_ns, or else the oldest. */
static const struct kept_slice *
slice_at(const struct floor_history *history, int64_t t_ns)
{
	const struct kept_slice *slice = history->newest;

	while (slice->older != NULL && slice->start_ns >= t_ns)
		slice = slice->older;
	return slice;
}

enum fit_status
floor_history_middle(const struct floor_history *history, int64_t start_ns, int64_t end_ns,
		     struct offset *offset)
{
	int64_t middle_ns = ns_plus(start_ns, ns_minus(end_ns, start_ns) / 2);
	int64_t span_ns = history->window_span_ns, t_ns;
	const struct kept_slice *last;
	enum fit_status status;

	if (history->newest == NULL || middle_ns < history->since_ns)
		return FIT_TOO_FEW_SAMPLES;
	t_ns = ns_plus(middle_ns, slice_at(history, middle_ns)->floors.ahead_ns);
	last = slice_at(history, ns_plus(middle_ns, span_ns / 2));
	status = fit_back_from(history, last, span_ns, t_ns, offset);
	if (status == FIT_TOO_FEW_SAMPLES && last != history->newest)
		status = fit_back_from(history, history->newest, span_ns, t_ns, offset);
	return status;
}

enum fit_status
floor_history_latest(const struct floor_history *history, struct offset *offset)
{
	enum fit_status status = fit_end_of(history, history->newest, offset);
	bool starting = status == FIT_NO_SAMPLES || status == FIT_TOO_FEW_SAMPLES;

	return starting && history->cause != FIT_OK ? history->cause : status;
}
