/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/neighbours.h"

#include <stdlib.h>

#include "base/vector.h"

/* From here on, more rails make no difference to the graph. */
#define RAILS_COUNTED_MAX 3

struct rail_roles {
	uint64_t rail;
	uint32_t rail_count;
	GHashTable *roles;
};

void
neighbours_free(struct neighbours *neighbours)
{
	for (size_t i = 0; i < neighbours->rail_count; i++)
		g_hash_table_destroy(neighbours->rails[i].roles);
	g_free(neighbours->rails);
	*neighbours = (struct neighbours){0};
}

bool
neighbours_update(struct neighbours *neighbours, const struct plan *plan, bool trusts_list)
{
	if (neighbours->plan == plan && neighbours->changes == plan->members.changes &&
	    neighbours->trusts_list == trusts_list)
		return false;
	neighbours_free(neighbours);
	*neighbours = (struct neighbours){plan, trusts_list, plan->members.changes};
	return true;
}

static bool
is_active(const struct neighbours *neighbours, uint32_t number)
{
	const struct member *member = &neighbours->plan->members.list[number];

	return number == neighbours->plan->self || member->state == MEMBER_ACTIVE ||
	       (neighbours->trusts_list && member_is_expected(member) && !member->unnamed);
}

static bool
is_silent(const struct neighbours *neighbours, uint32_t number)
{
	return neighbours->plan->members.list[number].state == MEMBER_SILENT &&
	       !is_active(neighbours, number);
}

static void
set_role(GHashTable *roles, uint32_t member, bool probes)
{
	if (!g_hash_table_contains(roles, GUINT_TO_POINTER(member)))
		g_hash_table_insert(roles, GUINT_TO_POINTER(member),
				    GINT_TO_POINTER(probes ? EDGE_PROBES : EDGE_REFLECTS));
}

/* A pair gets one edge: the first --edge wins, and within one the member that is listed first. */
static void
add_own_edges(const struct neighbours *neighbours, const struct own_edges *edges, GHashTable *roles)
{
	const struct plan *plan = neighbours->plan;
	const struct member *list = plan->members.list, *self = &list[plan->self];
	bool is_source = members_find(&edges->sources, self->name) != MEMBER_NONE;
	bool is_target = members_find(&edges->targets, self->name) != MEMBER_NONE;

	for (uint32_t i = 0; i < plan->members.count && (is_source || is_target); i++) {
		bool probes =
			is_source && members_find(&edges->targets, list[i].name) != MEMBER_NONE;
		bool reflects =
			is_target && members_find(&edges->sources, list[i].name) != MEMBER_NONE;

		if (i != plan->self && (probes || reflects) &&
		    (is_active(neighbours, i) || is_silent(neighbours, i)))
			set_role(roles, i,
				 probes && (!reflects || member_compare(self, &list[i]) < 0));
	}
}

/* With `for_silent`, it lays the graph over the silent members too, and takes only their edges. */
static void
add_graph(const struct neighbours *neighbours, const struct rail_roles *rail, bool for_silent)
{
	const struct plan *plan = neighbours->plan;
	const struct member *list = plan->members.list;
	g_autofree uint32_t *numbers = g_new0(uint32_t, plan->members.count);
	g_autofree uint64_t *ids = g_new(uint64_t, plan->members.count);
	struct graph graph = {plan->rules.shape, .ids = ids, .degree = plan->rules.degree};
	uint32_t own_place = 0, silent_count = 0;
	size_t count;

	for (uint32_t i = 0; i < plan->members.count; i++) {
		silent_count += is_silent(neighbours, i);
		if (is_active(neighbours, i) || (for_silent && is_silent(neighbours, i)))
			numbers[graph.member_count++] = i;
	}
	if (for_silent && silent_count == 0)
		return;
	if (graph_needs_order(&graph))
		members_sort(&plan->members, numbers, graph.member_count);
	for (uint32_t i = 0; i < graph.member_count; i++) {
		ids[i] = list[numbers[i]].id;
		own_place = numbers[i] == plan->self ? i : own_place;
		graph.hub = list[numbers[i]].rank < list[numbers[graph.hub]].rank ? i : graph.hub;
	}

	g_autofree struct graph_edge *edges =
		graph_edges(&graph, own_place, rail->rail, rail->rail_count, &count);

	for (size_t i = 0; i < count; i++) {
		const struct graph_edge *edge = &edges[i];
		uint32_t peer = numbers[edge->src == own_place ? edge->dst : edge->src];

		if (!for_silent || is_silent(neighbours, peer))
			set_role(rail->roles, peer, edge->src == own_place);
	}
}

GHashTable *
neighbours_on_rail(struct neighbours *neighbours, const char *name, uint32_t rail_count)
{
	const struct graph_rules *rules = &neighbours->plan->rules;
	struct rail_roles *rail;
	char *end;
	uint64_t number = strtoull(name, &end, 10);

	number = *end == '\0' ? number : member_id_of(name);
	rail_count = MIN(rail_count, RAILS_COUNTED_MAX);
	for (size_t i = 0; i < neighbours->rail_count; i++)
		if (neighbours->rails[i].rail == number &&
		    neighbours->rails[i].rail_count == rail_count)
			return neighbours->rails[i].roles;
	rail = APPEND(neighbours->rails, neighbours->rail_count);
	*rail = (struct rail_roles){number, rail_count, g_hash_table_new(NULL, NULL)};
	for (size_t i = 0; i < rules->own_edge_count; i++)
		add_own_edges(neighbours, &rules->own_edges[i], rail->roles);
	if (rules->has_graph) {
		add_graph(neighbours, rail, false);
		add_graph(neighbours, rail, true);
	}
	return rail->roles;
}

uint32_t
neighbours_next_member(const struct neighbours *neighbours)
{
	const struct plan *plan = neighbours->plan;
	const struct member *list = plan->members.list;
	uint32_t firsts[2] = {MEMBER_NONE, MEMBER_NONE}; /* of those before this node, and after */

	for (uint32_t i = 0; i < plan->members.count; i++) {
		if (i == plan->self || !is_active(neighbours, i))
			continue;

		uint32_t *first = &firsts[member_compare(&list[i], &list[plan->self]) > 0];

		if (*first == MEMBER_NONE || member_compare(&list[i], &list[*first]) < 0)
			*first = i;
	}
	return firsts[firsts[1] != MEMBER_NONE];
}
