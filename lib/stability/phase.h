/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record_types.h"

/* A journal's records are only about evenly spaced. */
#define PHASE_SPACING_TOLERANCE 0.05

/* Readings that can be compared with each other. The first and last are known; NAN is a gap. */
struct phase_run {
	double *ns;
	size_t count;
};

/* The time error of one clock, read at even steps. All zeroes is empty. */
struct phase {
	int64_t tau0_ns;
	struct phase_run *runs;
	size_t run_count;
};

void phase_clear(struct phase *phase);

/* Takes each run's mean frequency out of it. Of the statistics, only MTIE changes. */
void phase_detrend(struct phase *phase);

/* A `clock` record's offset. */
struct offset_sample {
	int64_t t_ns, offset_ns;
	uint64_t stretch; /* offsets are comparable only within one: same clock, same reference */
	float width_ns;   /* of its interval */
};

struct offset_sample offset_sample_of(const struct clock_record *record);

/* False for the reference itself, and for a holdover, which only extends an earlier line. */
bool clock_record_is_measured(const struct clock_record *record);

/* Orders samples, or structs that start with one, by stretch and then by time. */
int offset_sample_compare(const void *a, const void *b);

/* From samples in that order, which are about evenly spaced but for their gaps. */
struct phase phase_of_offsets(const struct offset_sample *samples, size_t count);
