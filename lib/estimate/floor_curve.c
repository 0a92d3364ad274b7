/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/floor_curve.h"

#include <math.h>
#include <string.h>

#include "estimate/select_rank.h"

/* Fewer midpoints than this cannot show their own scatter. */
#define LEAST_MIDPOINTS 8
#define LEAST_QUICK_POOLS 6

/* A delay so far above the usual one means a standing queue, which moves its midpoint. */
#define STANDING_QUEUE_RATIO 3
#define STANDING_QUEUE_NS 1000

/* Points that miss a curve by this many times their own scatter do not belong to it. */
#define DISAGREEMENT 4

/* Where midpoints scatter by more than this, one floor alone may do that many times better. */
#define ROUGH_NS 30
#define CLEAR_FLOOR_RATIO 8

/* Delays that differ by less than this are all as good. */
#define ALIKE_NS 5

#define RANKINGS_MAX 4

static void
rank_pool(const struct fit *fit, const struct pool *pool, enum direction direction, unsigned room,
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
			count = keep_lowest(ranking->of, count, room, &next);
		}
	}
}

/* Fills only the first `room` places of each ranking. */
static inline void
rank_pools(struct fit *fit, const struct pool *pools, unsigned room)
{
	for (unsigned i = 0; i < fit->count; i++)
		for (int direction = 0; direction < DIRECTIONS; direction++)
			rank_pool(fit, &pools[fit->count - 1 - i], direction, room,
				  &fit->rankings[i][direction]);
}

