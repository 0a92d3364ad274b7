/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/floors.h"

#define MIN_FILTER_MIDPOINTS 12

/*
 * Keeps the quickest samples of a slice. Two clocks drift microseconds apart within one, so
 * "quickest" is judged against a guide: a line through the midpoints of the last few slices. A
 * wrong guide costs only accuracy, since every sample is kept as it was measured.
 */
struct min_filter {
	struct sample guide; /* a point of the line */
	double guide_slope;
	bool has_slope;
	int64_t delays_ns[DIRECTIONS][FLOOR_SAMPLES]; /* of the kept samples, by the guide */
	struct floors floors;

	struct sample midpoints[MIN_FILTER_MIDPOINTS]; /* oldest first */
	unsigned midpoint_count;
	int64_t floor_rtt_ns; /* at the newest midpoint */
};

/* Whether min_filter_delay() can be taken for a one-way delay. */
static inline bool
min_filter_settled(const struct min_filter *filter)
{
	return filter->has_slope && filter->midpoint_count > 0;
}

static inline int64_t
min_filter_delay(const struct min_filter *filter, enum direction direction,
		 const struct sample *sample)
{
	double drifted_ns =
		(double)ns_minus(sample->t_ns, filter->guide.t_ns) * filter->guide_slope;
	int64_t guide_ns = ns_plus(filter->guide.offset_ns, (int64_t)drifted_ns);

	return direction == FORWARD ? ns_minus(sample->offset_ns, guide_ns)
				    : ns_minus(guide_ns, sample->offset_ns);
}

void min_filter_insert(struct min_filter *filter, enum direction direction,
		       const struct sample *sample, int64_t delay_ns);

static inline void
min_filter_offer(struct min_filter *filter, enum direction direction, const struct sample *sample,
		 int64_t delay_ns)
{
	if (filter->floors.count[direction] < FLOOR_SAMPLES ||
	    delay_ns < filter->delays_ns[direction][FLOOR_SAMPLES - 1])
		min_filter_insert(filter, direction, sample, delay_ns);
}

/* Ends a slice. Returns false if the guide had lost the offset, as it does when a clock steps. */
bool min_filter_take(struct min_filter *filter, struct floors *floors);

/* Forgets all but the slope. */
void min_filter_restart(struct min_filter *filter);
