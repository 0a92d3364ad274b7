/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/tally.h"

/*
 * The connected parts of a graph, but for thin bridges. An edge says that two things belong to one
 * switch, and its weight how many routes say so. A forged or stale route is a light edge between
 * two dense parts, and must not make one switch of them.
 */
struct clusters {
	uint32_t *of; /* each vertex's cluster, or UINT32_MAX if it has no edge; g_free() it */
	uint32_t count;
};

struct clusters clusters_find(const struct tally *edges, size_t vertex_count);
