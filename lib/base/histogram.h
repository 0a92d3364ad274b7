/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/util.h"

/*
 * Counts values, such as delays in nanoseconds, in buckets whose width grows with the value. All
 * zeroes is empty. Clearing and merging touch only the buckets between the extremes.
 */

#define HISTOGRAM_STEP_BITS 5 /* 32 buckets to each power of two */
#define HISTOGRAM_BUCKETS ((32 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

struct histogram {
	uint64_t count;
	uint32_t min, max; /* exact */
	uint32_t buckets[HISTOGRAM_BUCKETS];
};

static inline unsigned
histogram_bucket(uint32_t value)
{
	unsigned shift =
		31 - HISTOGRAM_STEP_BITS - __builtin_clz(value | 1U << HISTOGRAM_STEP_BITS);

	return (shift << HISTOGRAM_STEP_BITS) + (value >> shift);
}

/* A value below 0 or above UINT32_MAX counts as that limit. */
static inline void
histogram_add(struct histogram *histogram, int64_t value)
{
	uint32_t held = CLAMPED(value, 0, (int64_t)UINT32_MAX);

	histogram->min = histogram->count++ == 0 ? held : MIN(histogram->min, held);
	histogram->max = MAX(histogram->max, held);
	histogram->buckets[histogram_bucket(held)]++;
}

void histogram_clear(struct histogram *histogram);
void histogram_merge(struct histogram *into, const struct histogram *from);

/*
 * The least value that `share` (0 to 1) of all values do not exceed: exact below 64 and at the
 * extremes, and within 1/64 elsewhere. The histogram must not be empty.
 */
int64_t histogram_quantile(const struct histogram *histogram, double share);
