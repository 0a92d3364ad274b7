/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The sums of the Internet checksum, taken a vector at a time. */

#define FRAME_VECTOR_BYTES 32
#define FRAME_INLINE static inline __attribute__((always_inline))

typedef uint64_t frame_vector
	__attribute__((vector_size(FRAME_VECTOR_BYTES), aligned(1), may_alias));
typedef uint64_t frame_half
	__attribute__((vector_size(FRAME_VECTOR_BYTES / 2), aligned(1), may_alias));
typedef uint32_t frame_word __attribute__((aligned(1), may_alias));

/*
 * A one's complement sum comes out the same in any word size and byte order (RFC 1071, 2). This
 * adds up 32-bit words, and `bytes` is a multiple of 16.
 */
FRAME_INLINE uint64_t
frame_sum_vectors(const uint8_t *at, size_t bytes)
{
	frame_vector wholes = {0}, highs = {0}, halves;
	frame_half pair;
	size_t done = 0;

#pragma GCC unroll 5
	for (; done + sizeof(frame_vector) <= bytes; done += sizeof(frame_vector)) {
		wholes += *(const frame_vector *)(at + done);
		highs += *(const frame_vector *)(at + done) >> 32;
	}
	/* The whole words' sum wraps, but that of their low halves can be had from it. */
	halves = wholes - (highs << 32) + highs;
	pair = (frame_half){halves[0], halves[1]} + (frame_half){halves[2], halves[3]};
	if (done < bytes)
		pair += (*(const frame_half *)(at + done) >> 32) +
			(*(const frame_half *)(at + done) & UINT32_MAX);
	return pair[0] + pair[1];
}

/* Adding a word to its own rotation leaves the end-around sum of its halves in the upper one. */
FRAME_INLINE uint16_t
frame_fold(uint64_t sum)
{
	uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (half + (half << 16 | half >> 16)) >> 16;
}

/*
 * Whether a sum other than 0 folds to all ones, and so is a multiple of 0xffff. Multiplying by that
 * number's inverse modulo 2^64 maps its multiples, and nothing else, to their quotients.
 */
FRAME_INLINE bool
frame_sum_holds(uint64_t sum)
{
	return sum * UINT64_C(0xfffefffefffeffff) <= UINT64_MAX / UINT16_MAX;
}
