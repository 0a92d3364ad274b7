/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "estimate/curve.h"
#include "estimate/floors.h"

#define WITNESSES (BAD_STAMPS_ALLOWED + 1)

/*
 * At least one of these points is true: the offset passes below it if they are forward samples,
 * and above it if backward. The last is the loosest by the fitted curve.
 */
struct limit {
	struct point points[WITNESSES];
};

/* Limits in time order. */
struct limits {
	unsigned count;
	struct limit of[DIRECTIONS][CURVE_POINTS_MAX];
};

/* What the offset and its drift can be at 0 s. Forward samples give `hi`, and backward `lo`. */
struct bounds {
	double lo_ns, hi_ns;
	double drift_lo_ppb, drift_hi_ppb;
};

/*
 * Bounds that hold for every offset which respects the limits and whose drift changes no faster
 * than max_bend_ppb_per_s. They may be infinite, or crossed if there is no such offset.
 */
struct bounds bounds_from(const struct limits *limits, double max_bend_ppb_per_s);

static inline bool
bounds_crossed(const struct bounds *bounds)
{
	return bounds->lo_ns > bounds->hi_ns || bounds->drift_lo_ppb > bounds->drift_hi_ppb;
}
