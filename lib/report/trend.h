/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>

/*
 * Figures against time in a fixed amount of memory. Points come in any order and fall into bins,
 * which double in width whenever the span outgrows them.
 */
struct trend;

#define TREND_BINS 256

enum trend_rule {
	TREND_MEAN,
	TREND_LEAST,
	TREND_MOST,
};

/* A list of columns ends with one that has no name. */
struct trend_column {
	const char *name;
	enum trend_rule rule;
	int decimals;
};

/* NULL if memory is short. Release it with free(). */
struct trend *trend_create(const struct trend_column *columns);

/* One value for each column, or NAN. */
void trend_add(struct trend *trend, int64_t t_ns, const double *values);

/*
 * Coarsens it to at most `points` bins, from 2. Gives an array for each column, and `t`: each bin's
 * mean time in milliseconds from `t0`, which is moved by shift_ns.
 */
json_t *trend_to_json(struct trend *trend, unsigned int points, int64_t shift_ns);

/* As few digits as that takes; null if it is not finite. */
json_t *rounded_number(double value, int decimals);
