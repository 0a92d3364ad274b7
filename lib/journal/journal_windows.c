/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/journal_windows.h"

#include "base/vector.h"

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

static struct edge_windows *
find_edge(struct window_set *set, const struct edge_record *record)
{
	const char *const parts[] = {record->src, record->src_port, record->dst, record->dst_port};
	char name[2 * (NODE_NAME_SIZE + PORT_NAME_SIZE) + 1], *end = name;
	const json_t *place;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		end = stpcpy(stpcpy(end, parts[i]), "\n");
	set->places = set->places ?: json_object();
	if ((place = json_object_get(set->places, name)) != NULL)
		return &set->edges[json_integer_value(place)];
	if (json_object_set_new_nocheck(set->places, name, json_integer(set->count)) < 0)
		return NULL;
	return APPEND(set->edges, set->count);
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

/* An edge that starts again may write a second record for one window, but logs it later. */
static bool
holds(const struct stretch *stretch, const struct stretch *window)
{
	return stretch->boot_id == window->boot_id && window->end_ns <= stretch->end_ns &&
	       window->first_logged_ns >= stretch->first_logged_ns &&
	       window->last_logged_ns <= stretch->last_logged_ns;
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

int
window_set_add(struct window_set *set, const struct edge_record *record, int64_t logged_ns)
{
	const struct stretch window = {record->boot_id, record->start_ns, record->end_ns, logged_ns,
				       logged_ns};
	struct edge_windows *edge = find_edge(set, record);
	size_t place;

	if (edge == NULL)
		return -ENOMEM;
	place = count_earlier(edge, &window);
	if (place > 0 && holds(&edge->stretches[place - 1], &window))
		return 0;
	if ((place > 0 && join(&edge->stretches[place - 1], &window)) ||
	    (place < edge->count && join(&edge->stretches[place], &window)))
		return 1;
	if (APPEND(edge->stretches, edge->count) == NULL)
		return -ENOMEM;
	memmove(&edge->stretches[place + 1], &edge->stretches[place],
		(edge->count - 1 - place) * sizeof(window));
	edge->stretches[place] = window;
	return 1;
}

void
window_set_clear(struct window_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		free(set->edges[i].stretches);
	free(set->edges);
	json_decref(set->places);
	*set = (struct window_set){0};
}
