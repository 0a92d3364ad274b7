/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/graph.h"

#include "base/util.h"

/* Up to here all of a rail's rings share one order, in which distinct strides cannot coincide. */
#define SMALL_FLEET 64
#define SHUFFLE_ROUNDS 4

const char *const graph_shape_names[] = {"sparse", "mesh", "ring", "star", NULL};

/* A keyed order of the members, in which either of member and place gives the other at once. */
struct order {
	uint64_t key;
	uint32_t count;
	unsigned half_bits;
};

/* The finaliser of SplitMix64. */
static uint64_t
mix(uint64_t x)
{
	x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
	return x ^ (x >> 31);
}

static struct order
order_for(uint32_t count, uint64_t rail, uint32_t number)
{
	struct order order = {.key = mix(mix(rail + 1) + number), .count = count, .half_bits = 1};

	while (UINT64_C(1) << 2 * order.half_bits < count)
		order.half_bits++;
	return order;
}

/*
 * A Feistel network, repeated until it lands within the count. One more member moves only one
 * other, so most edges survive when the fleet grows.
 */
static uint32_t
shuffle(const struct order *order, uint32_t value, bool backwards)
{
	uint32_t mask = (1U << order->half_bits) - 1;

	do {
		uint32_t halves[2] = {value & mask, value >> order->half_bits};

		for (unsigned i = 0; i < SHUFFLE_ROUNDS; i++) {
			uint64_t round = backwards ? SHUFFLE_ROUNDS - 1 - i : i;

			halves[round & 1] ^=
				mix(order->key + (round << 32) + halves[~round & 1]) & mask;
		}
		value = halves[1] << order->half_bits | halves[0];
	} while (value >= order->count);
	return value;
}

static uint32_t
common_divisor(uint32_t a, uint32_t b)
{
	return b == 0 ? a : common_divisor(b, a % b);
}

/* Runs through every stride up to half the count: 1 first, then far apart, and the half last. */
static uint32_t
small_stride(uint32_t count, uint32_t number)
{
	uint32_t below_half = count / 2 - 1;
	uint32_t step = 1, laps;

	if (number >= below_half)
		return count / 2;
	while ((step + 1) * (step + 1) < count)
		step++;
	/* Stepping would come back to where it began, so each lap starts one further on. */
	laps = number * common_divisor(step, below_half) / below_half;
	return 1 + (number * step + laps) % below_half;
}

/* Where layers coincide the first decides who probes, and both ends meet them in the same order. */
static size_t
add_new(struct graph_neighbour *out, size_t count, uint32_t member, enum graph_role role)
{
	for (size_t i = 0; i < count; i++)
		if (out[i].member == member)
			return count;
	out[count] = (struct graph_neighbour){member, role};
	return count + 1;
}

static uint32_t
sparse_degree(const struct graph *graph, uint32_t rail_count)
{
	uint32_t by_rails = rail_count <= 1 ? 10 : rail_count == 2 ? 6 : 4;
	uint32_t wanted = graph->degree ? CLAMPED(graph->degree, 2, GRAPH_MAX_DEGREE) : by_rails;

	return MIN(wanted, graph->member_count - 1);
}

/*
 * Each layer joins every place in an order to those a stride before and after it. An odd degree
 * ends with a half layer, which joins it to only one of them.
 *
 * In a large fleet two layers share an order. That makes a torus: four neighbours for certain, and
 * loops of four edges everywhere. Each further order cuts across it and shortens the paths.
 */
static size_t
sparse_neighbours(const struct graph *graph, uint32_t member, uint64_t rail, uint32_t rail_count,
		  struct graph_neighbour *out)
{
	uint32_t degree = sparse_degree(graph, rail_count), members = graph->member_count;
	size_t count = 0;

	for (uint32_t layer = 0; 2 * layer < degree; layer++) {
		bool half = 2 * layer + 1 == degree;
		uint32_t stride = members / 2, place, after, before;
		struct order order;

		if (members <= SMALL_FLEET) {
			order = order_for(members, rail, 0);
			if (!half)
				stride = small_stride(members, layer);
		} else {
			order = order_for(members, rail, half ? UINT32_MAX : layer / 2);
			if (!half)
				stride = layer % 2 ? (3U << order.half_bits) / 4 + 1 : 1;
		}

		place = shuffle(&order, member, false);
		after = (place + stride) % members;
		before = (place + members - stride) % members;
		if (!half || place < stride)
			count = add_new(out, count, shuffle(&order, after, true), GRAPH_PROBES);
		if (!half || before < stride)
			count = add_new(out, count, shuffle(&order, before, true), GRAPH_REFLECTS);
	}
	return count;
}

static enum graph_role
probes_if(bool probes)
{
	return probes ? GRAPH_PROBES : GRAPH_REFLECTS;
}

enum graph_role
graph_role(const struct graph *graph, uint32_t member, uint32_t peer, uint64_t rail,
	   uint32_t rail_count)
{
	struct graph_neighbour neighbours[GRAPH_MAX_DEGREE];
	uint32_t members = graph->member_count;
	uint32_t ahead;

	if (member == peer || member >= members || peer >= members)
		return GRAPH_NO_EDGE;
	if (members == 2)
		return probes_if(member == 0);

	ahead = peer > member ? peer - member : peer + members - member;
	switch (graph->shape) {
	case GRAPH_MESH:
		return probes_if(2 * ahead == members ? member < peer : 2 * ahead < members);
	case GRAPH_RING:
		return ahead == 1 || ahead == members - 1 ? probes_if(ahead == 1) : GRAPH_NO_EDGE;
	case GRAPH_STAR:
		return member == graph->hub || peer == graph->hub ? probes_if(peer == graph->hub)
								  : GRAPH_NO_EDGE;
	case GRAPH_SPARSE:
		for (size_t i = sparse_neighbours(graph, member, rail, rail_count, neighbours);
		     i--;)
			if (neighbours[i].member == peer)
				return neighbours[i].role;
	}
	return GRAPH_NO_EDGE;
}

size_t
graph_most_neighbours(const struct graph *graph)
{
	if (graph->shape == GRAPH_SPARSE)
		return sparse_degree(graph, 1);
	return graph->shape == GRAPH_RING ? 2 : graph->member_count - 1;
}

size_t
graph_neighbours(const struct graph *graph, uint32_t member, uint64_t rail, uint32_t rail_count,
		 struct graph_neighbour *out)
{
	uint32_t members = graph->member_count;
	size_t count = 0;

	if (members > 2 && graph->shape == GRAPH_SPARSE)
		return sparse_neighbours(graph, member, rail, rail_count, out);

	if (members > 2 && graph->shape == GRAPH_RING) {
		out[count++].member = (member + 1) % members;
		out[count++].member = (member + members - 1) % members;
	} else if (graph->shape == GRAPH_STAR && member != graph->hub) {
		out[count++].member = graph->hub;
	} else {
		for (uint32_t ahead = 1; ahead < members; ahead++)
			out[count++].member = (member + ahead) % members;
	}
	for (size_t i = 0; i < count; i++)
		out[i].role = graph_role(graph, member, out[i].member, rail, rail_count);
	return count;
}
