/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_routes.h"

#include "base/vector.h"

static uint32_t
find_port(const struct evidence *evidence, uint32_t port)
{
	const struct evidence_port *named = &evidence->ports[port];

	if (evidence->map == NULL)
		return MAP_NONE;
	return map_find_port(evidence->map, evidence->hosts[named->host].name, named->name);
}

uint32_t
matrix_leaf_of(const struct evidence *evidence, uint32_t port)
{
	uint32_t found = find_port(evidence, port);

	return found != MAP_NONE ? evidence->map->ports[found].leaf : MAP_NONE;
}

/* Or it stays within a leaf, which is all its route. */
static bool
is_traced(const struct evidence *evidence, const struct kept_edge *edge)
{
	uint32_t src = edge->senders[FORWARD], dst = edge->senders[BACKWARD];
	uint32_t leaf = matrix_leaf_of(evidence, src);

	return (leaf != MAP_NONE && leaf == matrix_leaf_of(evidence, dst)) ||
	       map_find_pair(evidence->map, find_port(evidence, src), find_port(evidence, dst)) !=
		       NULL;
}

/* Clears the counts of the edge's flows whose routes have gaps. Returns whether it has any. */
static bool
forget_gaps(const struct evidence *evidence, const struct kept_edge *edge)
{
	bool any = false;

	for (int way = 0; way < DIRECTIONS; way++) {
		const struct map_pair *pair =
			map_find_pair(evidence->map, find_port(evidence, edge->senders[way]),
				      find_port(evidence, edge->senders[!way]));

		for (unsigned int i = 0; i < edge->figures->path_count; i++) {
			const struct map_route *route = map_route_of(evidence->map, pair, i);
			struct flow_figures *flow = &edge->figures->paths[i].flows[way];

			if (route == NULL || route->known || route->hop_count < 2)
				continue;
			memset(flow->spans, 0, sizeof(flow->spans));
			any = true;
		}
	}
	return any;
}

/* The ports of the leaf at one end of a link. Returns whether it has any. */
static bool
mark_leaf(const struct evidence *evidence, const struct fault_details *link, bool *below)
{
	bool any = false;

	for (uint32_t port = 0; port < evidence->port_count; port++) {
		uint32_t leaf = matrix_leaf_of(evidence, port);
		const char *name = leaf != MAP_NONE ? evidence->map->switches[leaf].name : "";

		if (strcmp(name, link->from) == 0 || strcmp(name, link->to) == 0)
			any = below[port] = true;
	}
	return any;
}

static void
mark_rails(const struct evidence *evidence, const struct fault_details *details, bool *below)
{
	g_autoptr(GHashTable) rails = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; i < details->affected_count; i++)
		g_hash_table_add(rails, evidence->ports[details->affected[i]].rail);
	for (uint32_t port = 0; port < evidence->port_count; port++)
		below[port] |= g_hash_table_contains(rails, evidence->ports[port].rail);
}

/* Marks the ports whose flows may cross a link or a spine that the traced edges name. */
static void
mark_below_faults(const struct evidence *traced, const struct health_limits *limits, bool *below)
{
	struct diagnosis diagnosis = {0};

	if (diagnose(traced, limits, &diagnosis) < 0)
		return;
	for (size_t i = 0; i < diagnosis.fault_count; i++) {
		const struct fault *fault = &diagnosis.faults[i];

		if ((fault->scope == SCOPE_LINK && !mark_leaf(traced, fault->details, below)) ||
		    (fault->scope == SCOPE_SWITCH && fault->details->member_count == 0))
			mark_rails(traced, fault->details, below);
	}
	diagnosis_clear(&diagnosis);
}

size_t
matrix_leave_out_untraced(struct evidence *evidence, const struct health_limits *limits)
{
	size_t count = evidence->edge_count;
	struct evidence traced = *evidence;
	bool has_gaps = false;

	if (evidence->map == NULL || evidence->map->pair_count == 0)
		return 0;

	g_autofree bool *below = g_new0(bool, evidence->port_count);

	traced.edges = NULL;
	traced.edge_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct kept_edge edge = evidence->edges[i];

		if (!is_traced(evidence, &edge))
			continue;
		edge.figures = g_memdup2(edge.figures, edge_figures_bytes(edge.figures));
		has_gaps |= forget_gaps(evidence, &edge);
		*APPEND(traced.edges, traced.edge_count) = edge;
	}
	if (traced.edge_count < count || has_gaps)
		mark_below_faults(&traced, limits, below);
	for (size_t i = 0; i < traced.edge_count; i++)
		g_free(traced.edges[i].figures);
	g_free(traced.edges);

	evidence->edge_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct kept_edge edge = evidence->edges[i];
		bool may_cross = below[edge.senders[FORWARD]] || below[edge.senders[BACKWARD]];

		if (may_cross && !is_traced(evidence, &edge)) {
			g_free(edge.figures);
			continue;
		}
		if (may_cross)
			forget_gaps(evidence, &edge);
		evidence->edges[evidence->edge_count++] = edge;
	}
	return count - evidence->edge_count;
}
