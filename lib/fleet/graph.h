/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Who probes whom. Every node evaluates this pure function for itself, and the two ends of an edge
 * get the same answer. Changing any result here changes the fleet's protocol.
 *
 * The sparse graph is a union of rings, different for each rail. A ring orders the members by a
 * hash of their ids, and each probes the next. So when one leaves, only its own edges go, and one
 * new edge closes each ring. Paths grow with the logarithm of the fleet. A port has ten edges on a
 * host with one rail, six with two rails and four with more; a few less where rings coincide.
 *
 * Hosts need not have the same rails. An edge exists if both ends have a port on the rail, and it
 * is in the graph for the SMALLER of their two rail counts.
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
#define GRAPH_ALL_MEMBERS UINT32_MAX

/* Members are numbered from 0. With two, member 0 probes whatever the shape. */
struct graph {
	enum graph_shape shape;
	uint32_t member_count;
	const uint64_t *ids; /* by member; NULL if their numbers serve as ids */
	uint32_t hub;        /* GRAPH_STAR only */
	uint32_t degree; /* GRAPH_SPARSE only: edges of a port, from 2; 0 goes by the rail count */
};

struct graph_edge {
	uint32_t src, dst; /* the first probes */
};

/* Whether the members must be numbered in list order. If not, only their ids count. */
bool graph_needs_order(const struct graph *graph);

/*
 * The edges of one member, or of GRAPH_ALL_MEMBERS, as a vector. `rail` is any number that both
 * ends give the rail: its position or a hash of its name.
 */
struct graph_edge *graph_edges(const struct graph *graph, uint32_t member, uint64_t rail,
			       uint32_t rail_count, size_t *count);
