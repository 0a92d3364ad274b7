/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"

/*
 * A node's local clock: CLOCK_MONOTONIC_RAW, falsified if --simulate-clock says so. All zeroes is
 * the true clock. The wall clock is falsified by the same amount at every instant.
 */
struct local_clock {
	int64_t offset_ns;
	double rate_error; /* ppm / 1e6 */
};

static inline int64_t
local_clock_from_raw(const struct local_clock *clock, int64_t raw_ns)
{
	return raw_ns + clock->offset_ns + (int64_t)((double)raw_ns * clock->rate_error);
}

static inline int64_t
local_clock_to_raw(const struct local_clock *clock, int64_t local_ns)
{
	int64_t scaled_ns = local_ns - clock->offset_ns;

	return scaled_ns -
	       (int64_t)((double)scaled_ns * clock->rate_error / (1 + clock->rate_error));
}

static inline int64_t
local_clock_now(const struct local_clock *clock)
{
	return local_clock_from_raw(clock, clock_ns(CLOCK_MONOTONIC_RAW));
}
