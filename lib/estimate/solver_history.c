/* SPDX-License-Identifier: BSD-3-Clause */
#include "estimate/solver_history.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "base/node_name.h"
#include "base/vector.h"
#include "estimate/floors.h"
#include "estimate/solver.h"
#include "estimate/solver_instant.h"

#define NAMES_SHOWN 8

enum end {
	SRC,
	DST,
	ENDS,
};

struct window {
	int64_t start_ns, end_ns; /* sorted by the first */
	struct offset offset;
};

struct series {
	uint32_t nodes[ENDS];
	char ports[ENDS][PORT_NAME_SIZE];
	struct window *windows;
	size_t count;
};

struct vertex {
	char name[NODE_NAME_SIZE];
	uint64_t boot_id;
	bool simulated;
	/* For one instant */
	bool dated;
	int64_t reading_ns;
};

struct solver_history {
	GTree *numbers; /* of the vertices, by boot and name: a tree, which no input can flood */
	struct vertex *vertices;
	size_t vertex_count;
	struct series *series;
	size_t series_count;
};

/* The solves against one reference clock, from its first window to its last. */
struct timeline {
	struct solver_history *history;
	const struct history_sink *sink;
	struct solver *solver;
	struct solver_problem problem;
	struct solver_node *nodes;
	const struct series **series_of_edge;
	bool *taken; /* for each series */
};

/* Grows a vector as APPEND() does, but may fail: windows can take most of the memory. */
static bool
make_room(void *array_pointer, size_t count, size_t item_bytes)
{
	void **array = array_pointer, *grown;

	if ((count & (count - 1)) != 0)
		return true;
	grown = reallocarray(*array, MAX(2 * count, 1), item_bytes);
	if (grown != NULL)
		*array = grown;
	return grown != NULL;
}

static int
compare_vertices(const void *first, const void *second, UNUSED void *context)
{
	const struct vertex *a = first, *b = second;

	return COMPARE(a->boot_id, b->boot_id) ?: strcmp(a->name, b->name);
}

struct solver_history *
solver_history_create(void)
{
	struct solver_history *history = g_new0(struct solver_history, 1);

	history->numbers = g_tree_new_full(compare_vertices, NULL, g_free, NULL);
	return history;
}

void
solver_history_destroy(struct solver_history *history)
{
	if (history == NULL)
		return;
	for (size_t i = 0; i < history->series_count; i++)
		free(history->series[i].windows);
	g_tree_destroy(history->numbers);
	g_free(history->vertices);
	g_free(history->series);
	g_free(history);
}

static uint32_t
vertex_of(struct solver_history *history, const char *name, uint64_t boot_id)
{
	struct vertex vertex = {.boot_id = boot_id};
	void *number = GSIZE_TO_POINTER(history->vertex_count);

	g_strlcpy(vertex.name, name, sizeof(vertex.name));
	if (!g_tree_lookup_extended(history->numbers, &vertex, NULL, &number)) {
		g_tree_insert(history->numbers, g_memdup2(&vertex, sizeof(vertex)), number);
		*APPEND(history->vertices, history->vertex_count) = vertex;
	}
	return GPOINTER_TO_SIZE(number);
}

int
solver_history_add_edge(struct solver_history *history, const struct edge_record *identity)
{
	uint32_t src = vertex_of(history, identity->src, identity->boot_id);
	uint32_t dst = vertex_of(history, identity->dst, identity->dst_boot_id);
	struct series *series = APPEND(history->series, history->series_count);

	history->vertices[src].simulated |= identity->simulated;
	*series = (struct series){.nodes = {src, dst}};
	memcpy(series->ports[SRC], identity->src_port, PORT_NAME_SIZE);
	memcpy(series->ports[DST], identity->dst_port, PORT_NAME_SIZE);
	return (int)history->series_count - 1;
}

int
solver_history_add_window(struct solver_history *history, int edge,
			  const struct edge_record *record)
{
	struct series *series = &history->series[edge];

	if (!record->has_offset || series->nodes[SRC] == series->nodes[DST])
		return 0;
	if (!make_room(&series->windows, series->count, sizeof(*series->windows)))
		return -ENOMEM;
	series->windows[series->count++] =
		(struct window){record->start_ns, record->end_ns, record->offset};
	return 0;
}

/* A time of the window on the clock of one end. Drift within it is too small to matter here. */
static int64_t
on_clock_of(const struct window *window, enum end end, int64_t src_ns)
{
	return ns_plus(src_ns, end == DST ? window->offset.ns : 0);
}

