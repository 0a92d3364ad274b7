/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_windows.h"

#include "base/map.h"
#include "base/vector.h"
#include "record/record.h"

/* Windows without a break between them. */
struct stretch {
	uint64_t boot_id;
	int64_t start_ns, end_ns;
	int64_t first_logged_ns, last_logged_ns;
};

struct edge_windows {
	struct stretch *stretches; /* by boot and start */
	size_t count;
};

static void
free_edge(void *edge)
{
	g_free(((struct edge_windows *)edge)->stretches);
	g_free(edge);
}

/* How many stretches start no later than this one. */
static size_t
count_earlier(const struct edge_windows *edge, const struct stretch *window)
{
	size_t low = 0, high = edge->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct stretch *other = &edge->stretches[middle];

		if (other->boot_id != window->boot_id ? other->boot_id < window->boot_id
						      : other->start_ns <= window->start_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* False if the two do not touch. */
static bool
join(struct stretch *stretch, const struct stretch *window)
{
	if (stretch->boot_id != window->boot_id || window->start_ns > stretch->end_ns ||
	    window->end_ns < stretch->start_ns)
		return false;
	stretch->start_ns = MIN(stretch->start_ns, window->start_ns);
	stretch->end_ns = MAX(stretch->end_ns, window->end_ns);
	stretch->first_logged_ns = MIN(stretch->first_logged_ns, window->first_logged_ns);
	stretch->last_logged_ns = MAX(stretch->last_logged_ns, window->last_logged_ns);
	return true;
}

bool
window_set_add(struct window_set *set, const struct edge_record *record, int64_t logged_ns)
{
	const struct stretch window = {record->boot_id, record->start_ns, record->end_ns, logged_ns,
				       logged_ns};
	struct edge_key key =
		edge_key(record->src, record->src_port, record->dst, record->dst_port);
	struct edge_windows *edge;
	struct stretch *before;
	size_t place;

	set->edges = set->edges ?: name_map_create(free_edge);
	edge = g_hash_table_lookup(set->edges, key.text);
	if (edge == NULL) {
		edge = g_new0(struct edge_windows, 1);
		g_hash_table_insert(set->edges, g_strdup(key.text), edge);
	}
	place = count_earlier(edge, &window);
	before = place > 0 ? &edge->stretches[place - 1] : NULL;

	/* A new session of an edge may write a second record for one window, but logs it later. */
	if (before != NULL && before->boot_id == window.boot_id &&
	    window.end_ns <= before->end_ns && logged_ns >= before->first_logged_ns &&
	    logged_ns <= before->last_logged_ns)
		return false;

	if ((before != NULL && join(before, &window)) ||
	    (place < edge->count && join(&edge->stretches[place], &window)))
		return true;
	APPEND(edge->stretches, edge->count);
	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): APPEND() has made room */
	memmove(&edge->stretches[place + 1], &edge->stretches[place],
		(edge->count - 1 - place) * sizeof(window));
	edge->stretches[place] = window;
	return true;
}

void
window_set_clear(struct window_set *set)
{
	g_clear_pointer(&set->edges, g_hash_table_destroy);
}
