/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/held_curve.h"

#include <math.h>

/* Fewer points say less than the course does. */
#define LEAST_POINTS 6

/* A floor may miss the course by this many times the scatter of the points that gave it. */
#define DISAGREEMENT 4
#define LEAST_NOISE_NS 20

/* An oscillator may wander at the limit for this long, but then mostly at this share of it. */
#define FULL_BEND_S 2.0
#define USUAL_BEND 0.1

enum evidence {
	NO_QUEUE,
	EQUAL_QUEUES,
	ONE_QUEUE,
	UNEQUAL_QUEUES, /* the pool says nothing of the offset */
};

/* How far the offset may plausibly be from the course, `s` from its end. */
static double
leeway_ns(const struct fit *fit, const struct course *course, double s)
{
	double noise_ns = DISAGREEMENT * course->curve.scatter_ns + LEAST_NOISE_NS;

	return noise_ns * (1 + s / course->span_s) +
	       fit->max_bend * s * (FULL_BEND_S + USUAL_BEND * s / 2);
}

/* Finds where one pool puts the offset: between its floors, or beside the one that did not rise. */
static enum evidence
read_pool(const struct fit *fit, const struct ranking *rankings, const struct course *course,
	  struct point *point)
{
	const struct candidate *up = rankings[FORWARD].of, *down = rankings[BACKWARD].of;
	enum direction clear = up->delay_ns < down->delay_ns ? FORWARD : BACKWARD;
	double clear_rise_ns = rankings[clear].of->delay_ns - course->delay_ns;
	double midpoint_miss_ns = fabs(up->delay_ns - down->delay_ns) / 2;
	double leeway = leeway_ns(fit, course,
				  fabs(up->point.s - seconds_between(fit->t_ns, course->t_ns)));

	*point = (struct point){(up->point.s + down->point.s) / 2,
				(up->point.ns + down->point.ns) / 2};
	if (clear_rise_ns + midpoint_miss_ns <= leeway_ns(fit, course, 0))
		return NO_QUEUE;
	if (midpoint_miss_ns < MIN(clear_rise_ns, leeway))
		return EQUAL_QUEUES;
	*point = rankings[clear].of->point;
	point->ns -= delay_sign(clear) * course->delay_ns;
	return clear_rise_ns < leeway ? ONE_QUEUE : UNEQUAL_QUEUES;
}

struct curve
held_curve_of(const struct fit *fit, const struct course *course)
{
	struct curve curve = curve_from(&course->curve, seconds_between(course->t_ns, fit->t_ns));

	curve.ns += (double)ns_minus(course->origin_ns, fit->origin_ns);
	return curve;
}

bool
held_curve_fit(struct fit *fit, const struct pool *pools, struct course *course)
{
	double course_s = seconds_between(fit->t_ns, course->t_ns), last_s;
	struct point points[CURVE_POINTS_MAX];
	unsigned count = 0, equal_run = 0;
	struct curve near;

	fit->curve = held_curve_of(fit, course);
	fit->floor_delay_ns = course->delay_ns;
	floor_curve_rank(fit, pools);
	for (unsigned i = 0; i < fit->count; i++) {
		enum evidence evidence = read_pool(fit, fit->rankings[i], course, &points[count]);

		count += evidence != UNEQUAL_QUEUES;
		equal_run = evidence == EQUAL_QUEUES ? equal_run + 1 : 0;
	}
	if (count < LEAST_POINTS)
		return true;
	/* Without news since the course, a fit would only have fewer of the same points. */
	last_s = points[count - 1].s;
	if (course_s < 0 && last_s <= course_s)
		return true;
	fit->curve = curve_fit(points, NULL, count, fit->max_bend);

	/* No parabola follows an oscillator that turns, so the points nearest 0 s may overrule. */
	near = fit->curve;
	if (count > NEAR_POOLS) {
		struct curve local = curve_fit(points + first_near_zero(points, count), NULL,
					       NEAR_POOLS, fit->max_bend);

		if (fabs(local.ns - fit->curve.ns) > 2 * local.scatter_ns)
			near = local;
	}
	*course =
		(struct course){ns_plus(fit->t_ns, ns_whole(last_s * 1e9)), fit->origin_ns,
				curve_from(&near, last_s), last_s - points[0].s, course->delay_ns};
	return equal_run < MAX(fit->count * 3 / 4, LEAST_POINTS);
}