static const struct window *
window_holding(const struct series *series, enum end end, int64_t reading_ns)
{
	size_t low = 0, high = series->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct window *window = &series->windows[middle];

		if (reading_ns < on_clock_of(window, end, window->start_ns))
			high = middle;
		else if (reading_ns > on_clock_of(window, end, window->end_ns))
			low = middle + 1;
		else
			return window;
	}
	return NULL;
}

/* Adds the series to the problem if an end is dated and a window holds that date. */
static bool
take_series(struct timeline *timeline, const struct series *series)
{
	struct vertex *src = &timeline->history->vertices[series->nodes[SRC]];
	struct vertex *dst = &timeline->history->vertices[series->nodes[DST]];
	const struct window *window = NULL;

	if (src->dated)
		window = window_holding(series, SRC, src->reading_ns);
	else if (dst->dated)
		window = window_holding(series, DST, dst->reading_ns);
	if (window == NULL)
		return false;
	if (!src->dated)
		src->reading_ns = ns_minus(dst->reading_ns, window->offset.ns);
	if (!dst->dated)
		dst->reading_ns = on_clock_of(window, DST, src->reading_ns);
	src->dated = dst->dated = true;
	timeline->series_of_edge[timeline->problem.edge_count] = series;
	timeline->problem.edges[timeline->problem.edge_count++] = (struct solver_edge){
		.src = series->nodes[SRC], .dst = series->nodes[DST], .offset = window->offset};
	return true;
}

static void
report_clock(const struct timeline *timeline, uint32_t node)
{
	const struct vertex *vertex = &timeline->history->vertices[node];
	const struct solver_node *solved = &timeline->nodes[node];
	struct clock_record record = {
		.boot_id = vertex->boot_id,
		.simulated = vertex->simulated,
		.has_offset = solved->outcome == NODE_SOLVED,
		.offset.t_ns = vertex->reading_ns,
	};

	memcpy(record.node, vertex->name, NODE_NAME_SIZE);
	memcpy(record.reference, timeline->history->vertices[timeline->problem.reference].name,
	       NODE_NAME_SIZE);
	snprintf(record.status, sizeof(record.status), "%s", node_outcome_names[solved->outcome]);
	if (record.has_offset)
		record.offset = solver_node_on_own_clock(&solved->offset,
							 timeline->problem.max_wander_ppb_per_s);
	timeline->sink->clock(timeline->sink->context, &record);
}

static void
report_verdict(const struct timeline *timeline, size_t e)
{
	const struct vertex *vertices = timeline->history->vertices;
	const struct solver_edge *edge = &timeline->problem.edges[e];
	struct verdict_record record = {.t_ns = timeline->problem.t_ns,
					.residual_ns = edge->residual_ns};

	memcpy(record.src, vertices[edge->src].name, NODE_NAME_SIZE);
	memcpy(record.dst, vertices[edge->dst].name, NODE_NAME_SIZE);
	memcpy(record.src_port, timeline->series_of_edge[e]->ports[SRC], PORT_NAME_SIZE);
	memcpy(record.dst_port, timeline->series_of_edge[e]->ports[DST], PORT_NAME_SIZE);
	memcpy(record.reference, vertices[timeline->problem.reference].name, NODE_NAME_SIZE);
	snprintf(record.verdict, sizeof(record.verdict), "%s", edge_verdict_names[edge->verdict]);
	timeline->sink->verdict(timeline->sink->context, &record);
}

static int
solve_at(struct timeline *timeline, int64_t t_ns)
{
	struct solver_history *history = timeline->history;
	struct solver_problem *problem = &timeline->problem;
	size_t count = history->series_count, before;

	problem->t_ns = t_ns;
	problem->edge_count = 0;
	for (size_t n = 0; n < history->vertex_count; n++)
		history->vertices[n].dated = n == problem->reference;
	history->vertices[problem->reference].reading_ns = t_ns;
	memset(timeline->taken, 0, count * sizeof(*timeline->taken));

	/* Forwards and then backwards, so that a chain takes few rounds however it is listed. */
	do {
		before = problem->edge_count;
		for (size_t step = 0; step < 2 * count; step++) {
			size_t i = step < count ? step : 2 * count - 1 - step;

			if (!timeline->taken[i])
				timeline->taken[i] = take_series(timeline, &history->series[i]);
		}
	} while (problem->edge_count > before);

	if (solver_solve(timeline->solver, problem, timeline->nodes) < 0)
		return -ENOMEM;
	for (uint32_t n = 0; n < problem->node_count; n++)
		if (history->vertices[n].dated)
			report_clock(timeline, n);
	for (size_t e = 0; e < problem->edge_count; e++)
		if (problem->edges[e].verdict == EDGE_OUTVOTED ||
		    problem->edges[e].verdict == EDGE_SET_ASIDE)
			report_verdict(timeline, e);
	return 0;
}

