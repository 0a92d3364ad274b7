/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/floors.h"

#define SIEVE_MIDPOINTS 12

/*
 * Keeps the quickest samples of a slice. Two clocks drift microseconds apart within one, so
 * "quickest" is judged against a guide: a line through the midpoints of the last few slices. A
 * wrong guide costs only accuracy, since every sample is kept as it was measured.
 */
struct sieve {
	struct sample guide; /* a point of the line */
	double guide_slope;
	bool has_slope;
	int64_t delays_ns[DIRECTIONS][FLOOR_SAMPLES]; /* of the kept samples, by the guide */
	struct floors floors;

	struct sample midpoints[SIEVE_MIDPOINTS]; /* oldest first */
	unsigned midpoint_count;
	int64_t floor_rtt_ns; /* at the newest midpoint */
};

/* Whether sieve_delay() can be taken for a one-way delay. */
static inline bool
sieve_settled(const struct sieve *sieve)
{
	return sieve->has_slope && sieve->midpoint_count > 0;
}

static inline int64_t
sieve_delay(const struct sieve *sieve, enum direction direction, const struct sample *sample)
{
	double drifted_ns = (double)ns_minus(sample->t_ns, sieve->guide.t_ns) * sieve->guide_slope;
	int64_t guide_ns = ns_plus(sieve->guide.offset_ns, (int64_t)drifted_ns);

	return direction == FORWARD ? ns_minus(sample->offset_ns, guide_ns)
				    : ns_minus(guide_ns, sample->offset_ns);
}

void sieve_insert(struct sieve *sieve, enum direction direction, const struct sample *sample,
		  int64_t delay_ns);

static inline void
sieve_offer(struct sieve *sieve, enum direction direction, const struct sample *sample,
	    int64_t delay_ns)
{
	if (sieve->floors.count[direction] < FLOOR_SAMPLES ||
	    delay_ns < sieve->delays_ns[direction][FLOOR_SAMPLES - 1])
		sieve_insert(sieve, direction, sample, delay_ns);
}

/* Ends a slice. Returns false if the guide had lost the offset, as it does when a clock steps. */
bool sieve_take(struct sieve *sieve, struct floors *floors);

/* Forgets all but the slope. */
void sieve_restart(struct sieve *sieve);
