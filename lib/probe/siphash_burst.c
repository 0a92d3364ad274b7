/* SPDX-License-Identifier: BSD-3-Clause */
/* After Aumasson and Bernstein, "SipHash: a fast short-input PRF", section 2. */
#include "probe/siphash_burst.h"

#include <endian.h>

#include "base/util.h"
#include "base/wide_vectors.h"

#define SETS_MAX 2 /* of vectors: one alone would leave the CPU waiting on each result */

#define INLINE static inline __attribute__((always_inline))
#define FOR_EACH_SET(set) _Pragma("GCC unroll 2") for (size_t(set) = 0; (set) < sets; (set)++)
#if __has_builtin(__builtin_shufflevector) /* gcc has it from 12 on */
#define SHUFFLE(type, a, b, ...) (vector) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#define JOIN(low, high) __builtin_shufflevector(low, high, 0, 1, 2, 3)
#else
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized" /* a false alarm of gcc 11 */
#define SHUFFLE(type, a, b, ...)                                                                   \
	(vector) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#define JOIN(low, high) ((vector){(low)[0], (low)[1], (high)[0], (high)[1]})
#endif
#define ROTATE(words, bits) ((words) << (bits) | (words) >> (64 - (bits)))
#define ROTATE_32(words) SHUFFLE(halves, words, words, 1, 0, 3, 2, 5, 4, 7, 6)
#if BYTE_ORDER == LITTLE_ENDIAN
#define ROTATE_16(words)                                                                           \
	SHUFFLE(quarters, words, words, 3, 0, 1, 2, 7, 4, 5, 6, 11, 8, 9, 10, 15, 12, 13, 14)
#else
#define ROTATE_16(words) ROTATE(words, 16)
#endif

typedef uint64_t vector __attribute__((vector_size(SIPHASH_WIDTH * sizeof(uint64_t))));
typedef uint64_t unaligned __attribute__((vector_size(sizeof(vector)), aligned(1), may_alias));
typedef uint64_t pair __attribute__((vector_size(2 * sizeof(uint64_t)), aligned(1), may_alias));
typedef uint32_t halves __attribute__((vector_size(sizeof(vector))));
typedef uint16_t quarters __attribute__((vector_size(sizeof(vector))));

struct state {
	vector v0, v1, v2, v3;
};

INLINE void
swap_unless_little_endian(UNUSED vector *words)
{
#if BYTE_ORDER != LITTLE_ENDIAN
	for (int lane = 0; lane < SIPHASH_WIDTH; lane++)
		(*words)[lane] = le64toh((*words)[lane]);
#endif
}

/* Two words from each of four places, with a lane for each place. */
INLINE void
gather(vector words[2], const uint8_t *a, const uint8_t *b, const uint8_t *c, const uint8_t *d)
{
	vector ac = JOIN(*(const pair *)a, *(const pair *)c);
	vector bd = JOIN(*(const pair *)b, *(const pair *)d);

	words[0] = SHUFFLE(vector, ac, bd, 0, 4, 2, 6);
	words[1] = SHUFFLE(vector, ac, bd, 1, 5, 3, 7);
	swap_unless_little_endian(&words[0]);
	swap_unless_little_endian(&words[1]);
}

INLINE void
gather_messages(vector words[2], const struct siphash_job *jobs, size_t at)
{
	gather(words, jobs[0].message + at, jobs[1].message + at, jobs[2].message + at,
	       jobs[3].message + at);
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
absorb(struct state *states, size_t sets, vector words[][2], int which)
{
	FOR_EACH_SET(set) {
		states[set].v3 ^= words[set][which];
		mix(&states[set]);
	}
	FOR_EACH_SET(set) {
		mix(&states[set]);
		states[set].v0 ^= words[set][which];
	}
}

INLINE void
hash_sets(const struct siphash_job *jobs, size_t sets, size_t length, uint64_t *hashes)
{
	uint64_t tail_mask = (UINT64_C(1) << length % 8 * 8) - 1;
	struct state states[SETS_MAX];
	vector words[SETS_MAX][2];

	FOR_EACH_SET(set) {
		const struct siphash_job *four = jobs + set * SIPHASH_WIDTH;
		vector key[2];

		gather(key, four[0].key, four[1].key, four[2].key, four[3].key);
		states[set] =
			(struct state){key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
				       key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
	}
	for (size_t at = 0;; at += sizeof(pair)) {
		FOR_EACH_SET(set)
			gather_messages(words[set], jobs + set * SIPHASH_WIDTH, at);
		if (at + sizeof(uint64_t) > length)
			break;
		absorb(states, sets, words, 0);
		if (at + sizeof(pair) > length) {
			FOR_EACH_SET(set)
				words[set][0] = words[set][1];
			break;
		}
		absorb(states, sets, words, 1);
	}
	FOR_EACH_SET(set)
		words[set][0] = (words[set][0] & tail_mask) | (uint64_t)length << 56;
	absorb(states, sets, words, 0);
	FOR_EACH_SET(set)
		states[set].v2 ^= 0xff;
#pragma GCC unroll 4
	for (int round = 0; round < 4; round++)
		FOR_EACH_SET(set)
			mix(&states[set]);
	FOR_EACH_SET(set) {
		vector result = states[set].v0 ^ states[set].v1 ^ states[set].v2 ^ states[set].v3;

		swap_unless_little_endian(&result);
		((unaligned *)hashes)[set] = result;
	}
}

INLINE void
hash_all(const struct siphash_job *jobs, size_t count, size_t length, uint64_t *hashes)
{
	struct siphash_job last[SETS_MAX * SIPHASH_WIDTH];

	for (size_t at = 0; at < count; at += ARRAY_SIZE(last)) {
		size_t lanes = count - at > SIPHASH_WIDTH ? ARRAY_SIZE(last) : SIPHASH_WIDTH;
		const struct siphash_job *next = jobs + at;

		/* Spare lanes repeat a job. */
		if (count - at < lanes) {
			for (size_t i = 0; i < lanes; i++)
				last[i] = jobs[MIN(at + i, count - 1)];
			next = last;
		}
		if (lanes > SIPHASH_WIDTH)
			hash_sets(next, SETS_MAX, length, hashes + at);
		else
			hash_sets(next, 1, length, hashes + at);
	}
}

static FOR_WIDE_VECTORS void
hash_all_wide(const struct siphash_job *jobs, size_t count, size_t length, uint64_t *hashes)
{
	hash_all(jobs, count, length, hashes);
}

static __attribute__((noinline)) void
hash_all_portable(const struct siphash_job *jobs, size_t count, size_t length, uint64_t *hashes)
{
	hash_all(jobs, count, length, hashes);
}

void
siphash_burst(const struct siphash_job *jobs, unsigned int count, unsigned int length,
	      uint64_t *hashes)
{
	(wide_vectors ? hash_all_wide : hash_all_portable)(jobs, count, length, hashes);
}
