/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "segment.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/*
 * A short range of stamps over which cluster time and both its bounds are straight lines. Finding
 * one searches the history; using it takes three multiplications.
 */

/* Slopes are below 2, so that they fit the 32 bits that SSE2 multiplies. */
#define PIECE_SLOPE_BITS 31

struct piece {
	_Alignas(16) uint64_t cluster_slope;
	uint64_t earliest_slope, latest_slope, no_slope; /* the last is for the timescale's id */
	struct sonde_time at_first;
	uint64_t generation;    /* of the segment that it was made from */
	uint64_t first, length; /* of its stamps */
};

/* Returns the state at the stamp, and fills the piece only if that state has a time. */
enum sonde_state piece_find(const struct segment *segment, enum sonde_clock clock,
			    int64_t namespace_offset_ns, int64_t stamp, struct piece *piece);

/* The same for the model in force at a raw time of the initial namespace. */
enum sonde_state model_find(const struct segment *segment, int64_t raw_ns, struct model *model);

/* Converts stamps for as long as the piece holds them, and returns how many it did. */
size_t piece_convert_many(const struct piece *piece, const int64_t *stamps, size_t count,
			  struct sonde_time *times);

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
	uint64_t ticks = stamp - piece->first;
	const struct sonde_time *first = &piece->at_first;

	time->cluster_ns = first->cluster_ns + (ticks * piece->cluster_slope >> PIECE_SLOPE_BITS);
	time->earliest_ns =
		first->earliest_ns + (ticks * piece->earliest_slope >> PIECE_SLOPE_BITS);
	time->latest_ns = first->latest_ns + (ticks * piece->latest_slope >> PIECE_SLOPE_BITS);
	time->timescale_id = first->timescale_id;
	time->state = first->state;
}

/* The same results in fewer instructions, but later: for callers that do not wait for them. */
static inline void
piece_convert_wide(const struct piece *piece, int64_t stamp, struct sonde_time *restrict time)
{
#ifdef __SSE2__
	const __m128i *slopes = (const __m128i *)&piece->cluster_slope;
	const __m128i *first = (const __m128i *)&piece->at_first;
	__m128i ticks = _mm_set1_epi64x(stamp - piece->first);
	__m128i low = _mm_srli_epi64(_mm_mul_epu32(ticks, slopes[0]), PIECE_SLOPE_BITS);
	__m128i high = _mm_srli_epi64(_mm_mul_epu32(ticks, slopes[1]), PIECE_SLOPE_BITS);

	_mm_storeu_si128((__m128i *)time, _mm_add_epi64(low, first[0]));
	_mm_storeu_si128((__m128i *)time + 1, _mm_add_epi64(high, first[1]));
	time->state = piece->at_first.state;
#else
	piece_convert(piece, stamp, time);
#endif
}
