/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/offset.h"

#include <math.h>

#include "base/util.h"

#define PPB 1e-9

/* More than the relative error of a few operations on doubles. */
#define ROUNDING 1e-14

/* Wide enough for any sum of a few times, so that only results need a limit. */
__extension__ typedef __int128 wide_ns;

static int64_t
saturate(wide_ns ns)
{
	return (int64_t)CLAMPED(ns, INT64_MIN, INT64_MAX);
}

static int64_t
shift(int64_t ns, double whole_ns)
{
	/* Converting to the wide type takes a call. */
	if (fabs(whole_ns) < 0x1p62)
		return saturate((wide_ns)ns + (int64_t)whole_ns);
	return saturate(ns + (wide_ns)CLAMPED(whole_ns, -0x1p65, 0x1p65));
}

/*
 * How fast the drift can change, in ppb a second of the near clock. The drift is a ratio of two
 * frequencies, so it is a little more than the sum of their wanders.
 */
static double
drift_wander(const struct offset *offset, double max_wander_ppb_per_s)
{
	double ratio = 1 + fmax(fabs(offset->drift_lo_ppb), fabs(offset->drift_hi_ppb)) * PPB;

	return 2 * max_wander_ppb_per_s * ratio * ratio;
}

struct offset
offset_carry(const struct offset *from, int64_t t_ns, double max_wander_ppb_per_s)
{
	int64_t age_ns;
	double age_s = (__builtin_sub_overflow(t_ns, from->t_ns, &age_ns)
				? (double)t_ns - (double)from->t_ns
				: (double)age_ns) *
		       1e-9;
	double drift_uncertainty_ppb = drift_wander(from, max_wander_ppb_per_s) * fabs(age_s);
	double slow_ns = from->drift_lo_ppb * age_s, fast_ns = from->drift_hi_ppb * age_s;
	double bend_ns = drift_uncertainty_ppb * fabs(age_s) / 2;
	double uncertainty_ns = bend_ns + (bend_ns + fabs(slow_ns) + fabs(fast_ns)) * ROUNDING;

	return (struct offset){
		.t_ns = t_ns,
		.ns = shift(from->ns, round(from->drift_ppb * age_s)),
		.lo_ns = shift(from->lo_ns, floor(fmin(slow_ns, fast_ns) - uncertainty_ns)),
		.hi_ns = shift(from->hi_ns, ceil(fmax(slow_ns, fast_ns) + uncertainty_ns)),
		.drift_ppb = from->drift_ppb,
		.drift_lo_ppb = from->drift_lo_ppb - drift_uncertainty_ppb,
		.drift_hi_ppb = from->drift_hi_ppb + drift_uncertainty_ppb,
	};
}

/* A clock that might stand still has no inverse rate, and gets one beyond all use. */
static double
invert_drift(double drift_ppb)
{
	return -drift_ppb / fmax(1 + drift_ppb * PPB, PPB);
}

/*
 * The result is for the instant when the far clock read t_ns + ns. The near clock then read t_ns
 * only if `ns` was right: an error in it moves the instant, and the offset drifts meanwhile.
 */
struct offset
offset_invert(const struct offset *from, double max_wander_ppb_per_s)
{
	double above_ns = (double)((wide_ns)from->hi_ns - from->ns);
	double below_ns = (double)((wide_ns)from->ns - from->lo_ns);
	double slowest = fmax(1 + from->drift_lo_ppb * PPB, PPB);
	double moved_s = fmax(above_ns, below_ns) * 1e-9 / slowest;
	/* Twice the first-order term, since the wander itself lengthens the move. */
	double uncertainty_ppb = 2 * drift_wander(from, max_wander_ppb_per_s) * moved_s;
	double drift_lo_ppb = invert_drift(from->drift_hi_ppb + uncertainty_ppb);
	double drift_hi_ppb = invert_drift(from->drift_lo_ppb - uncertainty_ppb);
	double stretch = (1 + drift_hi_ppb * PPB) * (1 + ROUNDING);
	int64_t ns = saturate(-(wide_ns)from->ns);

	return (struct offset){
		.t_ns = saturate((wide_ns)from->t_ns + from->ns),
		.ns = ns,
		.lo_ns = shift(ns, -ceil(above_ns * stretch)),
		.hi_ns = shift(ns, ceil(below_ns * stretch)),
		.drift_ppb = invert_drift(from->drift_ppb),
		.drift_lo_ppb = drift_lo_ppb - fabs(drift_lo_ppb) * ROUNDING,
		.drift_hi_ppb = drift_hi_ppb + fabs(drift_hi_ppb) * ROUNDING,
	};
}

int64_t
offset_error_bound_ns(const struct offset *offset)
{
	return MAX(offset->hi_ns - offset->ns, offset->ns - offset->lo_ns);
}
