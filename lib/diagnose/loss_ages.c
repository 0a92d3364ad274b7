/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/loss_ages.h"

#include <glib.h>
#include <math.h>

/* A starved host counts its losses in batches, so a pause this long says nothing. */
#define PAUSE_STEPS 3
#define BURST_STEPS 5 /* by which hosts' reports differ */
#define STRAYS_MAX 8
#define CHANCE_OF_A_FALSE_END 1e-3

void
loss_ages_add(struct loss_ages *ages, unsigned int age_ds)
{
	ages->flows[MIN(age_ds / LOSS_AGE_STEP_DS, LOSS_AGE_STEPS - 1)]++;
	ages->count++;
}

/* Of the flow that so many others have lost packets after. */
static unsigned int
step_of(const struct loss_ages *ages, size_t rank)
{
	unsigned int step = 0;

	for (; step < LOSS_AGE_STEPS - 1 && ages->flows[step] <= rank; step++)
		rank -= ages->flows[step];
	return step;
}

unsigned int
loss_ages_latest_ds(const struct loss_ages *ages)
{
	return LOSS_AGE_STEP_DS * step_of(ages, ages->count / 5);
}

static double
chance_of_at_most(size_t hits, size_t tries, double chance)
{
	double term = pow(1 - chance, (double)tries), sum = term;

	for (size_t i = 0; i < hits; i++) {
		term *= (double)(tries - i) / (double)(i + 1) * chance / (1 - chance);
		sum += term;
	}
	return sum;
}

/*
 * If the loss goes on, those since any one of them fall evenly on that time, and so some in the
 * quiet at its end. Only each flow's last is known, which errs towards saying that it goes on.
 */
bool
loss_ages_show_an_end(const struct loss_ages *ages, size_t strays)
{
	for (size_t stray = 0; stray <= MIN(strays, STRAYS_MAX) && stray < ages->count; stray++) {
		unsigned int quiet = step_of(ages, stray);
		size_t since = 0;

		for (unsigned int step = 0; quiet > PAUSE_STEPS && step < LOSS_AGE_STEPS; step++) {
			since += ages->flows[step];
			if (step >= quiet && ages->flows[step] > 0 &&
			    chance_of_at_most(stray, since - 1,
					      (double)(quiet - PAUSE_STEPS) / (step + 1)) <
				    CHANCE_OF_A_FALSE_END)
				return true;
		}
	}
	return false;
}

bool
loss_ages_are_one_spell(const struct loss_ages *ages)
{
	return ages->count > 0 &&
	       step_of(ages, ages->count - 1 - ages->count / 4) < 2 * step_of(ages, 0);
}

bool
loss_ages_are_one_burst(const struct loss_ages *ages, size_t flows)
{
	size_t strays = flows / 8;
	unsigned int quiet = step_of(ages, strays);

	return flows >= 3 && quiet > PAUSE_STEPS &&
	       step_of(ages, flows - 1 - strays) - quiet <= BURST_STEPS;
}
