/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#define CURVE_POINTS_MAX 64

/* A time and an offset, each measured from a nearby origin so that doubles hold them exactly. */
struct point {
	double s, ns;
};

/* An offset as a parabola in time. */
struct curve {
	double ns, drift_ppb, bend_ppb_per_s; /* at 0 s */
	double scatter_ns;                    /* of the points about it, outliers aside */
};

static inline double
curve_at(const struct curve *curve, double s)
{
	return curve->ns + (curve->drift_ppb + curve->bend_ppb_per_s / 2 * s) * s;
}

/* The same curve, with its 0 s moved to `s`. */
static inline struct curve
curve_from(const struct curve *curve, double s)
{
	return (struct curve){curve_at(curve, s), curve->drift_ppb + curve->bend_ppb_per_s * s,
			      curve->bend_ppb_per_s, curve->scatter_ns};
}

/*
 * Fits two or more points in time order, of which nearly half may lie anywhere. The curve bends
 * only as far as the points clearly ask, and never beyond the limit. Weights are up to 1, or NULL.
 */
struct curve curve_fit(const struct point *points, const double *weights, unsigned count,
		       double max_bend_ppb_per_s);
