/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/sieve.h"

#include <string.h>

#include "base/util.h"
#include "estimate/select_rank.h"

#define MAX_SLOPE 0.01

/* How fast trust in the guide fades while queues hide the floors. */
#define HOLDOVER_DOUBT 4e-6

void
sieve_insert(struct sieve *sieve, enum direction direction, const struct sample *sample,
	     int64_t delay_ns)
{
	struct sample *samples = sieve->floors.samples[direction];
	int64_t *delays_ns = sieve->delays_ns[direction];
	uint8_t *count = &sieve->floors.count[direction];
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
learn_slope(struct sieve *sieve)
{
	unsigned apart = (sieve->midpoint_count + 1) / 3, count = 0;
	double slopes[SIEVE_MIDPOINTS], slope;

	for (unsigned i = apart; i < sieve->midpoint_count; i++) {
		const struct sample *a = &sieve->midpoints[i - apart], *b = &sieve->midpoints[i];

		if (a->t_ns != b->t_ns)
			slopes[count++] = (double)ns_minus(b->offset_ns, a->offset_ns) /
					  (double)ns_minus(b->t_ns, a->t_ns);
	}
	if (count == 0)
		return;
	slope = select_rank(slopes, count, count / 2);
	sieve->guide_slope = CLAMP(slope, -MAX_SLOPE, MAX_SLOPE);
	sieve->has_slope = true;
}

static void
learn_midpoint(struct sieve *sieve, const struct sample *midpoint)
{
	double misses_ns[SIEVE_MIDPOINTS];
	unsigned count;

	if (sieve->midpoint_count == SIEVE_MIDPOINTS)
		memmove(sieve->midpoints, sieve->midpoints + 1,
			--sieve->midpoint_count * sizeof(*midpoint));
	sieve->midpoints[sieve->midpoint_count++] = *midpoint;
	learn_slope(sieve);

	sieve->guide = *midpoint;
	for (count = 0; count < sieve->midpoint_count; count++)
		misses_ns[count] = (double)sieve_delay(sieve, FORWARD, &sieve->midpoints[count]);
	sieve->guide.offset_ns =
		ns_plus(midpoint->offset_ns, ns_whole(select_rank(misses_ns, count, count / 2)));
}

/*
 * A standing queue moves the midpoint by half its length. Following it would share its delay out
 * between the directions, and hide which one is slow.
 */
static bool
queue_stands(const struct sieve *sieve, int64_t t_ns, int64_t rtt_ns)
{
	double age_ns = (double)ns_minus(t_ns, sieve->guide.t_ns);

	return sieve->midpoint_count >= SIEVE_MIDPOINTS / 3 &&
	       (double)rtt_ns > 1.5 * (double)MAX(sieve->floor_rtt_ns, 0) + age_ns * HOLDOVER_DOUBT;
}

static void
learn_from_floors(struct sieve *sieve)
{
	const struct sample *up = sieve->floors.samples[FORWARD];
	const struct sample *down = sieve->floors.samples[BACKWARD];
	int64_t rtt_ns = ns_plus(sieve->delays_ns[FORWARD][0], sieve->delays_ns[BACKWARD][0]);
	struct sample midpoint = {
		.t_ns = ns_plus(up->t_ns, ns_minus(down->t_ns, up->t_ns) / 2),
		.offset_ns = ns_plus(up->offset_ns, ns_minus(down->offset_ns, up->offset_ns) / 2),
	};

	sieve->floors.rtt_ns = rtt_ns;
	if (queue_stands(sieve, midpoint.t_ns, rtt_ns))
		return;
	sieve->floor_rtt_ns = rtt_ns;
	learn_midpoint(sieve, &midpoint);
}

static bool
below_guide(const struct sieve *sieve, enum direction direction)
{
	unsigned count = sieve->floors.count[direction];

	return count > 0 && sieve->delays_ns[direction][MIN(count - 1, BAD_STAMPS_ALLOWED)] < 0;
}

bool
sieve_take(struct sieve *sieve, struct floors *floors)
{
	bool lost = sieve->midpoint_count > 1 &&
		    (below_guide(sieve, FORWARD) || below_guide(sieve, BACKWARD));

	sieve->floors.rtt_ns = INT64_MAX;
	if (lost)
		sieve->midpoint_count = 0;
	else if (sieve->floors.count[FORWARD] > 0 && sieve->floors.count[BACKWARD] > 0)
		learn_from_floors(sieve);
	*floors = sieve->floors;
	floors->drift_ppb = sieve->guide_slope * 1e9;
	memset(sieve->floors.count, 0, sizeof(sieve->floors.count));
	return !lost;
}

void
sieve_restart(struct sieve *sieve)
{
	sieve->midpoint_count = 0;
	memset(sieve->floors.count, 0, sizeof(sieve->floors.count));
}
