/* SPDX-License-Identifier: BSD-3-Clause */
#include "stability/statistics.h"

#include <math.h>

#include "base/nanotime.h"
#include "base/vector.h"

struct squares {
	double sum;
	size_t count;
};

static void
add_square(struct squares *squares, double term)
{
	squares->sum += term * term;
	squares->count++;
}

static double
root_mean(struct squares squares)
{
	return squares.count > 0 ? sqrt(squares.sum / (double)squares.count) : NAN;
}

static double
second_difference(const double *x, size_t m)
{
	return (x[2 * m] - x[m]) - (x[m] - x[0]);
}

/* Allan's terms are the second differences, and TDEV's are sums of m of those in a row. */
static void
add_terms(const struct phase_run *run, size_t m, struct squares *allan, struct squares *time)
{
	size_t in_a_row = 0;
	double sum = 0;

	for (size_t i = 0; i + 2 * m < run->count; i++) {
		double term = second_difference(&run->ns[i], m);

		if (isnan(term)) {
			in_a_row = 0;
			sum = 0;
			continue;
		}
		add_square(allan, term);
		sum += term;
		if (++in_a_row > m)
			sum -= second_difference(&run->ns[i - m], m);
		if (in_a_row >= m)
			add_square(time, sum);
	}
}

/* Holds the extremes of every window of `width` readings, and widens them by joining two. */
static void
raise_mtie(const struct phase_run *run, struct stability_point *points, size_t count)
{
	g_autofree double *most = g_new(double, run->count), *least = g_new(double, run->count);
	size_t width = 1;

	for (size_t i = 0; i < run->count; i++) {
		most[i] = isnan(run->ns[i]) ? -INFINITY : run->ns[i];
		least[i] = isnan(run->ns[i]) ? INFINITY : run->ns[i];
	}
	for (size_t p = 0; p < count && points[p].factor < run->count; p++) {
		double widest_ns = 0;

		while (width <= points[p].factor) {
			size_t step = MIN(width, points[p].factor + 1 - width);

			width += step;
			for (size_t i = 0; i + width <= run->count; i++) {
				most[i] = MAX(most[i], most[i + step]);
				least[i] = MIN(least[i], least[i + step]);
			}
		}
		for (size_t i = 0; i + width <= run->count; i++)
			widest_ns = MAX(widest_ns, most[i] - least[i]);
		points[p].mtie_ns = fmax(points[p].mtie_ns, widest_ns);
	}
}

void
stability_measure(const struct phase *phase, struct stability_point *points, size_t count)
{
	for (size_t p = 0; p < count; p++) {
		size_t m = points[p].factor;
		double tau_ns = (double)m * (double)phase->tau0_ns;
		struct squares allan = {0}, time = {0};

		for (size_t r = 0; r < phase->run_count; r++)
			add_terms(&phase->runs[r], m, &allan, &time);
		points[p] = (struct stability_point){
			.factor = m,
			.tau_s = tau_ns / NS_PER_S,
			.adev = root_mean(allan) / (M_SQRT2 * tau_ns),
			.tdev_ns = root_mean(time) / (sqrt(6) * (double)m),
			.mtie_ns = NAN,
			.terms = allan.count,
		};
	}
	for (size_t r = 0; r < phase->run_count; r++)
		raise_mtie(&phase->runs[r], points, count);
}

struct stability_point *
stability_by_octave(const struct phase *phase, size_t *count)
{
	struct stability_point *points = NULL;
	size_t longest = 0;

	*count = 0;
	for (size_t r = 0; r < phase->run_count; r++)
		longest = MAX(longest, phase->runs[r].count);
	for (size_t factor = 1; 3 * factor <= longest; factor *= 2)
		APPEND(points, *count)->factor = factor;
	stability_measure(phase, points, *count);
	return points;
}
