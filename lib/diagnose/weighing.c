/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/weighing.h"

#include <math.h>

#define FIT_STEPS 3
#define LEAST_EXCESS 1e-7
/* Of the causes that a flow only may cross, so many are weighed. */
#define UNSURE_CAUSES_MAX 4

/* What the causes do to one flow. */
struct exposure {
	double passing; /* the share of packets that the causes which it surely crosses let pass */
	unsigned int unsure_count;
	struct {
		double chance, rate;
	} unsure[UNSURE_CAUSES_MAX + 1];
};

static void
expose(struct exposure *exposure, double chance, double rate)
{
	if (chance >= 1) {
		exposure->passing *= 1 - rate;
	} else {
		exposure->unsure[exposure->unsure_count].chance = chance;
		exposure->unsure[exposure->unsure_count++].rate = rate;
	}
}

static void
find_exposure(const struct search *search, uint32_t flow, struct exposure *exposure)
{
	exposure->passing = 1 - search->background_rate;
	exposure->unsure_count = 0;
	FOR_EACH_ENTRY(entry, &search->causes, flow) {
		const struct suspect *suspect = &search->suspects[entry->suspect];

		if (suspect->is_cause &&
		    (entry->chance >= 1 || exposure->unsure_count < UNSURE_CAUSES_MAX))
			expose(exposure, entry->chance, suspect->rate);
	}
}

/*
 * A negative binomial, without the terms that the rate does not change. With few losses it is
 * Poisson's. With many, it keeps flows that differ a little from counting as several causes.
 */
static double
log_chance_of(struct sample sample, double rate)
{
	double mean = sample.sent * rate / RATE_SHAPE;

	return (sample.lost > 0 ? sample.lost * log(mean) : 0) -
	       (sample.lost + RATE_SHAPE) * log1p(mean);
}

/* The same at one rate, less that at another, for half the logs. */
static double
log_chance_ratio(struct sample sample, double rate, double other_rate)
{
	double scale = sample.sent / RATE_SHAPE;

	return (sample.lost > 0 ? sample.lost * log(rate / other_rate) : 0) -
	       (sample.lost + RATE_SHAPE) * log((1 + scale * rate) / (1 + scale * other_rate));
}

static double
log_sum(double a, double b)
{
	return MAX(a, b) + log1p(exp(-fabs(a - b)));
}

static double
log_likelihood_of(struct sample sample, const struct exposure *exposure)
{
	double sum = log_chance_of(sample, 1 - exposure->passing);

	for (unsigned int i = 0; i < exposure->unsure_count; i++) {
		double chance = exposure->unsure[i].chance;
		double rate = 1 - exposure->passing * (1 - exposure->unsure[i].rate);

		sum = log_sum(log1p(-chance) + sum, log(chance) + log_chance_of(sample, rate));
	}
	return sum;
}

/* Weighted least squares on the loss that the causes leave, each flow weighted by its variance. */
static double
fit_rate(const struct search *search, const struct suspect *suspect)
{
	double rate = 0, *passings = search->passings;

	for (size_t i = 0; i < suspect->sure_count; i++) {
		struct exposure exposure;

		find_exposure(search, suspect->crossings[i].flow, &exposure);
		passings[i] = exposure.passing;
	}
	for (int step = 0; step < FIT_STEPS; step++) {
		double excess = 0, packets = 0;

		for (size_t i = 0; i < suspect->sure_count; i++) {
			struct sample sample = search->samples[suspect->crossings[i].flow];
			double total_rate = 1 - passings[i] * (1 - rate);
			double weight = passings[i] /
					(total_rate * (1 + sample.sent * total_rate / RATE_SHAPE));

			excess += weight * (sample.lost - sample.sent * (1 - passings[i]));
			packets += weight * sample.sent * passings[i];
		}
		if (excess <= LEAST_EXCESS * packets)
			return 0;
		rate = MIN(excess / packets, 1);
	}
	return rate;
}

double
suspect_gain(const struct search *search, const struct suspect *suspect, size_t first, size_t end)
{
	double gain = 0;

	for (size_t i = first; suspect->rate > 0 && i < end; i++) {
		const struct crossing *crossing = &suspect->crossings[i];
		struct sample sample = search->samples[crossing->flow];
		struct exposure exposure;

		find_exposure(search, crossing->flow, &exposure);
		if (exposure.unsure_count == 0 && crossing->chance >= 1) {
			gain += log_chance_ratio(sample, 1 - exposure.passing * (1 - suspect->rate),
						 1 - exposure.passing);
			continue;
		}
		gain -= log_likelihood_of(sample, &exposure);
		expose(&exposure, crossing->chance, suspect->rate);
		gain += log_likelihood_of(sample, &exposure);
	}
	return gain;
}

double
suspect_weigh(const struct search *search, struct suspect *suspect)
{
	suspect->rate = fit_rate(search, suspect);
	if (suspect->rate < suspect->least_rate)
		suspect->rate = 0;
	suspect->gain = suspect_gain(search, suspect, 0, suspect->sure_count);
	if (suspect->barred && !has_twin(search, suspect))
		return 0;
	return suspect->gain - cost_of(search, suspect);
}

double
suspect_misfit(const struct search *search, const struct suspect *suspect)
{
	double misfit = 0;

	for (size_t i = 0; i < suspect->sure_count; i++) {
		struct sample sample = search->samples[suspect->crossings[i].flow];
		struct exposure exposure;

		find_exposure(search, suspect->crossings[i].flow, &exposure);
		misfit += log_chance_of(sample, sample.lost / sample.sent) -
			  log_likelihood_of(sample, &exposure);
	}
	return misfit;
}

double
gain_over_background(double sent, double lost, double background_rate)
{
	double expected = MAX(sent, lost) * background_rate;

	return lost > expected ? lost * log(lost / expected) - (lost - expected) : 0;
}
