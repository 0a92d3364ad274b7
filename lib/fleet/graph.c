/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/graph.h"

#include <stdlib.h>

#include "base/util.h"
#include "base/vector.h"
#include "fleet/mix.h"

/* Up to here rings coincide often, and the ports that are left short get other edges. */
#define SMALL_FLEET 128

const char *const graph_shape_names[] = {"sparse", "mesh", "ring", "star", NULL};

struct builder {
	const struct graph *graph;
	uint32_t wanted;    /* the member whose edges are asked for */
	uint32_t room;      /* for each member's neighbours */
	uint32_t *degrees;  /* by member */
	uint32_t *adjacent; /* by member, `room` each */
	struct graph_edge *edges;
	size_t edge_count;
};

/* A member or a pair of them, in the order of a hash. */
struct place {
	uint64_t hash;
	struct graph_edge pair;
};

static uint64_t
id_of(const struct graph *graph, uint32_t member)
{
	return graph->ids != NULL ? graph->ids[member] : mix(member + 1);
}

static uint64_t
pair_hash(const struct graph *graph, uint32_t a, uint32_t b, uint64_t key)
{
	return mix(id_of(graph, a) + id_of(graph, b) + key);
}

static void
emit(struct builder *builder, uint32_t src, uint32_t dst)
{
	if (builder->wanted == GRAPH_ALL_MEMBERS || builder->wanted == src ||
	    builder->wanted == dst)
		*APPEND(builder->edges, builder->edge_count) = (struct graph_edge){src, dst};
}

/* Where rings coincide, the first decides who probes. */
static void
join(struct builder *builder, uint32_t src, uint32_t dst)
{
	uint32_t *of_src = builder->adjacent + (size_t)src * builder->room;
	uint32_t *of_dst = builder->adjacent + (size_t)dst * builder->room;

	for (uint32_t i = 0; i < builder->degrees[src]; i++)
		if (of_src[i] == dst)
			return;
	of_src[builder->degrees[src]++] = dst;
	of_dst[builder->degrees[dst]++] = src;
	emit(builder, src, dst);
}

/* Hashes are spread evenly, so a bucket sort takes linear time. */
static struct place *
sort_places(const struct place *places, uint32_t count)
{
	g_autofree uint32_t *starts = g_new0(uint32_t, count + 1);
	struct place *sorted = g_new0(struct place, count + 1);

	for (uint32_t i = 0; i < count; i++)
		starts[((places[i].hash >> 32) * count >> 32) + 1]++;
	for (uint32_t i = 1; i < count; i++)
		starts[i] += starts[i - 1];
	for (uint32_t i = 0; i < count; i++)
		sorted[starts[(places[i].hash >> 32) * count >> 32]++] = places[i];
	for (uint32_t i = 1; i < count; i++) {
		struct place moved = sorted[i];
		uint32_t to = i;

		for (; to > 0 && sorted[to - 1].hash > moved.hash; to--)
			sorted[to] = sorted[to - 1];
		sorted[to] = moved;
	}
	return sorted;
}

/* An odd degree ends with a ring that has half of its edges, so it is met on average. */
static void
add_ring(struct builder *builder, uint64_t key, bool half)
{
	const struct graph *graph = builder->graph;
	uint32_t count = graph->member_count;
	g_autofree struct place *places = g_new(struct place, count);

	for (uint32_t i = 0; i < count; i++)
		places[i] = (struct place){mix(id_of(graph, i) ^ key), {i}};

	g_autofree struct place *ring = sort_places(places, count);

	for (uint32_t i = 0; i < count; i++) {
		uint32_t src = ring[i].pair.src, dst = ring[(i + 1) % count].pair.src;

		if (!half || pair_hash(graph, src, dst, key) % 2 == 0)
			join(builder, src, dst);
	}
}

static void
top_up(struct builder *builder, uint64_t key, uint32_t degree)
{
	const struct graph *graph = builder->graph;
	const uint32_t *degrees = builder->degrees;
	g_autofree struct place *pairs = NULL;
	size_t count = 0;

	for (uint32_t a = 0; a < graph->member_count; a++) {
		for (uint32_t b = 0; b < a && degrees[a] < degree; b++) {
			uint64_t hash = pair_hash(graph, a, b, key);
			bool a_probes = (id_of(graph, a) < id_of(graph, b)) == (hash % 2 == 0);

			if (degrees[b] < degree)
				*APPEND(pairs, count) =
					(struct place){hash, {a_probes ? a : b, a_probes ? b : a}};
		}
	}

	g_autofree struct place *sorted = sort_places(pairs, count);

	FOR_EACH(next, sorted, count)
		if (degrees[next->pair.src] < degree && degrees[next->pair.dst] < degree)
			join(builder, next->pair.src, next->pair.dst);
}

static void
add_sparse(struct builder *builder, uint64_t rail, uint32_t degree)
{
	uint32_t count = builder->graph->member_count;

	builder->room = degree + 1;
	builder->degrees = g_new0(uint32_t, count);
	builder->adjacent = g_new0(uint32_t, (size_t)count * builder->room);
	for (uint32_t ring = 0; 2 * ring < degree; ring++)
		add_ring(builder, mix(mix(rail + 1) + ring), 2 * ring + 1 == degree);
	if (count <= SMALL_FLEET)
		top_up(builder, mix(rail + 1), degree);
	g_free(builder->degrees);
	g_free(builder->adjacent);
}

/* Each member probes the half of the others that follow it. */
static void
add_mesh(struct builder *builder)
{
	uint32_t count = builder->graph->member_count;
	bool for_all = builder->wanted == GRAPH_ALL_MEMBERS;

	for (uint32_t src = 0; src < count; src++) {
		uint32_t reach = (count - (2 * src >= count)) / 2;

		if (for_all || src == builder->wanted)
			for (uint32_t ahead = 1; ahead <= reach; ahead++)
				emit(builder, src, (src + ahead) % count);
		else if ((builder->wanted + count - src) % count <= reach)
			emit(builder, src, builder->wanted);
	}
}

bool
graph_needs_order(const struct graph *graph)
{
	return graph->shape != GRAPH_SPARSE || graph->member_count <= GRAPH_MAX_DEGREE + 1;
}

struct graph_edge *
graph_edges(const struct graph *graph, uint32_t member, uint64_t rail, uint32_t rail_count,
	    size_t *count)
{
	uint32_t by_rails = rail_count <= 1 ? 10 : rail_count == 2 ? 6 : 4;
	uint32_t degree = graph->degree ? CLAMPED(graph->degree, 2, GRAPH_MAX_DEGREE) : by_rails;
	uint32_t members = graph->member_count;
	struct builder builder = {graph, member};

	if (members <= 2 || graph->shape == GRAPH_MESH ||
	    (graph->shape == GRAPH_SPARSE && members <= degree + 1))
		add_mesh(&builder);
	else if (graph->shape == GRAPH_SPARSE)
		add_sparse(&builder, rail, degree);
	else
		for (uint32_t src = 0; src < members; src++)
			if (graph->shape == GRAPH_RING || src != graph->hub)
				emit(&builder, src,
				     graph->shape == GRAPH_RING ? (src + 1) % members : graph->hub);
	*count = builder.edge_count;
	return builder.edges;
}
