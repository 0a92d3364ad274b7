/* SPDX-License-Identifier: BSD-3-Clause */
#include "pool_fit.h"

#include <math.h>

#include "bounds.h"
#include "util.h"

/*
 * No two clocks differ by 1%. Up to there, their drift changes at most 1.01^2 times as fast as the
 * sum of their wanders, and either sees at least 99% of a delay.
 */
#define MAX_DRIFT_PPB 1e7
#define BEND_PER_WANDER (2 * 1.0201)
#define DELAY_SEEN 0.99

/* Each stamp was rounded to a whole nanosecond. */
#define ROUNDING_NS 1

/* Fewer midpoints than this cannot show their own scatter. */
#define LEAST_MIDPOINTS 8

/* Where midpoints scatter by more than this, one floor alone may do that many times better. */
#define ROUGH_NS 30
#define CLEAR_FLOOR_RATIO 8

#define RANKINGS_MAX 4

struct candidate {
	struct point point;
	double delay_ns; /* by the curve in hand */
	const struct sample *sample;
};

/* The quickest samples of one pool in one direction, quickest first. */
struct ranking {
	struct candidate of[FLOOR_SAMPLES];
};

struct fit {
	int64_t t_ns, origin_ns; /* of all points */
	double max_bend, min_delay_ns;
	unsigned count;
	struct ranking rankings[CURVE_POINTS_MAX][DIRECTIONS]; /* in time order */
	struct curve curve;
	double floor_delay_ns; /* half the usual round trip between the floors */
};

static double
delay_of(const struct curve *curve, enum direction direction, const struct point *point)
{
	return delay_sign(direction) * (point->ns - curve_at(curve, point->s));
}

/* Keeps the `room` lowest in order, and returns the new count. */
static inline unsigned
keep_lowest(struct candidate *kept, unsigned count, unsigned room, const struct candidate *next)
{
	unsigned at = count;

	if (count == room && next->delay_ns >= kept[--at].delay_ns)
		return count;
	for (; at > 0 && kept[at - 1].delay_ns > next->delay_ns; at--)
		kept[at] = kept[at - 1];
	kept[at] = *next;
	return MIN(count + 1, room);
}

static void
rank_pool(const struct fit *fit, const struct pool *pool, enum direction direction,
	  struct ranking *ranking)
{
	const struct kept_slice *slice = pool->newest;
	unsigned count = 0;

	for (unsigned i = 0; i < pool->slice_count; i++, slice = slice->older) {
		for (unsigned k = 0; k < slice->floors.count[direction]; k++) {
			const struct sample *sample = &slice->floors.samples[direction][k];
			struct candidate next = {
				.point.s = seconds_between(fit->t_ns, sample->t_ns),
				.point.ns = (double)ns_minus(sample->offset_ns, fit->origin_ns),
				.sample = sample,
			};

			next.delay_ns = delay_of(&fit->curve, direction, &next.point);
			count = keep_lowest(ranking->of, count, FLOOR_SAMPLES, &next);
		}
	}
}

static void
rank_pools(struct fit *fit, const struct pool *pools)
{
	for (unsigned i = 0; i < fit->count; i++)
		for (int direction = 0; direction < DIRECTIONS; direction++)
			rank_pool(fit, &pools[fit->count - 1 - i], direction,
				  &fit->rankings[i][direction]);
}

static const struct candidate *
quickest(const struct fit *fit, unsigned first, unsigned end, enum direction direction)
{
	const struct candidate *best = fit->rankings[first][direction].of;

	for (unsigned i = first + 1; i < end; i++)
		if (fit->rankings[i][direction].of[0].delay_ns < best->delay_ns)
			best = fit->rankings[i][direction].of;
	return best;
}

/*
 * The midpoints between the floors of `runs` equal runs of pools. Those whose round trip is several
 * times the usual one are left out: a queue stood, and may have moved them by half of it.
 */
