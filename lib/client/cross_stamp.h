/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/segment.h"

/* How the wall clock and the TSC relate to the raw clock. `ring` is RING_WALL or RING_TSC. */

/* Stamps from `first` to `last` were taken at raw_ns + (stamp - ticks) * ns_per_tick. */
struct stretch {
	int64_t first, last;
	int64_t ticks, raw_ns, uncertainty_ns;
	double ns_per_tick;
};

static inline int64_t
ticks_at(const struct stretch *stretch, int64_t raw_ns)
{
	return stretch->ticks +
	       (int64_t)((double)(raw_ns - stretch->raw_ns) / stretch->ns_per_tick);
}

/* Reads the clock now. Fails if this processor has no such clock. */
bool cross_stamp_take(enum ring_name ring, int64_t namespace_offset_ns,
		      struct cross_stamp *reading);

/* Completes a reading as entry `number`. `before` is the last one, or all zeroes for the first. */
void cross_stamp_follow(struct cross_stamp *reading, uint64_t number,
			const struct cross_stamp *before);

/* Fails for a stamp that the history does not hold exactly once. */
bool cross_stamp_find(const struct segment *segment, enum ring_name ring,
		      int64_t namespace_offset_ns, int64_t stamp, struct stretch *stretch);

/*
 * Turns a raw time and its interval into the clock's reading then, which may be in the future.
 * Fails if the clock was not followed then, or stepped.
 */
bool cross_stamp_reading_at(const struct segment *segment, enum ring_name ring,
			    int64_t namespace_offset_ns, struct sonde_stamp *stamp);
