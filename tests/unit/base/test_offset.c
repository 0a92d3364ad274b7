/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <math.h>

#include "base/nanotime.h"
#include "base/offset.h"
#include "seeded.h"

#define WANDER 100

static const struct offset sample = {
	.t_ns = INT64_C(1790000000000000001),
	.ns = -INT64_C(1789000000000000003),
	.lo_ns = -INT64_C(1789000000000000103),
	.hi_ns = -INT64_C(1788999999999999803),
	.drift_ppb = 1000,
	.drift_lo_ppb = 900,
	.drift_hi_ppb = 1200,
};

Test(offset, carrying_nowhere_changes_nothing)
{
	struct offset same = offset_carry(&sample, sample.t_ns, WANDER);

	cr_expect_arr_eq(&same, &sample, sizeof(sample));
}

/* Two clocks at 100 ppb/s part by 400 ns in 2 s, and rounding outward adds one. */
Test(offset, bounds_widen_by_drift_and_wander_both_ways)
{
	struct offset later = offset_carry(&sample, sample.t_ns + 2 * NS_PER_S, WANDER);
	struct offset earlier = offset_carry(&sample, sample.t_ns - 2 * NS_PER_S, WANDER);

	cr_expect_eq(later.ns, sample.ns + 2000);
	cr_expect_eq(later.lo_ns, sample.lo_ns + 1800 - 401);
	cr_expect_eq(later.hi_ns, sample.hi_ns + 2400 + 401);
	cr_expect_eq(earlier.lo_ns, sample.lo_ns - 2400 - 401);
	cr_expect_eq(earlier.hi_ns, sample.hi_ns - 1800 + 401);
	cr_expect_float_eq(earlier.drift_lo_ppb, 500, 0.01);
	cr_expect_float_eq(later.drift_hi_ppb, 1600, 0.01);
}

Test(offset, absurd_ages_saturate)
{
	struct offset far = offset_carry(&sample, INT64_MIN, WANDER);

	cr_expect_eq(far.lo_ns, INT64_MIN);
	cr_expect_eq(far.hi_ns, INT64_MAX);
	far = offset_invert(&far, WANDER);
	cr_expect(far.lo_ns <= far.ns && far.ns <= far.hi_ns);
}

/* Wide bounds and large drifts make the second-order terms worth many nanoseconds. */
Test(offset, inverse_holds_every_line_that_the_original_allows)
{
	struct seeded random = seeded_start("offset", 1);

	for (int round = 0; round < 2000; round++) {
		struct offset from = {.t_ns = NS_PER_S, .ns = 5 * NS_PER_S}, inverse;

		from.lo_ns = from.ns - (int64_t)seeded_below(&random, 10 * NS_PER_MS);
		from.hi_ns = from.ns + (int64_t)seeded_below(&random, 10 * NS_PER_MS);
		from.drift_ppb = seeded_uniform(&random, -1e6, 1e6);
		from.drift_lo_ppb = from.drift_ppb - seeded_uniform(&random, 0, 1e5);
		from.drift_hi_ppb = from.drift_ppb + seeded_uniform(&random, 0, 1e5);
		inverse = offset_invert(&from, 0);
		cr_assert_eq(inverse.ns, -from.ns);
		for (int corner = 0; corner < 4; corner++) {
			long double ns = corner & 1 ? from.lo_ns : from.hi_ns;
			long double rate =
				1 + (corner & 2 ? from.drift_lo_ppb : from.drift_hi_ppb) * 1e-9L;
			long double near_ns = from.t_ns + (inverse.t_ns - from.t_ns - ns) / rate;
			long double drift_ppb = (1 / rate - 1) * 1e9L;

			cr_assert_geq(near_ns - inverse.t_ns, inverse.lo_ns);
			cr_assert_leq(near_ns - inverse.t_ns, inverse.hi_ns);
			cr_assert_geq(drift_ppb + 1e-9L, inverse.drift_lo_ppb);
			cr_assert_leq(drift_ppb - 1e-9L, inverse.drift_hi_ppb);
		}
		cr_assert_leq(inverse.hi_ns - inverse.lo_ns, 1.002 * (from.hi_ns - from.lo_ns) + 2);
	}
}
