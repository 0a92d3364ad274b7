/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdlib.h>

#include "base/nanotime.h"

/* An oscillator is taken to keep within 500 ppm of UTC, as the kernel takes it. */
#define UTC_NS_PER_NS_OF_ERROR 1999

/*
 * UTC in Unix nanoseconds when some clock read t_ns: the truth lies up to below_ns under utc_ns,
 * and up to above_ns over it. It is counted as if the announced leap second did not happen, so that
 * readings can be carried and compared across it.
 */
struct utc_reading {
	int64_t t_ns, utc_ns, below_ns, above_ns;
	int64_t leap_at_ns; /* Unix time jumps when the count gets here, */
	int64_t leap_s;     /* by -1 for an inserted second and 1 for a deleted one; or 0 */
};

/* Unix time as the kernel counts it, which shows 23:59:59 twice for an inserted second. */
struct utc_time {
	int64_t utc_ns, earliest_ns, latest_ns;
};

static inline struct utc_reading
utc_carry(struct utc_reading reading, int64_t t_ns)
{
	int64_t age_ns = t_ns - reading.t_ns;
	int64_t growth_ns = (llabs(age_ns) + UTC_NS_PER_NS_OF_ERROR - 1) / UTC_NS_PER_NS_OF_ERROR;

	reading.t_ns = t_ns;
	reading.utc_ns += age_ns;
	reading.below_ns += growth_ns;
	reading.above_ns += growth_ns;
	return reading;
}

static inline int64_t
utc_after_leap(const struct utc_reading *reading, int64_t count_ns)
{
	return count_ns + (count_ns >= reading->leap_at_ns ? reading->leap_s * NS_PER_S : 0);
}

static inline struct utc_time
utc_resolve(struct utc_reading reading)
{
	int64_t earliest_ns = reading.utc_ns - reading.below_ns;
	int64_t latest_ns = reading.utc_ns + reading.above_ns;
	struct utc_time time = {utc_after_leap(&reading, reading.utc_ns),
				utc_after_leap(&reading, earliest_ns),
				utc_after_leap(&reading, latest_ns)};

	/* The leap may have happened or not, so both of its sides are possible. */
	if (earliest_ns < reading.leap_at_ns && latest_ns >= reading.leap_at_ns) {
		time.earliest_ns = MIN(earliest_ns, utc_after_leap(&reading, reading.leap_at_ns));
		time.latest_ns = MAX(time.latest_ns, reading.leap_at_ns);
	}
	return time;
}