static unsigned
find_midpoints(const struct fit *fit, unsigned runs, struct point *midpoints,
	       double *floor_delay_ns)
{
	double delays_ns[CURVE_POINTS_MAX], sorted_ns[CURVE_POINTS_MAX];
	unsigned count = 0;

	for (unsigned i = 0; i < runs; i++) {
		unsigned first = i * fit->count / runs, end = (i + 1) * fit->count / runs;
		const struct candidate *up = quickest(fit, first, end, FORWARD);
		const struct candidate *down = quickest(fit, first, end, BACKWARD);

		midpoints[i] = (struct point){(up->point.s + down->point.s) / 2,
					      (up->point.ns + down->point.ns) / 2};
		sorted_ns[i] = delays_ns[i] = (up->delay_ns + down->delay_ns) / 2;
	}
	*floor_delay_ns = select_rank(sorted_ns, runs, MAX(runs / 4, 1));
	for (unsigned i = 0; i < runs; i++)
		if (delays_ns[i] <= 3 * fabs(*floor_delay_ns) + 1000)
			midpoints[count++] = midpoints[i];
	return count;
}

/*
 * Under load a single pool may hold no packet that met empty queues, and a run of them will.
 * Longer runs give fewer midpoints, so they are taken only where those agree much better.
 */
static void
fit_midpoints(struct fit *fit, bool try_runs)
{
	double least_doubt_ns = INFINITY;
	unsigned runs = fit->count;
	struct fit_choice {
		struct curve curve;
		double floor_delay_ns;
	} best = {fit->curve, 0}, next;

	do {
		struct point midpoints[CURVE_POINTS_MAX];
		unsigned count = find_midpoints(fit, runs, midpoints, &next.floor_delay_ns);

		next.curve = curve_fit(midpoints, count, fit->max_bend);
		if (next.curve.scatter_ns / (count * count) < least_doubt_ns) {
			least_doubt_ns = next.curve.scatter_ns / (count * count);
			best = next;
		}
		runs /= 2;
	} while (try_runs && runs >= LEAST_MIDPOINTS);
	fit->curve = best.curve;
	fit->floor_delay_ns = best.floor_delay_ns;
}

static struct curve
fit_one_floor(const struct fit *fit, enum direction direction)
{
	struct point points[CURVE_POINTS_MAX];

	for (unsigned i = 0; i < fit->count; i++)
		points[i] = fit->rankings[i][direction].of[0].point;
	return curve_fit(points, fit->count, fit->max_bend);
}

/*
 * A busy direction may touch its floor only a few times in the whole span. If the other's floor is
 * clear, that gives the curve, and the busy one's quickest samples say how far to move it.
 */
static void
follow_clear_floor(struct fit *fit)
{
	struct curve floors[] = {fit_one_floor(fit, FORWARD), fit_one_floor(fit, BACKWARD)};
	enum direction busy =
		floors[FORWARD].scatter_ns > floors[BACKWARD].scatter_ns ? FORWARD : BACKWARD;
	double rtts_ns[CURVE_POINTS_MAX];

	if (floors[!busy].scatter_ns * CLEAR_FLOOR_RATIO > fit->curve.scatter_ns)
		return;
	fit->curve = floors[!busy];
	for (unsigned i = 0; i < fit->count; i++)
		rtts_ns[i] = delay_of(&fit->curve, busy, &fit->rankings[i][busy].of[0].point);
	fit->floor_delay_ns = select_rank(rtts_ns, fit->count, BAD_STAMPS_ALLOWED) / 2;
	fit->curve.ns += delay_sign(busy) * fit->floor_delay_ns;
}

/* Which samples are quickest depends on the drift, and the drift on them. */
static void
estimate(struct fit *fit, const struct pool *pools)
{
	double pool_s =
		seconds_between(pools[fit->count - 1].newest->end_ns, pools->newest->end_ns) /
		(fit->count - 1);

	for (int round = 0; round < RANKINGS_MAX; round++) {
		double ranked_ppb = fit->curve.drift_ppb;

		rank_pools(fit, pools);
		fit_midpoints(fit, round > 0);
		if (round > 0 && fit->count >= LEAST_MIDPOINTS && fit->curve.scatter_ns > ROUGH_NS)
			follow_clear_floor(fit);
		if (round > 0 &&
		    fabs(fit->curve.drift_ppb - ranked_ppb) * pool_s < fit->curve.scatter_ns)
			break;
	}
}