void
floor_curve_rank(struct fit *fit, const struct pool *pools)
{
	rank_pools(fit, pools, FLOOR_SAMPLES);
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

/* Between the floors of equal runs of pools. */
struct midpoints {
	unsigned count;
	struct point points[CURVE_POINTS_MAX];
	double delays_ns[CURVE_POINTS_MAX]; /* half the round trip */
};

static void
find_midpoints(const struct fit *fit, unsigned runs, struct midpoints *midpoints)
{
	midpoints->count = runs;
	for (unsigned i = 0; i < runs; i++) {
		unsigned first = i * fit->count / runs, end = (i + 1) * fit->count / runs;
		const struct candidate *up = quickest(fit, first, end, FORWARD);
		const struct candidate *down = quickest(fit, first, end, BACKWARD);

		midpoints->points[i] = (struct point){(up->point.s + down->point.s) / 2,
						      (up->point.ns + down->point.ns) / 2};
		midpoints->delays_ns[i] = (up->delay_ns + down->delay_ns) / 2;
	}
}

static double
delay_of_rank(const struct midpoints *midpoints, unsigned rank)
{
	double delays_ns[CURVE_POINTS_MAX];

	memcpy(delays_ns, midpoints->delays_ns, midpoints->count * sizeof(*delays_ns));
	return select_rank(delays_ns, midpoints->count, rank);
}

static void
keep_quicker(struct midpoints *midpoints, double most_delay_ns)
{
	unsigned kept = 0;

	for (unsigned i = 0; i < midpoints->count; i++) {
		midpoints->points[kept] = midpoints->points[i];
		midpoints->delays_ns[kept] = midpoints->delays_ns[i];
		kept += !(midpoints->delays_ns[i] > most_delay_ns);
	}
	midpoints->count = kept;
}

/* A midpoint can be off by its excess delay, so the quicker count for more. */
static struct curve
fit_by_quickness(const struct fit *fit, const struct midpoints *midpoints)
{
	double least_ns = delay_of_rank(midpoints, 1), weights[CURVE_POINTS_MAX];
	double usual_ns =
		(delay_of_rank(midpoints, midpoints->count / 2) - least_ns) / 2 + ALIKE_NS;

	for (unsigned i = 0; i < midpoints->count; i++) {
		double excess = MAX(midpoints->delays_ns[i] - least_ns, 0) / usual_ns;

		weights[i] = 1 / (1 + excess * excess);
	}
	return curve_fit(midpoints->points, weights, midpoints->count, fit->max_bend);
}

/*
 * Under load a single pool may hold no packet that met empty queues, and a run of them will.
 * Longer runs give fewer midpoints, so they are taken only where those agree much better.
 */
static void
fit_midpoints(struct fit *fit, bool try_runs)
{
	double least_uncertainty_ns = INFINITY;
	unsigned runs = fit->count;

	do {
		struct midpoints midpoints;
		double floor_delay_ns, uncertainty_ns;
		struct curve curve;

		find_midpoints(fit, runs, &midpoints);
		floor_delay_ns = delay_of_rank(&midpoints, MAX(runs / 4, 1));
		keep_quicker(&midpoints,
			     STANDING_QUEUE_RATIO * fabs(floor_delay_ns) + STANDING_QUEUE_NS);
		curve = fit_by_quickness(fit, &midpoints);
		uncertainty_ns = curve.scatter_ns / (midpoints.count * midpoints.count);
		if (uncertainty_ns < least_uncertainty_ns) {
			least_uncertainty_ns = uncertainty_ns;
			fit->curve = curve;
			fit->floor_delay_ns = floor_delay_ns;
		}
		runs /= 2;
	} while (try_runs && runs >= LEAST_MIDPOINTS);
}

/*
 * One floor can rise for seconds, as when a core slows down, and take most midpoints along. If the
 * quickest fifth agree on another curve, theirs is the better: it has less room to be wrong.
 */
static void
follow_quickest_pools(struct fit *fit)
{
	double misses_ns[CURVE_POINTS_MAX], miss_ns, quick_ns, risen_ns;
	struct midpoints quick;
	struct curve curve;

	find_midpoints(fit, fit->count, &quick);
	quick_ns = delay_of_rank(&quick, MAX(fit->count / 5, LEAST_QUICK_POOLS - 1));
	risen_ns = delay_of_rank(&quick, fit->count * 2 / 3) - quick_ns;
	keep_quicker(&quick, quick_ns);
	for (unsigned i = 0; i < quick.count; i++)
		misses_ns[i] = fabs(delay_of(&fit->curve, FORWARD, &quick.points[i]));
	miss_ns = select_rank(misses_ns, quick.count, quick.count * 2 / 3);
	/* Only a miss about as great as the rise in delay comes from a floor that rose. */
	if (miss_ns > 2 * risen_ns || miss_ns < risen_ns / 8)
		return;
	curve = curve_fit(quick.points, NULL, quick.count, fit->max_bend);
	if (miss_ns > DISAGREEMENT * curve.scatter_ns)
		fit->curve = curve;
}

static struct curve
fit_one_floor(const struct fit *fit, enum direction direction)
{
	struct point points[CURVE_POINTS_MAX];

	for (unsigned i = 0; i < fit->count; i++)
		points[i] = fit->rankings[i][direction].of[0].point;
	return curve_fit(points, NULL, fit->count, fit->max_bend);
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
void
floor_curve_fit(struct fit *fit, const struct pool *pools)
{
	double pool_s =
		seconds_between(pools[fit->count - 1].newest->end_ns, pools->newest->end_ns) /
		(fit->count - 1);

	rank_pools(fit, pools, 1);
	fit_midpoints(fit, false);
	for (int round = 1; round < RANKINGS_MAX; round++) {
		double ranked_ppb = fit->curve.drift_ppb;

		floor_curve_rank(fit, pools);
		fit_midpoints(fit, true);
		if (fit->count >= 2 * LEAST_QUICK_POOLS)
			follow_quickest_pools(fit);
		if (fit->count >= LEAST_MIDPOINTS && fit->curve.scatter_ns > ROUGH_NS)
			follow_clear_floor(fit);
		if (fabs(fit->curve.drift_ppb - ranked_ppb) * pool_s < fit->curve.scatter_ns)
			break;
	}
}

/*
 * No parabola follows an oscillator that turns within the span. What tells that from a floor that
 * rose is that the round trip stays as it was.
 */
struct curve
floor_curve_near_zero(const struct fit *fit)
{
	struct midpoints near;
	struct curve curve;
	double risen_ns, apart_ns;
	unsigned first;

	if (fit->count < 2 * NEAR_POOLS)
		return fit->curve;
	find_midpoints(fit, fit->count, &near);
	risen_ns = -delay_of_rank(&near, LEAST_QUICK_POOLS / 2);

	first = first_near_zero(near.points, near.count);
	near.count = NEAR_POOLS;
	memmove(near.points, near.points + first, NEAR_POOLS * sizeof(struct point));
	memmove(near.delays_ns, near.delays_ns + first, NEAR_POOLS * sizeof(double));

	risen_ns += delay_of_rank(&near, NEAR_POOLS * 2 / 3);
	curve = fit_by_quickness(fit, &near);
	apart_ns = fabs(curve.ns - fit->curve.ns);
	return apart_ns > 2 * (curve.scatter_ns + fabs(risen_ns)) ? curve : fit->curve;
}
