/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/clusters.h"

#include "fabric/tally.h"

#define NONE UINT32_MAX
#define DENSE_WEIGHT 3  /* for each vertex */
#define BRIDGE_SHARE 20 /* a leaf with one host is sparse for good, and must outweigh a forgery */
#define JOIN_ROUNDS_MAX 8

struct arc {
	uint32_t to, weight;
};

struct candidate {
	float share; /* of the vertex's weight that leads into the growing cluster */
	uint32_t vertex;
};

struct vertex {
	uint32_t first_arc, arc_count;
	uint32_t weight;
	uint32_t inward, inward_to; /* its weight into that cluster */
	uint32_t heap_index;        /* while it is a candidate for that cluster */
};

struct graph {
	struct vertex *vertices;
	struct arc *arcs;
	struct candidate *heap;
	size_t heap_count;
	bool has_bridges; /* some edge joins two clusters */
	struct clusters clusters;
};

static inline void
add_arc(struct graph *graph, uint32_t from, uint32_t to, uint32_t weight)
{
	struct vertex *vertex = &graph->vertices[from];

	graph->arcs[vertex->first_arc + vertex->arc_count++] = (struct arc){to, weight};
	vertex->weight += weight;
}

static void
load(struct graph *graph, const struct weighted_edges *edges, size_t vertex_count)
{
	uint32_t arcs = 0;

	for (size_t i = 0; i < edges->count; i++) {
		graph->vertices[edges->all[i].a].arc_count++;
		graph->vertices[edges->all[i].b].arc_count++;
	}
	for (size_t i = 0; i < vertex_count; i++) {
		uint32_t count = graph->vertices[i].arc_count;

		graph->vertices[i] = (struct vertex){.first_arc = arcs, .inward_to = NONE};
		arcs += count;
	}
	for (size_t i = 0; i < edges->count; i++) {
		const struct weighted_edge *edge = &edges->all[i];

		add_arc(graph, edge->a, edge->b, edge->weight);
		add_arc(graph, edge->b, edge->a, edge->weight);
	}
}

static inline void
put(struct graph *graph, size_t at, struct candidate candidate)
{
	graph->heap[at] = candidate;
	graph->vertices[candidate.vertex].heap_index = at;
}

/* `at` is the candidate's old index, or a new one at the heap's end. */
static inline void
sift_up(struct graph *graph, size_t at, struct candidate candidate)
{
	for (; at > 0 && graph->heap[(at - 1) / 2].share < candidate.share; at = (at - 1) / 2)
		put(graph, at, graph->heap[(at - 1) / 2]);
	put(graph, at, candidate);
}

static struct candidate
pop(struct graph *graph)
{
	struct candidate *heap = graph->heap, best = heap[0], last = heap[--graph->heap_count];
	size_t at = 0;

	for (size_t child = 1; child < graph->heap_count; at = child, child = 2 * at + 1) {
		child += child + 1 < graph->heap_count && heap[child + 1].share > heap[child].share;
		if (heap[child].share <= last.share)
			break;
		put(graph, at, heap[child]);
	}
	put(graph, at, last);
	return best;
}

/*
 * Always takes the vertex that is most firmly attached, so a dense part is finished before a bridge
 * is crossed. It stops there: when little weight leaves the cluster, and no vertex is mostly in it.
 */
static void
grow_from(struct graph *graph, uint32_t seed)
{
	uint32_t cluster = graph->clusters.count++, *of = graph->clusters.of;
	uint64_t inside = 0, leaving = 0;

	graph->heap_count = 1;
	put(graph, 0, (struct candidate){1, seed});
	do {
		struct candidate next = pop(graph);
		const struct vertex *vertex = &graph->vertices[next.vertex];

		if (next.share <= 0.5F && 4 * leaving <= inside)
			return;
		of[next.vertex] = cluster;
		if (vertex->inward_to == cluster) {
			inside += vertex->inward;
			leaving -= vertex->inward;
		}
		for (uint32_t i = 0; i < vertex->arc_count; i++) {
			struct arc arc = graph->arcs[vertex->first_arc + i];
			struct vertex *far = &graph->vertices[arc.to];

			if (of[arc.to] != NONE) {
				graph->has_bridges |= of[arc.to] != cluster;
				continue;
			}
			if (far->inward_to != cluster) {
				far->inward_to = cluster;
				far->inward = 0;
				far->heap_index = graph->heap_count++;
			}

			/* Those that are mostly inside are all taken, so their order is of no
			 * account. */
			bool is_sure = far->inward > far->weight / 2;

			far->inward += arc.weight;
			leaving += arc.weight;
			if (!is_sure)
				sift_up(graph, far->heap_index,
					(struct candidate){(float)far->inward / (float)far->weight,
							   arc.to});
		}
	} while (leaving > 0);
}

