/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * edge_figures_pack() would round the delays, which can tip a verdict, and would spend most of its
 * time on spans that are all alike here.
 */
#include "diagnose/saved_windows.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/vector.h"

#define RUN_BYTES 2048
#define NUMBER_BYTES_MAX 10
#define EDGE_NUMBERS 16
#define FLOW_NUMBERS 5
#define PATH_NUMBERS (3 + DIRECTIONS * FLOW_NUMBERS)
#define WINDOW_BYTES_MAX ((EDGE_NUMBERS + PATHS_MAX * (1 + PATH_NUMBERS)) * NUMBER_BYTES_MAX)

struct window_run {
	int64_t from_ns; /* of the first window that has not been taken, */
	uint64_t serial; /* and how many were added before that one */
	int64_t last_from_ns;
	off_t place;
	uint8_t *packed; /* NULL while it is only in the file */
	uint32_t edge, bytes, taken_bytes;
};

/* A zigzag varint. */
static inline void
put(uint8_t **at, int64_t number)
{
	uint64_t rest = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);

	for (; rest >= 0x80; rest >>= 7)
		*(*at)++ = (uint8_t)(rest | 0x80);
	*(*at)++ = (uint8_t)rest;
}

static inline int64_t
get(const uint8_t **at)
{
	uint64_t value = 0;
	unsigned int shift = 0;

	for (; **at >= 0x80; shift += 7)
		value |= (uint64_t)(*(*at)++ & 0x7f) << shift;
	value |= (uint64_t) * (*at)++ << shift;
	return (int64_t)(value >> 1 ^ -(value & 1));
}

/* Paths are much alike, so each has a mask of the numbers that differ from the last path's. */
static void
put_path(uint8_t **at, const struct path_figures *path, int64_t last[PATH_NUMBERS])
{
	int64_t numbers[PATH_NUMBERS] = {path->sent, path->completed, path->rtt_ns};
	unsigned int changed = 0;

	for (int way = 0; way < DIRECTIONS; way++) {
		const struct flow_counts *counts = &path->flows[way].spans[0];
		int64_t *flow = &numbers[3 + way * FLOW_NUMBERS];

		flow[0] = counts->sent;
		flow[1] = counts->lost;
		flow[2] = counts->large_sent;
		flow[3] = counts->large_lost;
		flow[4] = path->flows[way].delay_ns;
	}
	if (memcmp(numbers, last, sizeof(numbers)) != 0)
		for (int i = 0; i < PATH_NUMBERS; i++)
			changed |= (unsigned int)(numbers[i] != last[i]) << i;
	put(at, changed);
	for (; changed != 0; changed &= changed - 1) {
		int i = __builtin_ctz(changed);

		put(at, numbers[i] - last[i]);
		last[i] = numbers[i];
	}
}

static void
get_path(const uint8_t **at, struct path_figures *path, int64_t numbers[PATH_NUMBERS])
{
	for (unsigned int changed = get(at); changed != 0; changed &= changed - 1)
		numbers[__builtin_ctz(changed)] += get(at);
	path->sent = numbers[0];
	path->completed = numbers[1];
	path->rtt_ns = numbers[2];
	for (int way = 0; way < DIRECTIONS; way++) {
		const int64_t *flow = &numbers[3 + way * FLOW_NUMBERS];
		const struct flow_counts counts = {flow[0], flow[1], flow[2], flow[3]};

		for (enum span span = 0; span < SPANS; span++)
			path->flows[way].spans[span] = counts;
		path->flows[way].delay_ns = flow[4];
	}
}

static void
put_figures(uint8_t **at, const struct edge_figures *figures)
{
	int64_t last[PATH_NUMBERS] = {0};

	put(at, figures->sent);
	put(at, figures->completed);
	put(at, figures->unconfirmed);
	for (int way = 0; way < DIRECTIONS; way++) {
		put(at, figures->lost[way]);
		put(at, figures->dropped[way]);
		put(at, figures->one_way_ns[way]);
	}
	put(at, figures->rtt_ns);
	put(at, figures->least_rtt_ns);
	put(at, figures->stamps);
	put(at, figures->path_count);
	for (unsigned int i = 0; i < figures->path_count; i++)
		put_path(at, &figures->paths[i], last);
}

static void
get_figures(const uint8_t **at, struct edge_figures *figures)
{
	int64_t numbers[PATH_NUMBERS] = {0};

	figures->sent = get(at);
	figures->completed = get(at);
	figures->unconfirmed = get(at);
	for (int way = 0; way < DIRECTIONS; way++) {
		figures->lost[way] = get(at);
		figures->dropped[way] = get(at);
		figures->one_way_ns[way] = get(at);
	}
	figures->rtt_ns = get(at);
	figures->least_rtt_ns = get(at);
	figures->usual_rtt_ns = DELAY_UNKNOWN;
	figures->outage_ns = 0;
	figures->stamps = get(at);
	figures->path_count = get(at);
	for (unsigned int i = 0; i < figures->path_count; i++)
		get_path(at, &figures->paths[i], numbers);
}

