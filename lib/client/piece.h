/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "segment.h"

/*
 * A short range of stamps over which cluster time and both its bounds are straight lines. Finding
 * one searches the history; using it takes three multiplications.
 */

#define PIECE_SLOPE_BITS 32

struct piece {
	uint64_t generation;    /* of the segment that it was made from */
	uint64_t first, length; /* of its stamps */
	struct sonde_time at_first;
	int64_t cluster_slope, earliest_slope, latest_slope;
};

/* Returns the state at the stamp, and fills the piece only if that state has a time. */
enum sonde_state piece_find(const struct segment *segment, enum sonde_clock clock,
			    int64_t namespace_offset_ns, int64_t stamp, struct piece *piece);

/* The same for the model in force at a raw time of the initial namespace. */
enum sonde_state model_find(const struct segment *segment, int64_t raw_ns, struct model *model);

static inline bool
state_has_time(enum sonde_state state)
{
	return state == SONDE_IN_SYNC || state == SONDE_HOLDOVER;
}

static inline bool
piece_holds(const struct piece *piece, int64_t stamp)
{
	return stamp - piece->first < piece->length;
}

static inline void
piece_convert(const struct piece *piece, int64_t stamp, struct sonde_time *restrict time)
{
	int64_t ticks = stamp - piece->first;
	const struct sonde_time *first = &piece->at_first;

	time->cluster_ns = first->cluster_ns + (ticks * piece->cluster_slope >> PIECE_SLOPE_BITS);
	time->earliest_ns =
		first->earliest_ns + (ticks * piece->earliest_slope >> PIECE_SLOPE_BITS);
	time->latest_ns = first->latest_ns + (ticks * piece->latest_slope >> PIECE_SLOPE_BITS);
	time->timescale_id = first->timescale_id;
	time->state = first->state;
}
