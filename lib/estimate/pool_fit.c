/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/pool_fit.h"

#include <math.h>

#include "estimate/bounds.h"
#include "estimate/held_curve.h"

/*
 * No two clocks differ by 1%. Up to there, their drift changes at most 1.01^2 times as fast as the
 * sum of their wanders, and either sees at least 99% of a delay.
 */
#define MAX_DRIFT_PPB 1e7
#define BEND_PER_WANDER (2 * 1.0201)
#define DELAY_SEEN 0.99

/* Each stamp was rounded to a whole nanosecond. */
#define ROUNDING_NS 1

/* The samples that bound the offset most tightly, slack included. None beats least_delay_ns. */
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

static void
start_fit(struct fit *fit, const struct pool *pools, unsigned count, int64_t t_ns,
	  const struct assumptions *assumptions)
{
	const struct kept_slice *slice = pools->newest;

	/* Any sample's offset will do as the origin. */
	while (slice->floors.count[FORWARD] == 0)
		slice = slice->older;
	fit->t_ns = t_ns;
	fit->origin_ns = slice->floors.samples[FORWARD][0].offset_ns;
	fit->max_bend = BEND_PER_WANDER * assumptions->max_wander_ppb_per_s;
	fit->min_delay_ns = DELAY_SEEN * (double)assumptions->min_delay_ns;
	fit->count = count;
	fit->curve = (struct curve){.drift_ppb = pools->newest->floors.drift_ppb};
}

static int64_t
end_of(const struct pool *pool)
{
	return ns_plus(pool->newest->end_ns, pool->newest->floors.ahead_ns);
}

struct course
pool_course(const struct pool *pools, unsigned count, const struct assumptions *assumptions)
{
	struct fit fit;

	start_fit(&fit, pools, count, end_of(pools), assumptions);
	floor_curve_fit(&fit, pools);
	return (struct course){fit.t_ns, fit.origin_ns, fit.curve,
			       seconds_between(end_of(&pools[count - 1]), fit.t_ns),
			       fit.floor_delay_ns};
}

bool
pool_follow_course(const struct pools *pools, const struct assumptions *assumptions,
		   struct course *course)
{
	struct fit fit;

	start_fit(&fit, pools->of, pools->count, end_of(pools->of), assumptions);
	return held_curve_fit(&fit, pools->of, course);
}

enum fit_status
pool_fit(const struct pools *pools, int64_t t_ns, const struct assumptions *assumptions,
	 struct offset *offset)
{
	const struct kept_slice *newest;
	struct course course;
	struct bounds bounds;
	struct fit fit;

	if (pools->count < 2)
		return FIT_TOO_FEW_SAMPLES;
	newest = pools->of->newest;
	start_fit(&fit, pools->of, pools->count, t_ns, assumptions);
	course = newest->course;
	if (newest->holds_course)
		held_curve_fit(&fit, pools->of, &course);
	else
		floor_curve_fit(&fit, pools->of);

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

	fit.curve =
		newest->holds_course ? held_curve_of(&fit, &course) : floor_curve_near_zero(&fit);
	*offset = (struct offset){
		.t_ns = fit.t_ns,
		.ns = ns_plus(fit.origin_ns,
			      ns_whole(round(CLAMPED(fit.curve.ns, bounds.lo_ns, bounds.hi_ns)))),
		.lo_ns = ns_plus(fit.origin_ns, ns_whole(floor(bounds.lo_ns))),
		.hi_ns = ns_plus(fit.origin_ns, ns_whole(ceil(bounds.hi_ns))),
		.drift_ppb = CLAMPED(fit.curve.drift_ppb, bounds.drift_lo_ppb, bounds.drift_hi_ppb),
		.drift_lo_ppb = bounds.drift_lo_ppb,
		.drift_hi_ppb = bounds.drift_hi_ppb,
	};
	return FIT_OK;
}