/* The samples that say most once their slack is counted, none taken as quicker than `least`. */
static struct limit
limit_of(const struct fit *fit, const struct ranking *ranking, enum direction direction,
	 double least_delay_ns)
{
	struct candidate witnesses[WITNESSES];
	double sign = delay_sign(direction);
	struct limit limit;
	unsigned count = 0;

	for (unsigned i = 0; i < FLOOR_SAMPLES; i++) {
		struct candidate next = ranking->of[i];
		double delay_ns = delay_of(&fit->curve, direction, &next.point);
		double margin_ns = MAX(least_delay_ns - delay_ns, 0) + next.sample->src_slack_ns +
				   next.sample->dst_slack_ns + ROUNDING_NS - fit->min_delay_ns;

		next.point.s -= sign * next.sample->src_slack_ns * 1e-9;
		next.point.ns += sign * margin_ns;
		next.delay_ns = delay_ns + margin_ns;
		count = keep_lowest(witnesses, count, WITNESSES, &next);
	}
	for (unsigned i = 0; i < WITNESSES; i++)
		limit.points[i] = witnesses[i].point;
	return limit;
}

static struct bounds
bound(const struct fit *fit, double least_delay_ns)
{
	struct limits limits;

	limits.count = fit->count;
	for (unsigned i = 0; i < fit->count; i++)
		for (int direction = 0; direction < DIRECTIONS; direction++)
			limits.of[direction][i] = limit_of(fit, &fit->rankings[i][direction],
							   direction, least_delay_ns);
	return bounds_from(&limits, fit->max_bend);
}

static struct offset
offset_from(const struct fit *fit, const struct bounds *bounds)
{
	return (struct offset){
		.t_ns = fit->t_ns,
		.ns = ns_plus(fit->origin_ns,
			      ns_whole(round(CLAMP(fit->curve.ns, bounds->lo_ns, bounds->hi_ns)))),
		.lo_ns = ns_plus(fit->origin_ns, ns_whole(floor(bounds->lo_ns))),
		.hi_ns = ns_plus(fit->origin_ns, ns_whole(ceil(bounds->hi_ns))),
		.drift_ppb =
			CLAMP(fit->curve.drift_ppb, bounds->drift_lo_ppb, bounds->drift_hi_ppb),
		.drift_lo_ppb = bounds->drift_lo_ppb,
		.drift_hi_ppb = bounds->drift_hi_ppb,
	};
}

static int64_t
any_offset_of(const struct pool *pool)
{
	const struct kept_slice *slice = pool->newest;

	while (slice->floors.count[FORWARD] == 0)
		slice = slice->older;
	return slice->floors.samples[FORWARD][0].offset_ns;
}

enum fit_status
pool_fit(const struct pool *pools, unsigned count, int64_t t_ns,
	 const struct assumptions *assumptions, struct offset *offset)
{
	struct bounds bounds;
	struct fit fit;

	if (count < 2)
		return FIT_TOO_FEW_SAMPLES;
	fit.t_ns = t_ns;
	fit.origin_ns = any_offset_of(pools);
	fit.max_bend = BEND_PER_WANDER * assumptions->max_wander_ppb_per_s;
	fit.min_delay_ns = DELAY_SEEN * (double)assumptions->min_delay_ns;
	fit.count = count;
	fit.curve = (struct curve){.drift_ppb = pools->newest->floors.drift_ppb};
	estimate(&fit, pools);

	bounds = bound(&fit, -INFINITY);
	if (bounds_crossed(&bounds) || bounds.drift_lo_ppb > MAX_DRIFT_PPB ||
	    bounds.drift_hi_ppb < -MAX_DRIFT_PPB)
		return FIT_CONTRADICTION;
	/*
	 * The tightest limit of all is the one most likely to hide more bad stamps than allowed.
	 * Loosening a limit is always safe, so none is believed below the floor of the others.
	 */
	bounds = bound(&fit, fit.floor_delay_ns);
	if (bounds_crossed(&bounds))
		return FIT_CONTRADICTION;
	if (!isfinite(bounds.hi_ns - bounds.lo_ns) || fabs(fit.curve.drift_ppb) > MAX_DRIFT_PPB)
		return FIT_TOO_FEW_SAMPLES;
	*offset = offset_from(&fit, &bounds);
	return FIT_OK;
}
