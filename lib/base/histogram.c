/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/histogram.h"

#include <math.h>
#include <string.h>

static int64_t
bucket_middle(unsigned bucket)
{
	unsigned shift = MAX(bucket >> HISTOGRAM_STEP_BITS, 1) - 1;
	int64_t first = (int64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;

	return first + (INT64_C(1) << shift) / 2;
}

void
histogram_clear(struct histogram *histogram)
{
	unsigned first = histogram_bucket(histogram->min);
	unsigned used = histogram_bucket(histogram->max) - first + 1;

	if (histogram->count == 0)
		return;
	memset(&histogram->buckets[first], 0, used * sizeof(histogram->buckets[0]));
	histogram->count = histogram->min = histogram->max = 0;
}

void
histogram_merge(struct histogram *into, const struct histogram *from)
{
	unsigned last = histogram_bucket(from->max);

	if (from->count == 0)
		return;
	for (unsigned i = histogram_bucket(from->min); i <= last; i++)
		into->buckets[i] += from->buckets[i];
	into->min = into->count == 0 ? from->min : MIN(into->min, from->min);
	into->max = MAX(into->max, from->max);
	into->count += from->count;
}

int64_t
histogram_quantile(const struct histogram *histogram, double share)
{
	uint64_t rank = (uint64_t)ceil(share * (double)histogram->count);
	unsigned bucket = histogram_bucket(histogram->min);
	unsigned last = histogram_bucket(histogram->max);
	uint64_t seen = histogram->buckets[bucket];

	if (rank <= 1)
		return histogram->min;
	if (rank >= histogram->count)
		return histogram->max;
	while (seen < rank && bucket < last)
		seen += histogram->buckets[++bucket];
	return CLAMPED(bucket_middle(bucket), histogram->min, histogram->max);
}
