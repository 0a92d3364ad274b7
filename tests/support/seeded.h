/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Random numbers that a test can repeat. */
struct seeded {
	uint64_t state;
};

/* Seeded by $SONDE_SEED, or else by `preset`. Prints the seed under the given name. */
struct seeded seeded_start(const char *name, uint64_t preset);

uint64_t seeded_next(struct seeded *random);
uint64_t seeded_below(struct seeded *random, uint64_t limit);
double seeded_uniform(struct seeded *random, double least, double most);
double seeded_normal(struct seeded *random, double deviation);
double seeded_exponential(struct seeded *random, double mean);
bool seeded_chance(struct seeded *random, double probability);
