/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/curve.h"

#include <math.h>

#include "base/util.h"
#include "estimate/select_rank.h"

#define FIRST_LINES 12
#define REFINEMENTS 4

/* For normal noise: the deviation over the median miss, and Tukey's cut-off for 95% efficiency. */
#define DEVIATION_PER_MEDIAN 1.4826
#define OUTLIER_DEVIATIONS 4.685

/* Stamps are whole nanoseconds, so points that agree exactly do so by chance. */
#define LEAST_SCATTER_NS 0.5

/* The limit is a worst case; oscillators mostly stay within this share of it. */
#define USUAL_BEND 0.1

/* The scatter goes by the miss of this rank. */
static unsigned
typical_rank(unsigned count)
{
	return MIN(count / 2 + 1, count - 1);
}

/* Returns how many of the misses are below limit_ns. */
static unsigned
find_misses(const struct curve *curve, const struct point *points, unsigned count, double limit_ns,
	    double *misses_ns)
{
	const struct curve copy = *curve; /* which the misses cannot alias */
	unsigned below = 0;

	for (unsigned i = 0; i < count; i++) {
		misses_ns[i] = fabs(points[i].ns - curve_at(&copy, points[i].s));
		below += misses_ns[i] < limit_ns;
	}
	return below;
}

static double
scatter_from(double typical_miss_ns, unsigned count)
{
	/* A curve passes through a few points by itself, which hides the scatter of a handful. */
	double few_points = 1 + 5.0 / MAX(count - 2, 1);

	return MAX(DEVIATION_PER_MEDIAN * few_points * typical_miss_ns, LEAST_SCATTER_NS);
}

/* Least median of squares, among lines through pairs a half and a third of the span apart. */
static struct curve
first_line(const struct point *points, unsigned count)
{
	double misses_ns[CURVE_POINTS_MAX], least_ns = INFINITY;
	unsigned lines = MIN(count, FIRST_LINES), rank = typical_rank(count);
	struct curve best = {0};

	for (unsigned i = 0; i < lines; i++) {
		unsigned apart = MAX(count / (2 + i % 2), 1);
		unsigned from = i * (count - apart) / lines;
		const struct point *a = &points[from], *b = &points[from + apart];
		double drift_ppb = a->s == b->s ? 0 : (b->ns - a->ns) / (b->s - a->s);
		struct curve line = {.ns = a->ns - drift_ppb * a->s, .drift_ppb = drift_ppb};

		/* Counting tells whether it is better, for much less than selecting. */
		if (find_misses(&line, points, count, least_ns, misses_ns) > rank) {
			least_ns = select_rank(misses_ns, count, rank);
			best = line;
		}
	}
	best.scatter_ns = scatter_from(least_ns, count);
	return best;
}

/* Weighted sums of products of t (time), q (t * t / 2) and r (the miss). */
struct moments {
	double weight, t, q, r, tt, tq, tr, qq, qr;
};

/* Products are taken about the means, which the first three then hold. */
static struct moments
weigh_misses(const struct curve *curve, const struct point *points, const double *weights,
	     unsigned count)
{
	double per_cutoff = 1 / (OUTLIER_DEVIATIONS * curve->scatter_ns);
	struct moments m = {0};

	for (unsigned i = 0; i < count; i++) {
		double t = points[i].s, q = t * t / 2, r = points[i].ns - curve_at(curve, t);
		double inside = MAX(1 - r * r * per_cutoff * per_cutoff, 0);
		double w = inside * inside * (weights != NULL ? weights[i] : 1);

		m = (struct moments){m.weight + w,     m.t + w * t,      m.q + w * q,
				     m.r + w * r,      m.tt + w * t * t, m.tq + w * t * q,
				     m.tr + w * t * r, m.qq + w * q * q, m.qr + w * q * r};
	}
	m.t /= m.weight;
	m.q /= m.weight;
	m.r /= m.weight;
	m.tt -= m.weight * m.t * m.t;
	m.tq -= m.weight * m.t * m.q;
	m.tr -= m.weight * m.t * m.r;
	m.qq -= m.weight * m.q * m.q;
	m.qr -= m.weight * m.q * m.r;
	return m;
}

/* One round of reweighted least squares, with a ridge that holds the bend near zero. */
static void
refine(struct curve *curve, const struct point *points, const double *weights, unsigned count,
       double max_bend)
{
	struct moments m = weigh_misses(curve, points, weights, count);
	double usual = USUAL_BEND * max_bend * USUAL_BEND * max_bend;
	double noise = curve->scatter_ns * curve->scatter_ns;
	double leverage, pull, bend, more_bend, more_drift;
	double misses_ns[CURVE_POINTS_MAX];

	if (!(m.tt > 0))
		return;
	leverage = MAX(m.qq - m.tq * m.tq / m.tt, 0);
	pull = m.qr - m.tq * m.tr / m.tt + leverage * curve->bend_ppb_per_s;
	bend = CLAMPED(pull * usual / (leverage * usual + noise), -max_bend, max_bend);
	more_bend = bend - curve->bend_ppb_per_s;
	more_drift = (m.tr - more_bend * m.tq) / m.tt;
	curve->ns += m.r - more_drift * m.t - more_bend * m.q;
	curve->drift_ppb += more_drift;
	curve->bend_ppb_per_s = bend;

	find_misses(curve, points, count, 0, misses_ns);
	curve->scatter_ns = scatter_from(select_rank(misses_ns, count, typical_rank(count)), count);
}

struct curve
curve_fit(const struct point *points, const double *weights, unsigned count,
	  double max_bend_ppb_per_s)
{
	struct curve curve = first_line(points, count);

	for (int round = 0; round < REFINEMENTS; round++)
		refine(&curve, points, weights, count, max_bend_ppb_per_s);
	return curve;
}
