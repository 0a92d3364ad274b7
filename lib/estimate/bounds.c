/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/bounds.h"

#include <math.h>

#include "base/util.h"

/*
 * Each function gives an upper bound on sign * offset or its drift, so that a sign of -1 gives the
 * lower bound from the same code. Any choice of limits gives a true bound, provided that the worst
 * of their points are taken; searching among them only makes it tight.
 */
struct side {
	const struct limit *ceilings, *floors;
	unsigned count;
	double sign, max_bend;
};

/* How many limits on each side of 0 s are tried as the ends of a chord. */
#define CHORD_REACH 3

#define DRIFT_SEARCHES 2

/*
 * From a floor to a later ceiling the mean drift is at most their slope. The drift at time s
 * differs from that at 0 by at most max_bend * |s|, whose mean is the second term.
 */
static double
drift_between(const struct side *side, const struct point *floor, const struct point *ceiling)
{
	double rise_ns = side->sign * (ceiling->ns - floor->ns);
	double bent_ns =
		side->max_bend / 2 * (ceiling->s * fabs(ceiling->s) - floor->s * fabs(floor->s));

	return ceiling->s > floor->s ? (rise_ns + bent_ns) / (ceiling->s - floor->s) : INFINITY;
}

/* The offset can bulge above a chord between two ceilings by no more than a parabola does. */
static double
chord_between(const struct side *side, const struct point *before, const struct point *after)
{
	if (before->s > 0 || after->s <= 0)
		return INFINITY;
	return side->sign * (before->ns * after->s - after->ns * before->s) /
		       (after->s - before->s) -
	       side->max_bend / 2 * before->s * after->s;
}

static inline double
worst_pair(const struct side *side, const struct limit *first, const struct limit *second,
	   double bound(const struct side *, const struct point *, const struct point *))
{
	double worst = -INFINITY;

	for (int i = 0; i < WITNESSES; i++) {
		for (int k = 0; k < WITNESSES; k++) {
			double value = bound(side, &first->points[i], &second->points[k]);

			worst = MAX(worst, value);
		}
	}
	return worst;
}

/* From the given pair, finds in turn the best floor for the ceiling and ceiling for the floor. */
static double
search_drift(const struct side *side, unsigned floor, unsigned ceiling)
{
	double best = INFINITY;

	for (int turn = 0; turn < 2 * DRIFT_SEARCHES; turn++) {
		for (unsigned i = 0; i < side->count; i++) {
			unsigned from = turn % 2 == 0 ? i : floor, to = turn % 2 == 0 ? ceiling : i;
			double drift =
				drift_between(side, &side->floors[from].points[WITNESSES - 1],
					      &side->ceilings[to].points[WITNESSES - 1]);

			if (from < to && drift < best) {
				best = drift;
				floor = from;
				ceiling = to;
			}
		}
	}
	return worst_pair(side, &side->floors[floor], &side->ceilings[ceiling], drift_between);
}

static double
bound_drift(const struct side *side)
{
	unsigned last = side->count - 1;

	return fmin(search_drift(side, 0, last), search_drift(side, 0, last / 2));
}

static double
carry_to_zero(const struct side *side, const struct limit *limit, double drift_lo, double drift_hi)
{
	double worst = -INFINITY;

	for (int i = 0; i < WITNESSES; i++) {
		double s = limit->points[i].s;
		double ns = side->sign * limit->points[i].ns - (s < 0 ? drift_hi : drift_lo) * s +
			    side->max_bend / 2 * s * s;

		worst = MAX(worst, ns);
	}
	return worst;
}

static double
bound_offset(const struct side *side, double drift_lo, double drift_hi)
{
	const struct limit *ceilings = side->ceilings;
	double best = INFINITY;
	unsigned after = 0;

	for (unsigned i = 0; i < side->count; i++) {
		double ns = carry_to_zero(side, &ceilings[i], drift_lo, drift_hi);

		best = MIN(best, ns);
		after += ceilings[i].points[WITNESSES - 1].s <= 0;
	}
	for (unsigned i = after - MIN(after, CHORD_REACH); i < after; i++) {
		for (unsigned k = after; k < MIN(after + CHORD_REACH, side->count); k++) {
			double ns = worst_pair(side, &ceilings[i], &ceilings[k], chord_between);

			best = MIN(best, ns);
		}
	}
	return best;
}

struct bounds
bounds_from(const struct limits *limits, double max_bend_ppb_per_s)
{
	const struct limit *forward = limits->of[FORWARD], *backward = limits->of[BACKWARD];
	struct side upper = {forward, backward, limits->count, 1, max_bend_ppb_per_s};
	struct side lower = {backward, forward, limits->count, -1, max_bend_ppb_per_s};
	struct bounds bounds = {-INFINITY, INFINITY, -bound_drift(&lower), bound_drift(&upper)};

	if (isfinite(bounds.drift_lo_ppb) && isfinite(bounds.drift_hi_ppb)) {
		bounds.hi_ns = bound_offset(&upper, bounds.drift_lo_ppb, bounds.drift_hi_ppb);
		bounds.lo_ns = -bound_offset(&lower, -bounds.drift_hi_ppb, -bounds.drift_lo_ppb);
	}
	return bounds;
}
