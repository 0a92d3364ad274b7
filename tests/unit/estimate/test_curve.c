/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "estimate/curve.h"
#include "estimate/select_rank.h"
#include "seeded.h"

Test(curve, select_rank_finds_every_rank_among_ties)
{
	struct seeded random = seeded_start("select", 1);

	for (unsigned count = 1; count <= CURVE_POINTS_MAX; count++) {
		for (unsigned rank = 0; rank < count; rank++) {
			double values[CURVE_POINTS_MAX], copy[CURVE_POINTS_MAX], found;
			unsigned below = 0, up_to = 0;

			for (unsigned i = 0; i < count; i++)
				copy[i] = values[i] = (double)seeded_below(&random, 20);
			found = select_rank(copy, count, rank);
			for (unsigned i = 0; i < count; i++) {
				below += values[i] < found;
				up_to += values[i] <= found;
			}
			cr_assert(below <= rank && rank < up_to);
		}
	}
}

static struct curve
fit_with_outliers(const struct curve *truth, double max_bend)
{
	struct seeded random = seeded_start("curve", 1);
	struct point points[32];

	for (int i = 0; i < 32; i++) {
		points[i].s = (i - 15.5) / 8;
		points[i].ns = curve_at(truth, points[i].s) + seeded_normal(&random, 1);
		if (i % 3 == 0)
			points[i].ns += seeded_uniform(&random, 300, 1e6);
	}
	return curve_fit(points, NULL, 32, max_bend);
}

Test(curve, finds_a_parabola_with_a_third_of_the_points_astray)
{
	struct curve found = fit_with_outliers(&(struct curve){100, 50000, 40, 0}, 200);

	cr_expect_float_eq(found.ns, 100, 2);
	cr_expect_float_eq(found.drift_ppb, 50000, 2);
	cr_expect_float_eq(found.bend_ppb_per_s, 40, 3);
}

Test(curve, leans_to_the_heavier_points)
{
	struct point points[16];
	double weights[16];

	for (int i = 0; i < 16; i++) {
		points[i] = (struct point){i - 7.5, i % 2 * 100};
		weights[i] = i % 2 == 0 ? 1 : 0.1;
	}
	cr_expect_float_eq(curve_fit(points, NULL, 16, 0).ns, 50, 10);
	cr_expect_float_eq(curve_fit(points, weights, 16, 0).ns, 9, 5);
}

Test(curve, bends_no_further_than_the_limit)
{
	cr_expect_eq(fit_with_outliers(&(struct curve){100, 50000, 40, 0}, 0).bend_ppb_per_s, 0);
}
