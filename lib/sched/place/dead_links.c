/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/place/dead_links.h"

#include "base/vector.h"

struct uplinks {
	unsigned int count, dead;
	const char *fault; /* of one of them; a dead one's if there is any */
};

static uint32_t
find_switch(const struct fabric_map *map, const char *name)
{
	for (uint32_t i = 0; i < map->switch_count; i++)
		if (g_strcmp0(map->switches[i].name, name) == 0)
			return i;
	return MAP_NONE;
}

static bool
leads_up(const struct fabric_map *map, const struct map_link *link)
{
	return map->switches[link->from].tier < map->switches[link->to].tier;
}

static void
mark_links(const struct fabric_map *map, const struct upper_fault *fault,
	   const struct upper_fault **faults)
{
	uint32_t a = find_switch(map, fault->ends[0]), b = find_switch(map, fault->ends[1]);

	/* Switches are in the order of their tiers. */
	for (size_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &map->links[i];

		if (faults[i] != NULL || link->to != MAX(a, b) ||
		    (a != b && link->from != MIN(a, b)))
			continue;
		faults[i] = fault;
		if (a != b)
			return; /* a parallel cable may be sound */
	}
}

static void
cut_below(struct rail_table *table, const struct fabric_map *map, uint32_t top,
	  enum port_state state, const char *text)
{
	g_autofree bool *below = g_new0(bool, map->switch_count);
	g_autofree uint64_t *inside = g_new0(uint64_t, table->host_count + 1);

	below[top] = true;
	for (unsigned int tier = map->switches[top].tier; tier > 1; tier--)
		for (size_t i = 0; i < map->link_count; i++)
			if (below[map->links[i].to] && leads_up(map, &map->links[i]))
				below[map->links[i].from] = true;
	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = &map->ports[i];

		if (port->leaf == MAP_NONE || !below[port->leaf])
			continue;

		const struct table_host *host = rail_table_host(table, port->node);
		int rail = rail_table_rail(table, host, port->name);

		if (rail >= 0)
			inside[host - table->hosts] |= RAIL(rail);
	}
	rail_table_cut_off(table, inside, state, text);
}

void
cut_at_dead_links(struct rail_table *table, const struct fabric_map *map, bool even_partly)
{
	if (map == NULL || table->upper_fault_count == 0)
		return;

	g_autofree const struct upper_fault **faults =
		g_new0(const struct upper_fault *, map->link_count + 1);
	g_autofree struct uplinks *uplinks = g_new0(struct uplinks, map->switch_count + 1);

	/* A link keeps its first fault, so the dead come first. */
	for (int dead = 1; dead >= 0; dead--)
		FOR_EACH(fault, table->upper_faults, table->upper_fault_count)
			if (fault->is_dead == dead)
				mark_links(map, fault, faults);
	for (size_t i = 0; i < map->link_count; i++) {
		struct uplinks *own = &uplinks[map->links[i].from];

		if (!leads_up(map, &map->links[i]))
			continue;
		own->count++;
		if (faults[i] != NULL && own->dead == 0)
			own->fault = faults[i]->text;
		own->dead += faults[i] != NULL && faults[i]->is_dead;
	}
	for (uint32_t i = 0; i < map->switch_count; i++) {
		bool is_cut_off = map->switches[i].tier == 1 && uplinks[i].dead == uplinks[i].count;

		if (uplinks[i].fault != NULL && (is_cut_off || even_partly))
			cut_below(table, map, i, is_cut_off ? PORT_DOWN : PORT_DEGRADED,
				  uplinks[i].fault);
	}
}
