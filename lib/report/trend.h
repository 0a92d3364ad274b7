/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdint.h>

/*
 * Figures against time in a bounded amount of memory. Points come in any order and fall into bins,
 * which double in width whenever the span outgrows them.
 */
struct trend;

#define TREND_BINS 256
#define TREND_SAMPLES 4096

enum trend_rule {
	TREND_MEAN,
	TREND_LEAST,
	TREND_MOST,
	TREND_MEDIAN, /* of a random sample, if there are over TREND_SAMPLES points */
};

/* A list of columns ends with one that has no name. */
struct trend_column {
	const char *name;
	enum trend_rule rule;
	int decimals;
};

struct trend *trend_create(const struct trend_column *columns);
void trend_destroy(struct trend *trend);

/* One value for each column, or NAN. `weight` is the point's share in means, and above 0. */
void trend_add(struct trend *trend, int64_t t_ns, const double *values, double weight);

/* Of a TREND_MEDIAN column over all time; NAN if it has no value. */
double trend_median(const struct trend *trend, size_t column);

/* The upper middle one, or NAN if there are none. It sorts the values. */
double median_of(double *values, size_t count);

/*
 * Coarsens it to at most `points` bins, from 2. Gives an array for each column, and `t`: each bin's
 * mean time in milliseconds from `t0`, which is moved by shift_ns.
 */
json_t *trend_to_json(struct trend *trend, unsigned int points, int64_t shift_ns);

/* As few digits as that takes; null if it is not finite. */
json_t *rounded_number(double value, int decimals);
