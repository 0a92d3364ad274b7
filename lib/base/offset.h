/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/*
 * One clock (the far one) minus another (the near one), at the instant when the near one read
 * t_ns. The truth lies within both pairs of bounds. Drift is the offset's slope at that instant,
 * per unit of the near clock.
 */
struct offset {
	int64_t t_ns;
	int64_t ns, lo_ns, hi_ns;
	double drift_ppb, drift_lo_ppb, drift_hi_ppb;
};

/* How far the truth may lie from the estimate, which need not be midway. */
int64_t offset_error_bound_ns(const struct offset *offset);

/*
 * The same offset at another time on the near clock, earlier or later. The bounds widen by all
 * that two oscillators can do whose frequencies each change by at most max_wander_ppb_per_s.
 */
struct offset offset_carry(const struct offset *from, int64_t t_ns, double max_wander_ppb_per_s);

/* The same relation with the two clocks' parts exchanged. */
struct offset offset_invert(const struct offset *from, double max_wander_ppb_per_s);