void
saved_windows_free(struct saved_windows *windows)
{
	if (windows->file != NULL)
		fclose(windows->file);
	for (size_t i = 0; i < windows->edge_count; i++)
		g_free(windows->filling[i].packed);
	for (size_t i = 0; i < windows->heap_count; i++)
		g_free(windows->heap[i]->packed);
	g_free(windows->filling);
	g_free(windows->stored);
	g_free(windows->heap);
}

/* Moves a run that holds a window or more to the file. */
static int
store_run(struct saved_windows *windows, struct window_run *run, struct error *err)
{
	if (fwrite(run->packed, run->bytes, 1, windows->file) != 1)
		return temporary_file_failure(err);
	g_clear_pointer(&run->packed, g_free);
	run->place = windows->file_bytes;
	windows->file_bytes += run->bytes;
	*APPEND(windows->stored, windows->stored_count) = *run;
	run->bytes = 0;
	return 0;
}

int
saved_windows_add(struct saved_windows *windows, const struct saved_window *window,
		  struct error *err)
{
	uint8_t packed[WINDOW_BYTES_MAX], *end = packed;
	struct window_run *run;
	size_t bytes;

	if (windows->file == NULL && (windows->file = temporary_file_open(err)) == NULL)
		return -EIO;
	if (window->edge == windows->edge_count)
		APPEND(windows->filling, windows->edge_count)->edge = window->edge;
	run = &windows->filling[window->edge];
	if (run->bytes >= RUN_BYTES || (run->bytes > 0 && window->from_ns < run->last_from_ns)) {
		int rc = store_run(windows, run, err);

		if (rc < 0)
			return rc;
	}

	if (run->bytes == 0) {
		run->from_ns = window->from_ns;
		run->serial = windows->count;
	} else {
		put(&end, window->from_ns - run->last_from_ns);
		put(&end, windows->count);
	}
	put(&end, window->until_ns - window->from_ns);
	put_figures(&end, &window->figures);
	bytes = end - packed;
	run->packed = g_realloc(run->packed, (size_t)1 << g_bit_storage(run->bytes + bytes));
	memcpy(run->packed + run->bytes, packed, bytes);
	run->bytes += bytes;
	run->last_from_ns = window->from_ns;
	windows->count++;
	return 0;
}

static inline bool
is_earlier(const struct window_run *a, const struct window_run *b)
{
	return a->from_ns != b->from_ns ? a->from_ns < b->from_ns : a->serial < b->serial;
}

static int
compare_runs(const void *a, const void *b)
{
	return is_earlier(b, a) - is_earlier(a, b);
}

int
saved_windows_sort(struct saved_windows *windows, struct error *err)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < windows->edge_count; i++)
		rc = store_run(windows, &windows->filling[i], err);
	if (rc < 0 || windows->stored_count == 0)
		return rc;
	qsort(windows->stored, windows->stored_count, sizeof(*windows->stored), compare_runs);
	windows->heap = g_new(struct window_run *, windows->stored_count);
	return fflush(windows->file) == 0 ? 0 : temporary_file_failure(err);
}

/* The run that has the next window, or NULL. */
static struct window_run *
next_run(const struct saved_windows *windows)
{
	struct window_run *begun = windows->heap_count > 0 ? windows->heap[0] : NULL, *fresh;

	if (windows->next_stored == windows->stored_count)
		return begun;
	fresh = &windows->stored[windows->next_stored];
	return begun != NULL && is_earlier(begun, fresh) ? begun : fresh;
}

int64_t
saved_windows_next_ns(const struct saved_windows *windows)
{
	const struct window_run *run = next_run(windows);

	return run != NULL ? run->from_ns : INT64_MAX;
}

/* It is earlier than all that have been begun, so it goes to the top of the heap. */
static int
begin_run(struct saved_windows *windows, struct window_run *run, struct error *err)
{
	for (size_t at = windows->heap_count++; at > 0; at = (at - 1) / 2)
		windows->heap[at] = windows->heap[(at - 1) / 2];
	windows->heap[0] = run;
	windows->next_stored++;
	run->packed = g_malloc(run->bytes);
	if (pread(fileno(windows->file), run->packed, run->bytes, run->place) !=
	    (ssize_t)run->bytes)
		return temporary_file_failure(err);
	return 0;
}

static void
replace_top(struct saved_windows *windows, struct window_run *run)
{
	struct window_run **heap = windows->heap;
	size_t at = 0;

	for (size_t child = 1; child < windows->heap_count; at = child, child = 2 * at + 1) {
		child +=
			child + 1 < windows->heap_count && is_earlier(heap[child + 1], heap[child]);
		if (is_earlier(run, heap[child]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

int
saved_windows_take(struct saved_windows *windows, struct saved_window *window, struct error *err)
{
	struct window_run *run = next_run(windows);
	int rc = run->packed == NULL ? begin_run(windows, run, err) : 0;
	const uint8_t *at = run->packed + run->taken_bytes;

	if (rc < 0)
		return rc;
	window->edge = run->edge;
	window->from_ns = run->from_ns;
	window->until_ns = run->from_ns + get(&at);
	get_figures(&at, &window->figures);
	if (at < run->packed + run->bytes) {
		run->from_ns += get(&at);
		run->serial = get(&at);
		run->taken_bytes = at - run->packed;
	} else {
		g_clear_pointer(&run->packed, g_free);
		run = windows->heap[--windows->heap_count];
	}
	replace_top(windows, run);
	return 0;
}
