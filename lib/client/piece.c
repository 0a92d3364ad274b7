/* SPDX-License-Identifier: BSD-3-Clause */
#include "client/piece.h"

#include "base/util.h"
#include "client/cross_stamp.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Over so few ticks, a straight line gives away under a nanosecond against the widening bounds. */
#define LONGEST_PIECE (INT64_C(1) << 27)
/* Keeps the arithmetic within 64 bits. */
#define LARGEST_STAMP (INT64_C(1) << 62)
/* Covers all the truncations between a model and a result. */
#define ROUNDING_NS 3

enum sonde_state
model_find(const struct segment *segment, int64_t raw_ns, struct model *model)
{
	uint64_t appended = segment_appended(segment, RING_MODELS), number;
	struct model next;

	if (appended == 0)
		return SONDE_STALE;
	number = segment_search(segment, RING_MODELS, segment_oldest(RING_MODELS, appended),
				appended - 1, raw_ns);
	if (!segment_read(segment, RING_MODELS, number, model))
		return number == appended - 1 ? SONDE_STALE : SONDE_NOT_PLACED;
	if (raw_ns < model->from_ns)
		return SONDE_NOT_PLACED;
	if (number + 1 < appended) {
		if (!segment_read(segment, RING_MODELS, number + 1, &next) ||
		    raw_ns >= next.from_ns)
			return SONDE_NOT_PLACED;
		model->until_ns = MIN(model->until_ns, next.from_ns);
	}
	return raw_ns < model->until_ns && model->state < SONDE_STALE ? model->state : SONDE_STALE;
}

static int64_t
raw_at(const struct stretch *stretch, int64_t stamp)
{
	return stretch->raw_ns + (int64_t)((double)(stamp - stretch->ticks) * stretch->ns_per_tick);
}

static inline __attribute__((always_inline)) struct sonde_time
time_at(const struct model *model, const struct stretch *stretch, int64_t stamp)
{
	int64_t raw_ns = raw_at(stretch, stamp), uncertainty_ns = stretch->uncertainty_ns;

	return (struct sonde_time){
		.cluster_ns = model->cluster_ns + model_advance_ns(model, raw_ns, 0),
		.earliest_ns = model->earliest_ns +
			       model_advance_ns(model, raw_ns - uncertainty_ns, -1) - ROUNDING_NS,
		.latest_ns = model->latest_ns +
			     model_advance_ns(model, raw_ns + uncertainty_ns, 1) + ROUNDING_NS,
		.timescale_id = model->timescale_id,
		.state = model->state,
	};
}

static bool
slope_fits(int64_t rise_ns, int64_t ticks)
{
	return rise_ns >= 0 && rise_ns < 2 * ticks;
}

/* The bounds curve away from the truth, so lines through their ends enclose them. */
static bool
draw_lines(const struct model *model, const struct stretch *stretch, struct sonde_piece *piece)
{
	int64_t length = stretch->last - stretch->first + 1;
	struct sonde_time first = time_at(model, stretch, stretch->first);
	struct sonde_time end = time_at(model, stretch, stretch->last + 1);
	int64_t cluster_rise_ns = end.cluster_ns - first.cluster_ns;
	int64_t earliest_rise_ns = end.earliest_ns - first.earliest_ns;
	int64_t latest_rise_ns = end.latest_ns - first.latest_ns;

	if (!slope_fits(cluster_rise_ns, length) || !slope_fits(earliest_rise_ns, length) ||
	    !slope_fits(latest_rise_ns, length))
		return false;
	/* Field by field, since clearing the whole first would cost as much as all the above. */
	piece->cluster_slope = (cluster_rise_ns << SONDE_SLOPE_BITS) / length;
	piece->earliest_slope = (earliest_rise_ns << SONDE_SLOPE_BITS) / length;
	piece->latest_slope = (latest_rise_ns << SONDE_SLOPE_BITS) / length;
	piece->no_slope = 0;
	piece->at_first = first;
	piece->first = stretch->first;
	piece->length = length;
	return true;
}

enum sonde_state
piece_find(const struct segment *segment, enum sonde_clock clock, int64_t namespace_offset_ns,
	   int64_t stamp, struct sonde_piece *piece)
{
	/* Pairs with segment_append(): all that is read below is at least as new as this. */
	uint64_t generation = atomic_load_explicit(&segment->generation, memory_order_acquire);
	int64_t cell = stamp & -LONGEST_PIECE;
	struct stretch stretch = {INT64_MIN, INT64_MAX, cell, .ns_per_tick = 1};
	enum sonde_state state;
	struct model model;

	if (stamp < 0 || stamp > LARGEST_STAMP)
		return SONDE_NOT_PLACED;
	if (clock == SONDE_CLOCK_LOCAL)
		stretch.raw_ns = cell - namespace_offset_ns;
	else if (!cross_stamp_find(segment, (enum ring_name)clock, namespace_offset_ns, stamp,
				   &stretch) ||
		 stretch.ns_per_tick <= 0)
		return SONDE_NOT_PLACED;

	state = model_find(segment, raw_at(&stretch, stamp), &model);
	if (!state_has_time(state))
		return state;

	stretch.first = MAX(stretch.first, CLAMPED(ticks_at(&stretch, model.from_ns), cell, stamp));
	stretch.last = MIN(stretch.last, CLAMPED(ticks_at(&stretch, model.until_ns) - 1, stamp,
						 cell + LONGEST_PIECE - 1));
	if (!draw_lines(&model, &stretch, piece))
		return SONDE_NOT_PLACED;
	piece->generation = generation;
	return state;
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) size_t
convert_with_avx2(const struct sonde_piece *piece, const int64_t *stamps, size_t count,
		  struct sonde_time *times)
{
	__m256i slopes = _mm256_loadu_si256((const __m256i *)&piece->cluster_slope);
	__m256i at_first = _mm256_loadu_si256((const __m256i *)&piece->at_first);
	__m256i firsts = _mm256_set1_epi64x(piece->first);
	uint64_t first = piece->first, length = piece->length;
	enum sonde_state state = piece->at_first.state;
	size_t done = 0;

#pragma GCC unroll 4
	for (; done < count; done++) {
		__m256i ticks = _mm256_sub_epi64(_mm256_set1_epi64x(stamps[done]), firsts);
		__m256i rises =
			_mm256_srli_epi64(_mm256_mul_epu32(ticks, slopes), SONDE_SLOPE_BITS);

		if (stamps[done] - first >= length)
			break;
		_mm256_storeu_si256((__m256i *)&times[done], _mm256_add_epi64(at_first, rises));
		times[done].state = state;
	}
	return done;
}
#endif

size_t
piece_convert_many(const struct sonde_piece *piece, const int64_t *stamps, size_t count,
		   struct sonde_time *times)
{
	size_t done = 0;

#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		return convert_with_avx2(piece, stamps, count, times);
#endif
	for (; done < count && stamps[done] - piece->first < piece->length; done++)
		sonde_piece_store(piece, stamps[done], &times[done]);
	return done;
}
