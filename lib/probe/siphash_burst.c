/* SPDX-License-Identifier: BSD-3-Clause */
/* After Aumasson and Bernstein, "SipHash: a fast short-input PRF", section 2. */
#include "probe/siphash_burst.h"

#include <endian.h>
#include <string.h>

#include "base/wide_vectors.h"

#define SETS_MAX 2 /* of vectors: one alone would leave the CPU waiting on each result */

#define INLINE static inline __attribute__((always_inline))
#define EACH_SET(set) _Pragma("GCC unroll 2") for (unsigned int(set) = 0; (set) < sets; (set)++)
#define ROTATE(words, bits) ((words) << (bits) | (words) >> (64 - (bits)))
#if __has_builtin(__builtin_shufflevector) /* gcc has it from 12 on */
#define SHUFFLE(type, words, ...)                                                                  \
	(vector) __builtin_shufflevector((type)(words), (type)(words), __VA_ARGS__)
#else
#define SHUFFLE(type, words, ...) (vector) __builtin_shuffle((type)(words), (type){__VA_ARGS__})
#endif
#define ROTATE_32(words) SHUFFLE(halves, words, 1, 0, 3, 2, 5, 4, 7, 6)
#if BYTE_ORDER == LITTLE_ENDIAN
#define ROTATE_16(words)                                                                           \
	SHUFFLE(quarters, words, 3, 0, 1, 2, 7, 4, 5, 6, 11, 8, 9, 10, 15, 12, 13, 14)
#else
#define ROTATE_16(words) ROTATE(words, 16)
#endif
#define GATHER(jobs, field, at)                                                                    \
	((vector){load((jobs)[0].field + (at)), load((jobs)[1].field + (at)),                      \
		  load((jobs)[2].field + (at)), load((jobs)[3].field + (at))})

typedef uint64_t vector __attribute__((vector_size(SIPHASH_WIDTH * sizeof(uint64_t))));
typedef uint32_t halves __attribute__((vector_size(sizeof(vector))));
typedef uint16_t quarters __attribute__((vector_size(sizeof(vector))));

struct state {
	vector v0, v1, v2, v3;
};

INLINE uint64_t
load(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return le64toh(word);
}

INLINE void
mix(struct state *s)
{
	s->v0 += s->v1;
	s->v2 += s->v3;
	s->v1 = ROTATE(s->v1, 13) ^ s->v0;
	s->v3 = ROTATE_16(s->v3) ^ s->v2;
	s->v0 = ROTATE_32(s->v0) + s->v3;
	s->v2 += s->v1;
	s->v1 = ROTATE(s->v1, 17) ^ s->v2;
	s->v3 = ROTATE(s->v3, 21) ^ s->v0;
	s->v2 = ROTATE_32(s->v2);
}

INLINE void
absorb(struct state *s, const vector *word)
{
	s->v3 ^= *word;
	mix(s);
	mix(s);
	s->v0 ^= *word;
}

INLINE void
hash_sets(const struct siphash_job *jobs, unsigned int sets, unsigned int length)
{
	uint64_t tail_mask = (UINT64_C(1) << length % 8 * 8) - 1;
	struct state states[SETS_MAX];
	unsigned int at = 0;

	EACH_SET(set)
	{
		vector k0 = GATHER(jobs + set * SIPHASH_WIDTH, key, 0),
		       k1 = GATHER(jobs + set * SIPHASH_WIDTH, key, 8);

		states[set] = (struct state){k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d,
					     k0 ^ 0x6c7967656e657261, k1 ^ 0x7465646279746573};
	}
	for (; at + 8 <= length; at += 8) {
		EACH_SET(set)
		{
			vector word = GATHER(jobs + set * SIPHASH_WIDTH, message, at);

			absorb(&states[set], &word);
		}
	}
	EACH_SET(set)
	{
		vector word = (GATHER(jobs + set * SIPHASH_WIDTH, message, at) & tail_mask) |
			      (uint64_t)length << 56;

		absorb(&states[set], &word);
		states[set].v2 ^= 0xff;
	}
	for (int round = 0; round < 4; round++)
		EACH_SET(set) mix(&states[set]);
	EACH_SET(set)
	{
		vector hashes = states[set].v0 ^ states[set].v1 ^ states[set].v2 ^ states[set].v3;

#pragma GCC unroll 4
		for (unsigned int lane = 0; lane < SIPHASH_WIDTH; lane++)
			memcpy(jobs[set * SIPHASH_WIDTH + lane].hash,
			       &(uint64_t){htole64(hashes[lane])}, sizeof(uint64_t));
	}
}

static FOR_WIDE_VECTORS void
hash_all(const struct siphash_job *jobs, unsigned int sets, unsigned int length)
{
	for (; sets >= SETS_MAX; sets -= SETS_MAX, jobs += SETS_MAX * SIPHASH_WIDTH)
		hash_sets(jobs, SETS_MAX, length);
	if (sets > 0)
		hash_sets(jobs, 1, length);
}

void
siphash_burst(struct siphash_job *jobs, unsigned int count, unsigned int length)
{
	for (; count % SIPHASH_WIDTH != 0; count++)
		jobs[count] = jobs[0];
	hash_all(jobs, count / SIPHASH_WIDTH, length);
}
