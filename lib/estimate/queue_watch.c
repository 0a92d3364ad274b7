/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/queue_watch.h"

#include <math.h>
#include <string.h>

#include "base/nanotime.h"
#include "base/util.h"
#include "estimate/select_rank.h"

#define LOOK_PERIOD_NS (100 * NS_PER_MS)
#define FOLLOW_PERIOD_NS (500 * NS_PER_MS)

/* A change of the round trip counts once this many pools in a row show it. */
#define RECENT_POOLS 4

/* It must exceed this share of the round trip, and this many times the round trip's own spread. */
#define LEAST_CHANGE 0.25
#define SPREADS 4

/* So long after a queue has gone, most pools of a fit are free of it. */
#define AFTERMATH_NS (4 * NS_PER_S)

/*
 * Following one floor takes any creep of that floor for the clocks'. So a course is held only this
 * long for each clear round trip that the queue adds: the longer the queue, the worse the midpoint.
 */
#define HOLD_S_PER_RTT 60

/* The round trips of some pools. */
struct level {
	double least_ns, usual_ns, most_ns;
	double margin_ns; /* a change by less is noise */
};

static double
rtt_of_rank(const double *rtts_ns, unsigned count, unsigned rank)
{
	double copy_ns[CURVE_POINTS_MAX];

	memcpy(copy_ns, rtts_ns, count * sizeof(*copy_ns));
	return select_rank(copy_ns, count, rank);
}

static struct level
level_of(const struct pool *pools, unsigned count)
{
	struct level level = {.least_ns = INFINITY, .most_ns = -INFINITY};
	double rtts_ns[CURVE_POINTS_MAX], spread_ns;

	for (unsigned i = 0; i < count; i++) {
		rtts_ns[i] = (double)pool_rtt_ns(&pools[i]);
		level.least_ns = MIN(level.least_ns, rtts_ns[i]);
		level.most_ns = MAX(level.most_ns, rtts_ns[i]);
	}
	level.usual_ns = rtt_of_rank(rtts_ns, count, count / 2);
	spread_ns =
		rtt_of_rank(rtts_ns, count, count * 3 / 4) - rtt_of_rank(rtts_ns, count, count / 8);
	level.margin_ns = LEAST_CHANGE * fabs(level.usual_ns) + SPREADS * spread_ns;
	return level;
}

static void
hold(struct queue_watch *watch, const struct pool *clear, unsigned count,
     const struct assumptions *assumptions)
{
	struct level level = level_of(clear, count);

	watch->holds_course = true;
	watch->course = pool_course(clear, count, assumptions);
	watch->held_since_ns = watch->queued_ns = watch->followed_ns = watch->looked_ns;
	watch->clear_rtt_ns = level.usual_ns;
	watch->margin_ns = level.margin_ns;
}

static bool
keep_holding(struct queue_watch *watch, const struct pools *pools, const struct level *recent,
	     const struct assumptions *assumptions)
{
	double queue_ns = recent->least_ns - watch->clear_rtt_ns;
	double held_s = seconds_between(watch->held_since_ns, watch->looked_ns);

	if (queue_ns <= watch->margin_ns)
		watch->held_since_ns = watch->looked_ns;
	else if (held_s * watch->clear_rtt_ns < HOLD_S_PER_RTT * queue_ns)
		watch->queued_ns = watch->looked_ns;
	if (ns_minus(watch->looked_ns, watch->queued_ns) > AFTERMATH_NS)
		return false;
	if (ns_minus(watch->looked_ns, watch->followed_ns) < FOLLOW_PERIOD_NS)
		return true;
	watch->followed_ns = watch->looked_ns;
	return pool_follow_course(pools, assumptions, &watch->course);
}

bool
queue_watch_due(struct queue_watch *watch, int64_t now_ns)
{
	if (watch->started && ns_minus(now_ns, watch->looked_ns) < LOOK_PERIOD_NS)
		return false;
	watch->started = true;
	watch->looked_ns = now_ns;
	return true;
}

void
queue_watch_look(struct queue_watch *watch, const struct pools *pools,
		 const struct assumptions *assumptions)
{
	const struct pool *earlier = pools->of + RECENT_POOLS;
	struct level recent, before;

	if (pools->count < 2 * RECENT_POOLS)
		return;
	recent = level_of(pools->of, RECENT_POOLS);
	before = watch->holds_course ? (struct level){.usual_ns = watch->clear_rtt_ns,
						      .margin_ns = watch->margin_ns}
				     : level_of(earlier, pools->count - RECENT_POOLS);
	/* After a fall it is the earlier pools that were queued. */
	if (recent.most_ns + recent.margin_ns < before.usual_ns &&
	    recent.most_ns + before.margin_ns < before.usual_ns)
		hold(watch, pools->of, RECENT_POOLS, assumptions);
	else if (watch->holds_course)
		watch->holds_course = keep_holding(watch, pools, &recent, assumptions);
	else if (recent.least_ns > before.usual_ns + before.margin_ns)
		hold(watch, earlier, pools->count - RECENT_POOLS, assumptions);
}
