/* SPDX-License-Identifier: BSD-3-Clause */
/* After Aumasson and Bernstein, "SipHash: a fast short-input PRF", section 2. */
#include "siphash_burst.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#define WIDTH 4
#define SETS 2 /* of vectors: one alone would leave the CPU waiting on each result */
#define LANES (WIDTH * SETS)
#define LANES_LEAST 3 /* fewer are done sooner one by one */

#define INLINE static inline __attribute__((always_inline))
#define EACH_SET(set) _Pragma("GCC unroll 2") for (int(set) = 0; (set) < SETS; (set)++)
#define ROTATE(words, bits) ((words) << (bits) | (words) >> (64 - (bits)))
#define SWAP_HALVES(words)                                                                         \
	(vector) __builtin_shufflevector((halves)(words), (halves)(words), 1, 0, 3, 2, 5, 4, 7, 6)
#define GATHER(jobs, field, at)                                                                    \
	((vector){load((jobs)[0]->field + (at)), load((jobs)[1]->field + (at)),                    \
		  load((jobs)[2]->field + (at)), load((jobs)[3]->field + (at))})

#ifdef __x86_64__
#define FOR_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define FOR_WIDE_VECTORS
#endif

typedef uint64_t vector __attribute__((vector_size(WIDTH * sizeof(uint64_t))));
typedef uint32_t halves __attribute__((vector_size(sizeof(vector))));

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
	s->v3 = ROTATE(s->v3, 16) ^ s->v2;
	s->v0 = SWAP_HALVES(s->v0) + s->v3;
	s->v2 += s->v1;
	s->v1 = ROTATE(s->v1, 17) ^ s->v2;
	s->v3 = ROTATE(s->v3, 21) ^ s->v0;
	s->v2 = SWAP_HALVES(s->v2);
}

INLINE void
absorb(struct state *s, const vector *word)
{
	s->v3 ^= *word;
	mix(s);
	mix(s);
	s->v0 ^= *word;
}

static FOR_WIDE_VECTORS void
hash_lanes(struct siphash_job *const jobs[LANES], unsigned int length)
{
	uint64_t tail_mask = (UINT64_C(1) << length % 8 * 8) - 1;
	struct state states[SETS];
	unsigned int at = 0;

	EACH_SET(set)
	{
		vector k0 = GATHER(jobs + set * WIDTH, key, 0),
		       k1 = GATHER(jobs + set * WIDTH, key, 8);

		states[set] = (struct state){k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d,
					     k0 ^ 0x6c7967656e657261, k1 ^ 0x7465646279746573};
	}
	for (; at + 8 <= length; at += 8) {
		EACH_SET(set)
		{
			vector word = GATHER(jobs + set * WIDTH, message, at);

			absorb(&states[set], &word);
		}
	}
	EACH_SET(set)
	{
		vector word = (GATHER(jobs + set * WIDTH, message, at) & tail_mask) |
			      (uint64_t)length << 56;

		absorb(&states[set], &word);
		states[set].v2 ^= 0xff;
	}
	for (int round = 0; round < 4; round++)
		EACH_SET(set) mix(&states[set]);
	EACH_SET(set)
	{
		vector hashes = states[set].v0 ^ states[set].v1 ^ states[set].v2 ^ states[set].v3;

		for (int lane = 0; lane < WIDTH; lane++)
			jobs[set * WIDTH + lane]->hash = htole64(hashes[lane]);
	}
}

static void
hash_alike(struct siphash_job *jobs[LANES], unsigned int count)
{
	if (count >= LANES_LEAST) {
		for (unsigned int spare = count; spare < LANES; spare++)
			jobs[spare] = jobs[0];
		hash_lanes(jobs, jobs[0]->length);
		return;
	}
	for (unsigned int i = 0; i < count; i++)
		crypto_shorthash((uint8_t *)&jobs[i]->hash, jobs[i]->message, jobs[i]->length,
				 jobs[i]->key);
}

void
siphash_burst(struct siphash_job *jobs, unsigned int count)
{
	uint32_t pending = (UINT64_C(1) << count) - 1;

	while (pending != 0) {
		unsigned int length = jobs[__builtin_ctz(pending)].length, found = 0;
		struct siphash_job *alike[LANES];
		uint32_t matching = 0;

		for (unsigned int i = 0; i < count; i++)
			matching |= (uint32_t)(jobs[i].length == length) << i;
		pending &= ~matching;
		for (; matching != 0; matching &= matching - 1) {
			alike[found++] = &jobs[__builtin_ctz(matching)];
			if (found == LANES) {
				hash_lanes(alike, length);
				found = 0;
			}
		}
		hash_alike(alike, found);
	}
}
