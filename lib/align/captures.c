/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/captures.h"

#include <inttypes.h>

#include "base/compare.h"
#include "base/log.h"
#include "base/vector.h"

#define RANKS_NAMED 8

struct timed_trace {
	struct trace *trace;
	int64_t first_ns, last_ns;
};

/* A key in the set of the ranks that each capture has. */
struct seat {
	int64_t capture, rank;
};

static bool
has_rank(const struct byte_map *seats, size_t capture, int64_t rank)
{
	struct seat seat = {(int64_t)capture, rank};

	return byte_map_get(seats, VALUE_KEY(seat)) != NULL;
}

static int
by_start(const void *left, const void *right)
{
	const struct timed_trace *a = left, *b = right;

	return COMPARE(a->first_ns, b->first_ns) ?: COMPARE(a->trace, b->trace);
}

/* The latest that the trace can belong to, or `count`. Time decides only where ranks repeat. */
static size_t
capture_for(const struct captures *captures, const struct byte_map *seats,
	    const struct timed_trace *timed, bool by_time)
{
	const struct trace *trace = timed->trace;

	for (size_t i = captures->count; i-- > 0;) {
		const struct capture *capture = &captures->all[i];

		if ((!by_time || timed->first_ns <= capture->last_ns) &&
		    (!trace->world_size || !capture->world_size ||
		     trace->world_size == capture->world_size) &&
		    !has_rank(seats, i, trace->rank))
			return i;
	}
	return captures->count;
}

static void
warn_of_missing(const struct captures *captures, const struct byte_map *seats, size_t index)
{
	g_autoptr(GString) ranks = g_string_new(NULL);

	for (int64_t rank = 0, named = 0; named < MIN(captures->missing_ranks, RANKS_NAMED); rank++)
		if (!has_rank(seats, index, rank))
			g_string_append_printf(ranks, "%s%" PRId64, named++ ? ", " : "", rank);
	log_warning("%" PRId64 " of the job's %" PRId64 " ranks %s no trace%s: %s%s",
		    captures->missing_ranks, captures->all[index].world_size,
		    captures->missing_ranks == 1 ? "has" : "have",
		    captures->count > 1 ? " in one of the profiled spans" : "", ranks->str,
		    captures->missing_ranks > RANKS_NAMED ? " and more" : "");
}

struct captures
captures_find(struct trace_list *list)
{
	g_autofree struct timed_trace *order = g_new(struct timed_trace, list->count);
	struct captures captures = {0};
	struct byte_map seats = {0};
	bool ranks_repeat = false;
	size_t emptiest = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct trace *trace = &list->all[i];

		order[i] = (struct timed_trace){
			trace, time_map_apply(&trace->map, trace->first_ns, &(enum way){0}),
			time_map_apply(&trace->map, trace->last_ns, &(enum way){0})};
		ranks_repeat |=
			i > 0 && trace->rank != RANK_UNKNOWN && trace->rank == trace[-1].rank;
	}
	qsort(order, list->count, sizeof(*order), by_start);

	FOR_EACH(timed, order, list->count) {
		struct trace *trace = timed->trace;
		struct capture *capture;
		struct seat seat;

		trace->capture = capture_for(&captures, &seats, timed, ranks_repeat);
		if (trace->capture == captures.count)
			*APPEND(captures.all, captures.count) =
				(struct capture){timed->first_ns, timed->last_ns};
		capture = &captures.all[trace->capture];
		capture->last_ns = MAX(capture->last_ns, timed->last_ns);
		capture->world_size = MAX(capture->world_size, trace->world_size);
		capture->traces += trace->rank != RANK_UNKNOWN;
		seat = (struct seat){(int64_t)trace->capture, trace->rank};
		if (trace->rank != RANK_UNKNOWN)
			byte_map_add(&seats, VALUE_KEY(seat), trace);
	}

	for (size_t i = 0; i < captures.count; i++) {
		int64_t missing = captures.all[i].world_size - captures.all[i].traces;

		if (missing > captures.missing_ranks) {
			captures.missing_ranks = missing;
			emptiest = i;
		}
	}
	if (captures.missing_ranks > 0)
		warn_of_missing(&captures, &seats, emptiest);
	byte_map_clear(&seats, NULL);
	return captures;
}
