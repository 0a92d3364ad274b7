/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Who probes whom. Every node evaluates these pure functions for itself, and the two ends of an
 * edge get the same answer. Members are numbered from 0 in the order of the member list. Changing
 * any result here changes the fleet's protocol.
 *
 * The sparse graph is a union of rings through the members in shuffled orders, different for each
 * rail. Paths grow with the logarithm of the fleet, and each port probes half of its edges. A port
 * has ten edges on a host with one rail, six with two rails and four with more. In fleets of over
 * 64, rings now and then coincide, and a port that should have more than four has a few less.
 *
 * Hosts need not have the same rails. The edges for a larger `rail_count` are a subset of those for
 * a smaller one, with the same end probing. So a node greets the neighbours that its own rail count
 * gives, and an edge exists if both ends have a port on the rail and graph_role() finds it for the
 * SMALLER of their two rail counts. A port that is left short, because its neighbours lack the
 * rail, may announce a rail count of 1 to get more.
 */

enum graph_shape {
	GRAPH_SPARSE,
	GRAPH_MESH,
	GRAPH_RING, /* in list order; each member probes the next */
	GRAPH_STAR, /* the others probe the hub */
};

/* "sparse", "mesh", "ring" and "star", then NULL. */
extern const char *const graph_shape_names[];

#define GRAPH_MAX_DEGREE 64

/* With two members, member 0 probes whatever the shape. */
struct graph {
	enum graph_shape shape;
	uint32_t member_count;
	uint32_t hub;    /* GRAPH_STAR only */
	uint32_t degree; /* GRAPH_SPARSE only: edges of a port, from 2; 0 goes by the rail count */
};

enum graph_role {
	GRAPH_NO_EDGE,
	GRAPH_PROBES,
	GRAPH_REFLECTS,
};

struct graph_neighbour {
	uint32_t member;
	enum graph_role role; /* of the member whose neighbour this is */
};

/* No member has more neighbours on one rail than this. */
size_t graph_most_neighbours(const struct graph *graph);

/*
 * Fills `out`, which has room for graph_most_neighbours(), and returns the count. `rail` is any
 * number that both ends give the rail: its position or a hash of its name.
 */
size_t graph_neighbours(const struct graph *graph, uint32_t member, uint64_t rail,
			uint32_t rail_count, struct graph_neighbour *out);

/* What `member` does on its edge with `peer`. */
enum graph_role graph_role(const struct graph *graph, uint32_t member, uint32_t peer, uint64_t rail,
			   uint32_t rail_count);