/* A window of one of the reference's edges, on the reference's clock. */
struct span {
	int64_t start_ns, middle_ns, end_ns; /* sorted by the first */
};

static int
list_spans(const struct timeline *timeline, struct span **spans, size_t *count)
{
	for (size_t i = 0; i < timeline->history->series_count; i++) {
		const struct series *series = &timeline->history->series[i];
		enum end end = series->nodes[SRC] == timeline->problem.reference ? SRC : DST;

		for (size_t w = 0; w < series->count; w++) {
			const struct window *window = &series->windows[w];

			if (series->nodes[end] != timeline->problem.reference)
				break;
			if (!make_room(spans, *count, sizeof(**spans)))
				return -ENOMEM;
			(*spans)[(*count)++] = (struct span){
				on_clock_of(window, end, window->start_ns),
				on_clock_of(window, end, window->offset.t_ns),
				on_clock_of(window, end, window->end_ns),
			};
		}
	}
	if (*count > 0)
		qsort(*spans, *count, sizeof(**spans), compare_int64s);
	return 0;
}

static int
solve_against(struct solver_history *history, uint32_t reference, double max_wander_ppb_per_s,
	      const struct history_sink *sink)
{
	struct timeline timeline = {
		.history = history,
		.sink = sink,
		.solver = solver_create(),
		.problem = {.node_count = history->vertex_count,
			    .reference = reference,
			    .max_wander_ppb_per_s = max_wander_ppb_per_s,
			    .edges = calloc(history->series_count, sizeof(struct solver_edge))},
		.nodes = calloc(history->vertex_count, sizeof(*timeline.nodes)),
		.series_of_edge = calloc(history->series_count, sizeof(*timeline.series_of_edge)),
		.taken = calloc(history->series_count, sizeof(*timeline.taken)),
	};
	const struct span *last = NULL;
	struct span *spans = NULL;
	size_t count = 0;
	int rc = -ENOMEM;

	if (timeline.problem.edges && timeline.nodes && timeline.series_of_edge && timeline.taken)
		rc = list_spans(&timeline, &spans, &count);
	/* Solve at the middles of windows that overlap by no more than drift explains. */
	for (size_t i = 0; i < count && rc == 0; i++) {
		if (last != NULL && exact_difference(last->end_ns, spans[i].start_ns) >
					    exact_difference(last->end_ns, last->start_ns) / 256)
			continue;
		last = &spans[i];
		rc = solve_at(&timeline, last->middle_ns);
	}

	free(spans);
	solver_destroy(timeline.solver);
	free(timeline.problem.edges);
	free(timeline.nodes);
	free(timeline.series_of_edge);
	free(timeline.taken);
	return rc;
}

/* The stamps' own spelling of a name, if that fits just one node with or without its domain. */
static const char *
spell_name(const struct solver_history *history, const char *name)
{
	const char *found = name;

	for (uint32_t n = 0; n < history->vertex_count; n++) {
		const char *known = history->vertices[n].name;

		if (!node_names_match(known, name))
			continue;
		if (found != name && strcmp(found, known) != 0)
			return name;
		found = known;
	}
	return found;
}

int
solver_history_solve(struct solver_history *history, const char *reference,
		     double max_wander_ppb_per_s, const struct history_sink *sink,
		     struct error *err)
{
	bool found = false;

	if (history->series_count == 0)
		return 0;
	if (reference == NULL)
		reference = history->vertices[0].name;
	else
		reference = spell_name(history, reference);
	for (size_t i = 0; i < history->series_count; i++)
		if (history->series[i].count > 0)
			qsort(history->series[i].windows, history->series[i].count,
			      sizeof(struct window), compare_int64s);
	for (uint32_t n = 0; n < history->vertex_count; n++) {
		if (strcmp(history->vertices[n].name, reference) != 0)
			continue;
		found = true;
		if (solve_against(history, n, max_wander_ppb_per_s, sink) < 0)
			return error_no_memory(err);
	}
	if (found)
		return 0;

	error_set(err, EINVAL, "--reference: the stamps have no node \"%.64s\"; they have",
		  reference);
	for (size_t n = 0; n < MIN(history->vertex_count, NAMES_SHOWN); n++)
		error_set(err, EINVAL, "%s%s %s", err->text, n > 0 ? "," : "",
			  history->vertices[n].name);
	return error_set(err, EINVAL, "%s%s", err->text,
			 history->vertex_count > NAMES_SHOWN ? " and more" : "");
}
