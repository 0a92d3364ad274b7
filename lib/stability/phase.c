/* SPDX-License-Identifier: BSD-3-Clause */
#include "stability/phase.h"

#include <math.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/vector.h"

/* A longer gap starts another run, which bounds the memory that a sample can take. */
#define GAP_STEPS_MAX 32
/* An estimate is rough if its interval is this many times as wide as the next one. */
#define ROUGH_FACTOR 2

void
phase_clear(struct phase *phase)
{
	for (size_t i = 0; i < phase->run_count; i++)
		g_free(phase->runs[i].ns);
	g_free(phase->runs);
	*phase = (struct phase){0};
}

void
phase_detrend(struct phase *phase)
{
	for (size_t r = 0; r < phase->run_count; r++) {
		const struct phase_run *run = &phase->runs[r];
		double step_ns = (run->ns[run->count - 1] - run->ns[0]) / MAX(run->count - 1, 1);

		for (size_t i = 0; i < run->count; i++)
			run->ns[i] -= step_ns * (double)i;
	}
}

struct offset_sample
offset_sample_of(const struct clock_record *record)
{
	const uint64_t prime = 0x100000001b3;
	uint64_t digest = record->boot_id * prime + record->timescale_id;

	for (const char *letter = record->reference; *letter != '\0'; letter++)
		digest = digest * prime + (unsigned char)*letter;
	return (struct offset_sample){
		record->offset.t_ns, record->offset.ns, digest,
		(float)((double)record->offset.hi_ns - (double)record->offset.lo_ns)};
}

bool
clock_record_is_measured(const struct clock_record *record)
{
	return record->has_offset && strcmp(record->node, record->reference) != 0 &&
	       strcmp(record->status, "holdover") != 0;
}

int
offset_sample_compare(const void *a, const void *b)
{
	const struct offset_sample *left = a, *right = b;

	if (left->stretch != right->stretch)
		return left->stretch < right->stretch ? -1 : 1;
	return COMPARE(left->t_ns, right->t_ns);
}

/* The mean of the spacings that are near the median, to four digits; 0 if there are none. */
static int64_t
usual_spacing_ns(const struct offset_sample *samples, size_t count)
{
	g_autofree int64_t *spacings_ns = g_new(int64_t, count);
	double median_ns, sum_ns = 0, usual = 0, unit_ns;
	size_t known = 0, middle;

	for (size_t i = 1; i < count; i++)
		if (samples[i].stretch == samples[i - 1].stretch &&
		    samples[i].t_ns > samples[i - 1].t_ns)
			spacings_ns[known++] = samples[i].t_ns - samples[i - 1].t_ns;
	if (known == 0)
		return 0;
	qsort(spacings_ns, known, sizeof(*spacings_ns), compare_int64s);
	middle = (known - 1) / 2;
	median_ns = (double)spacings_ns[middle];
	for (size_t i = 0; i < known; i++) {
		if (round((double)spacings_ns[i] / median_ns) == 1) {
			sum_ns += (double)spacings_ns[i];
			usual++;
		}
	}
	unit_ns = pow(10, MAX(floor(log10(median_ns)) - 3, 0));
	return llround(MIN(round(sum_ns / usual / unit_ns) * unit_ns, 0x1p62));
}

static double
steps_between(const struct offset_sample *from, const struct offset_sample *to, int64_t tau0_ns)
{
	return from->stretch != to->stretch
		       ? INFINITY
		       : round((double)(to->t_ns - from->t_ns) / (double)tau0_ns);
}

/*
 * A record comes a little early or late, and at 20 ppm each millisecond of that is 20 ns. So each
 * reading is moved to its step along the run's mean frequency.
 */
static void
add_run(struct phase *phase, const struct offset_sample *first, const struct offset_sample *last)
{
	struct phase_run *run = APPEND(phase->runs, phase->run_count);
	double frequency = (double)(last->offset_ns - first->offset_ns) /
			   (double)MAX(last->t_ns - first->t_ns, 1);
	const struct offset_sample *taken = first;

	APPEND(run->ns, run->count);
	for (const struct offset_sample *sample = first + 1; sample <= last; sample++) {
		int steps = (int)steps_between(taken, sample, phase->tau0_ns);
		double late_ns;

		if (steps == 0)
			continue;
		while (steps-- > 0)
			*APPEND(run->ns, run->count) = NAN;
		late_ns = (double)(sample->t_ns - first->t_ns) -
			  (double)(run->count - 1) * (double)phase->tau0_ns;
		run->ns[run->count - 1] =
			(double)(sample->offset_ns - first->offset_ns) - frequency * late_ns;
		taken = sample;
	}
}

/* A daemon writes its first record as soon as it has any estimate, and so from a few probes. */
static const struct offset_sample *
first_settled(const struct offset_sample *first, const struct offset_sample *last)
{
	const struct offset_sample *second = first;

	while (second < last && second->t_ns == first->t_ns)
		second++;
	return first->width_ns > ROUGH_FACTOR * second->width_ns ? second : first;
}

struct phase
phase_of_offsets(const struct offset_sample *samples, size_t count)
{
	struct phase phase = {usual_spacing_ns(samples, count)};
	size_t begin = 0;

	for (size_t end = 1; end <= count && phase.tau0_ns > 0; end++) {
		if (end < count &&
		    steps_between(&samples[end - 1], &samples[end], phase.tau0_ns) <= GAP_STEPS_MAX)
			continue;
		add_run(&phase, first_settled(&samples[begin], &samples[end - 1]),
			&samples[end - 1]);
		begin = end;
	}
	return phase;
}