/* A cluster's first steps may have crossed a bridge. Such a vertex goes where its weight is. */
static void
move_strays(struct graph *graph, size_t vertex_count)
{
	g_autofree uint32_t *weights = g_new0(uint32_t, graph->clusters.count + 1);
	uint32_t *of = graph->clusters.of;

	for (size_t v = 0; v < vertex_count; v++) {
		const struct arc *arcs = &graph->arcs[graph->vertices[v].first_arc];
		uint32_t count = graph->vertices[v].arc_count;

		for (uint32_t i = 0; i < count; i++)
			weights[of[arcs[i].to]] += arcs[i].weight;
		for (uint32_t i = 0; i < count; i++)
			if (weights[of[arcs[i].to]] > weights[of[v]])
				of[v] = of[arcs[i].to];
		for (uint32_t i = 0; i < count; i++)
			weights[of[arcs[i].to]] = 0;
	}
}

/*
 * While few routes are known a switch is hardly more than a tree, and all of it is bridges. Such
 * a part joins the neighbour that it has most to do with. Returns whether one did.
 */
static bool
join_sparse(struct clusters *clusters, const struct weighted_edges *edges, size_t vertex_count)
{
	g_autofree uint32_t *inside = g_new0(uint32_t, clusters->count + 1);
	g_autofree uint32_t *sizes = g_new0(uint32_t, clusters->count + 1);
	g_autofree uint32_t *joins = indexes_create(clusters->count);
	g_autofree bool *stays = g_new0(bool, clusters->count + 1);
	struct tally bridges = {0};
	bool any = false;

	for (size_t v = 0; v < vertex_count; v++)
		if (clusters->of[v] != NONE)
			sizes[clusters->of[v]]++;
	for (size_t i = 0; i < edges->count; i++) {
		const struct weighted_edge *edge = &edges->all[i];
		uint32_t a = clusters->of[edge->a], b = clusters->of[edge->b];

		if (a == b) {
			inside[a] += edge->weight;
		} else {
			tally_add(&bridges, a, b, edge->weight);
			tally_add(&bridges, b, a, edge->weight);
		}
	}

	g_autofree struct plurality *nearest = tally_pluralities(&bridges, clusters->count);

	for (size_t i = 0; i < clusters->count; i++) {
		uint32_t other = nearest[i].choice;

		if (other == NONE || stays[i] || joins[other] != NONE ||
		    inside[i] >= DENSE_WEIGHT * sizes[i] ||
		    inside[i] > BRIDGE_SHARE * nearest[i].votes)
			continue;
		joins[i] = other;
		any = stays[other] = true;
	}
	for (size_t v = 0; v < vertex_count; v++)
		if (clusters->of[v] != NONE && joins[clusters->of[v]] != NONE)
			clusters->of[v] = joins[clusters->of[v]];
	tally_free(&bridges);
	return any;
}

struct clusters
clusters_find(const struct weighted_edges *edges, size_t vertex_count)
{
	struct graph graph = {
		.vertices = g_new0(struct vertex, vertex_count + 1),
		.arcs = g_new(struct arc, 2 * edges->count + 1),
		.heap = g_new(struct candidate, vertex_count + 1),
		.clusters.of = indexes_create(vertex_count),
	};

	load(&graph, edges, vertex_count);
	for (size_t v = 0; v < vertex_count; v++)
		if (graph.clusters.of[v] == NONE && graph.vertices[v].arc_count > 0)
			grow_from(&graph, v);
	for (int round = 0; graph.has_bridges && round < 2; round++)
		move_strays(&graph, vertex_count);
	for (int round = 0; graph.has_bridges && round < JOIN_ROUNDS_MAX; round++)
		if (!join_sparse(&graph.clusters, edges, vertex_count))
			break;
	g_free(graph.vertices);
	g_free(graph.arcs);
	g_free(graph.heap);
	return graph.clusters;
}
