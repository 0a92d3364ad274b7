/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/min_filter.h"

#include <string.h>

#include "base/util.h"
#include "estimate/select_rank.h"

#define MAX_SLOPE 0.01

/* How fast trust in the guide fades while queues hide the floors. */
#define HOLDOVER_UNCERTAINTY 4e-6

void
min_filter_insert(struct min_filter *filter, enum direction direction, const struct sample *sample,
		  int64_t delay_ns)
{
	struct sample *samples = filter->floors.samples[direction];
	int64_t *delays_ns = filter->delays_ns[direction];
	uint8_t *count = &filter->floors.count[direction];
	unsigned at;

	*count += *count < FLOOR_SAMPLES;
	for (at = *count - 1; at > 0 && delays_ns[at - 1] > delay_ns; at--) {
		samples[at] = samples[at - 1];
		delays_ns[at] = delays_ns[at - 1];
	}
	samples[at] = *sample;
	delays_ns[at] = delay_ns;
}

static void
learn_slope(struct min_filter *filter)
{
	unsigned apart = (filter->midpoint_count + 1) / 3, count = 0;
	double slopes[MIN_FILTER_MIDPOINTS], slope;

	for (unsigned i = apart; i < filter->midpoint_count; i++) {
		const struct sample *a = &filter->midpoints[i - apart], *b = &filter->midpoints[i];

		if (a->t_ns != b->t_ns)
			slopes[count++] = (double)ns_minus(b->offset_ns, a->offset_ns) /
					  (double)ns_minus(b->t_ns, a->t_ns);
	}
	if (count == 0)
		return;
	slope = select_rank(slopes, count, count / 2);
	filter->guide_slope = CLAMPED(slope, -MAX_SLOPE, MAX_SLOPE);
	filter->has_slope = true;
}

static void
learn_from_floors(struct min_filter *filter)
{
	const struct sample *up = filter->floors.samples[FORWARD];
	const struct sample *down = filter->floors.samples[BACKWARD];
	int64_t rtt_ns = ns_plus(filter->delays_ns[FORWARD][0], filter->delays_ns[BACKWARD][0]);
	struct sample midpoint = {
		.t_ns = ns_plus(up->t_ns, ns_minus(down->t_ns, up->t_ns) / 2),
		.offset_ns = ns_plus(up->offset_ns, ns_minus(down->offset_ns, up->offset_ns) / 2),
	};
	double age_ns = (double)ns_minus(midpoint.t_ns, filter->guide.t_ns);
	double misses_ns[MIN_FILTER_MIDPOINTS];
	unsigned count;

	filter->floors.rtt_ns = rtt_ns;
	/*
	 * A standing queue moves the midpoint by half its length. Following it would share its
	 * delay out between the directions, and hide which one is slow.
	 */
	if (filter->midpoint_count >= MIN_FILTER_MIDPOINTS / 3 &&
	    (double)rtt_ns >
		    1.5 * (double)MAX(filter->floor_rtt_ns, 0) + age_ns * HOLDOVER_UNCERTAINTY)
		return;
	filter->floor_rtt_ns = rtt_ns;

	if (filter->midpoint_count == MIN_FILTER_MIDPOINTS)
		memmove(filter->midpoints, filter->midpoints + 1,
			--filter->midpoint_count * sizeof(midpoint));
	filter->midpoints[filter->midpoint_count++] = midpoint;
	learn_slope(filter);

	/* The guide runs through the new midpoint, moved by the median miss of them all. */
	filter->guide = midpoint;
	for (count = 0; count < filter->midpoint_count; count++)
		misses_ns[count] =
			(double)min_filter_delay(filter, FORWARD, &filter->midpoints[count]);
	filter->guide.offset_ns =
		ns_plus(midpoint.offset_ns, ns_whole(select_rank(misses_ns, count, count / 2)));
}

static bool
below_guide(const struct min_filter *filter, enum direction direction)
{
	unsigned count = filter->floors.count[direction];

	return count > 0 && filter->delays_ns[direction][MIN(count - 1, BAD_STAMPS_ALLOWED)] < 0;
}

bool
min_filter_take(struct min_filter *filter, struct floors *floors)
{
	bool lost = filter->midpoint_count > 1 &&
		    (below_guide(filter, FORWARD) || below_guide(filter, BACKWARD));

	filter->floors.rtt_ns = INT64_MAX;
	if (lost)
		filter->midpoint_count = 0;
	else if (filter->floors.count[FORWARD] > 0 && filter->floors.count[BACKWARD] > 0)
		learn_from_floors(filter);
	*floors = filter->floors;
	floors->drift_ppb = filter->guide_slope * 1e9;
	memset(filter->floors.count, 0, sizeof(filter->floors.count));
	return !lost;
}

void
min_filter_restart(struct min_filter *filter)
{
	filter->midpoint_count = 0;
	memset(filter->floors.count, 0, sizeof(filter->floors.count));
}
