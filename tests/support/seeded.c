/* SPDX-License-Identifier: BSD-3-Clause */
#include "seeded.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct seeded
seeded_start(const char *name, uint64_t preset)
{
	const char *chosen = getenv("SONDE_SEED");
	struct seeded random = {chosen != NULL ? strtoull(chosen, NULL, 0) : preset};

	fprintf(stderr, "%s: SONDE_SEED=%" PRIu64 "\n", name, random.state);
	return random;
}

/* SplitMix64 (Steele, Lea and Flood, 2014). */
uint64_t
seeded_next(struct seeded *random)
{
	uint64_t bits = random->state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

uint64_t
seeded_below(struct seeded *random, uint64_t limit)
{
	return seeded_next(random) % limit;
}

double
seeded_uniform(struct seeded *random, double least, double most)
{
	return least + (most - least) * (double)(seeded_next(random) >> 11) * 0x1p-53;
}

double
seeded_exponential(struct seeded *random, double mean)
{
	return -mean * log1p(-seeded_uniform(random, 0, 1));
}

double
seeded_normal(struct seeded *random, double deviation)
{
	double radius = sqrt(seeded_exponential(random, 2));

	return deviation * radius * cos(seeded_uniform(random, 0, 2 * M_PI));
}

bool
seeded_chance(struct seeded *random, double probability)
{
	return seeded_uniform(random, 0, 1) < probability;
}
