/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef SONDE_INLINE_H
#define SONDE_INLINE_H

/*
 * The common case of sonde_convert(), inline because the call costs more than the conversion.
 * Programs include sonde.h and use no name from here. All of it is part of the ABI; a later library
 * that outgrows it can leave every length at 0, and is then called each time.
 */

/* Slopes are below 2, so that they fit the 32 bits that vector units multiply. */
#define SONDE_SLOPE_BITS 31

/* A short range of stamps over which cluster time and both its bounds are straight lines. */
struct __attribute__((aligned(16))) sonde_piece {
	uint64_t cluster_slope, earliest_slope, latest_slope;
	uint64_t no_slope; /* for the timescale's id, in the fourth lane of a vector */
	struct sonde_time at_first;
	uint64_t generation;    /* of the segment that it was made from */
	uint64_t first, length; /* of its stamps */
};

/* What a handle begins with. */
struct sonde_head {
	const uint64_t *generation;
};

/* No two segments share a generation, so these serve all of a thread's handles. */
extern __thread struct sonde_piece sonde_pieces[SONDE_CLOCK_TSC + 1]
	__attribute__((tls_model("initial-exec")));

static __inline__ int
sonde_piece_fits(const struct sonde_piece *piece, const struct sonde *sonde, int64_t stamp)
{
	const uint64_t *generation = ((const struct sonde_head *)sonde)->generation;

	return piece->generation == __atomic_load_n(generation, __ATOMIC_RELAXED) &&
	       (uint64_t)stamp - piece->first < piece->length;
}

static __inline__ struct sonde_time
sonde_piece_time(const struct sonde_piece *piece, int64_t stamp)
{
	uint64_t ticks = (uint64_t)stamp - piece->first;
	struct sonde_time time = piece->at_first;

	time.cluster_ns += (int64_t)(ticks * piece->cluster_slope >> SONDE_SLOPE_BITS);
	time.earliest_ns += (int64_t)(ticks * piece->earliest_slope >> SONDE_SLOPE_BITS);
	time.latest_ns += (int64_t)(ticks * piece->latest_slope >> SONDE_SLOPE_BITS);
	return time;
}

/* The same result in fewer instructions, but later: for callers that do not wait for it. */
static __inline__ void
sonde_piece_store(const struct sonde_piece *piece, int64_t stamp, struct sonde_time *time)
{
#ifdef __SSE2__
	typedef int32_t halves __attribute__((vector_size(16)));
	typedef uint64_t pair __attribute__((vector_size(16), may_alias));
	const pair *lines = (const pair *)piece;
	uint64_t ticks = (uint64_t)stamp - piece->first;
	pair twice = {ticks, ticks};
	pair low = (pair)__builtin_ia32_pmuludq128((halves)twice, (halves)lines[0]);
	pair high = (pair)__builtin_ia32_pmuludq128((halves)twice, (halves)lines[1]);

	low = (low >> SONDE_SLOPE_BITS) + lines[2];
	high = (high >> SONDE_SLOPE_BITS) + lines[3];
	__builtin_memcpy(time, &low, sizeof(low));
	__builtin_memcpy((char *)time + sizeof(low), &high, sizeof(high));
	time->state = piece->at_first.state;
#else
	*time = sonde_piece_time(piece, stamp);
#endif
}

static __inline__ int
sonde_convert_inline(struct sonde *sonde, enum sonde_clock clock, int64_t stamp,
		     struct sonde_time *time)
{
	const struct sonde_piece *piece;

	if ((unsigned)clock > SONDE_CLOCK_TSC)
		return sonde_convert(sonde, clock, stamp, time);
	piece = &sonde_pieces[clock];
	__asm__("" : "+r"(piece)); /* or GCC works the thread's address out several times */
	if (__builtin_expect(!sonde_piece_fits(piece, sonde, stamp), 0))
		return sonde_convert(sonde, clock, stamp, time);
	sonde_piece_store(piece, stamp, time);
	return 0;
}

#define sonde_convert(sonde, clock, stamp, time) sonde_convert_inline(sonde, clock, stamp, time)

#endif
