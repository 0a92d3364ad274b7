/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/vector.h"

/*
 * The connected parts of a graph, but for thin bridges. An edge says that two things belong to one
 * switch, and its weight how many routes say so. A forged or stale route is a light edge between
 * two dense parts, and must not make one switch of them.
 */
struct clusters {
	uint32_t *of; /* each vertex's cluster, or UINT32_MAX if it has no edge; g_free() it */
	uint32_t count;
};

/* Two vertices may have many edges, whose weights add up. All zeroes is an empty list. */
struct weighted_edges {
	struct weighted_edge {
		uint32_t a, b, weight;
	} * all; /* a vector */
	size_t count;
};

static inline void
weighted_edges_add(struct weighted_edges *edges, uint32_t a, uint32_t b, uint32_t weight)
{
	*APPEND(edges->all, edges->count) = (struct weighted_edge){a, b, weight};
}

struct clusters clusters_find(const struct weighted_edges *edges, size_t vertex_count);
