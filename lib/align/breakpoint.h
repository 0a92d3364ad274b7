/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/util.h"

/* Other times are refused, so that differences can be added safely. */
#define TIME_RANGE_TEXT "1961 to 2079"
#define TIME_LEAST_NS (-(INT64_C(1) << 58))
#define TIME_MOST_NS (INT64_C(3) << 60)

static inline bool
time_in_range(int64_t ns)
{
	return ns >= TIME_LEAST_NS && ns <= TIME_MOST_NS;
}

static inline int64_t
time_kept_in_range(int64_t ns)
{
	return CLAMPED(ns, TIME_LEAST_NS, TIME_MOST_NS);
}

enum axis {
	AXIS_WALL,
	AXIS_LOCAL,
	AXIS_CLUSTER,
	AXES,
};

/* How the clocks got from one breakpoint to the next. */
enum way {
	WAY_SMOOTH,
	WAY_STEP_FORWARD,
	WAY_STEP_BACK, /* in a time map: readings that the wall clock may have shown twice */
	WAY_GAP,       /* the journal does not say */
	WAY_OUTSIDE,   /* before the first breakpoint or after the last */
	WAYS,
};

#define UNCERTAINTY_UNKNOWN INT64_MAX

/* One instant on a node's three clocks. Between two breakpoints the clocks are linear. */
struct breakpoint {
	int64_t ns[AXES];
	uint64_t boot_id;
	/* These describe the way from the breakpoint before. */
	uint64_t timescale_ids[2];   /* they differ where one takes over from the other */
	int64_t uncertainty_ns;      /* in cluster time for a wall reading */
	int64_t wall_uncertainty_ns; /* the part of that which is the wall records' */
	enum way way;
};

/* A node's breakpoints from one boot, which rise on the local clock. */
struct boot_span {
	const struct breakpoint *breakpoints;
	size_t count;
};

struct boot_span breakpoints_of_boot(const struct breakpoint *breakpoints, size_t count,
				     uint64_t boot_id);

/* The first breakpoint at or after `ns`, or `count`. They must be sorted along the axis. */
size_t breakpoint_search(const struct breakpoint *breakpoints, size_t count, enum axis axis,
			 int64_t ns);

/* The instant when one clock read `ns`. Outside the breakpoints, all run at the same rate. */
struct breakpoint breakpoint_at(const struct breakpoint *breakpoints, size_t count, enum axis axis,
				int64_t ns);

/* y at x on the line through two points. Rounding keeps it monotonic. */
static inline int64_t
line_at(int64_t x0, int64_t y0, int64_t x1, int64_t y1, int64_t x)
{
	__extension__ typedef __int128 wide;

	return x1 == x0 ? y1
			: y0 + (int64_t)(((wide)(x - x0) * (y1 - y0) + (x1 - x0) / 2) / (x1 - x0));
}

static inline int64_t
uncertainty_sum(int64_t a_ns, int64_t b_ns)
{
	int64_t sum_ns;

	return __builtin_add_overflow(a_ns, b_ns, &sum_ns) ? UNCERTAINTY_UNKNOWN : sum_ns;
}
