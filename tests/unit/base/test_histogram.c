/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "base/histogram.h"
#include "seeded.h"

#define VALUES 5000

static int
by_value(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

Test(histogram, merged_quantiles_agree_with_a_sorted_array)
{
	struct seeded random = seeded_start("histogram", 1);
	static struct histogram parts[3], whole;
	static int64_t values[VALUES];

	for (int round = 0; round < 40; round++) {
		size_t count = 1 + seeded_below(&random, round < 20 ? 10 : VALUES);
		double most_bits = seeded_uniform(&random, 1, 32);

		for (size_t i = 0; i < count; i++) {
			values[i] = (int64_t)exp2(seeded_uniform(&random, 0, most_bits)) - 1;
			histogram_add(&parts[seeded_below(&random, 3)], values[i]);
		}
		histogram_clear(&whole);
		for (int i = 0; i < 3; i++) {
			histogram_merge(&whole, &parts[i]);
			histogram_clear(&parts[i]);
		}
		qsort(values, count, sizeof(values[0]), by_value);
		cr_assert_eq(whole.count, count);
		cr_assert_eq(histogram_quantile(&whole, 0), values[0]);
		cr_assert_eq(histogram_quantile(&whole, 1), values[count - 1]);
		for (int percent = 1; percent < 100; percent++) {
			double share = percent / 100.0;
			int64_t exact = values[(size_t)ceil(share * (double)count) - 1];

			cr_assert_leq(llabs(histogram_quantile(&whole, share) - exact), exact / 64);
		}
	}
}

Test(histogram, values_out_of_range_count_as_the_limits)
{
	static struct histogram histogram;

	histogram_add(&histogram, INT64_MIN);
	histogram_add(&histogram, INT64_MAX);
	cr_expect_eq(histogram_quantile(&histogram, 0.5), 0);
	cr_expect_eq(histogram_quantile(&histogram, 1), UINT32_MAX);
	cr_expect_eq(histogram_bucket(UINT32_MAX), HISTOGRAM_BUCKETS - 1);
}
