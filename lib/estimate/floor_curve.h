/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/util.h"
#include "estimate/pool.h"

/* The inside of pool_fit(): the estimate, and what the interval takes over from it. */

/* So many pools show their own curve, and at the usual cadences wander cannot kink it much. */
#define NEAR_POOLS 10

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

static inline double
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

/* Where the NEAR_POOLS points that are nearest 0 s begin. */
static inline unsigned
first_near_zero(const struct point *points, unsigned count)
{
	unsigned first = 0;

	while (first + NEAR_POOLS < count && -points[first].s > points[first + NEAR_POOLS].s)
		first++;
	return first;
}

/* Ranks the pools' samples by the curve in hand. */
void floor_curve_rank(struct fit *fit, const struct pool *pools);

/* Ranks the pools' samples, and sets the curve and the floor delay. The curve starts as a guess. */
void floor_curve_fit(struct fit *fit, const struct pool *pools);

/* After that: the best curve for 0 s alone, which may stray far from the pools at other times. */
struct curve floor_curve_near_zero(const struct fit *fit);
