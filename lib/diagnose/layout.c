/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/layout.h"

#include "base/disjoint_sets.h"
#include "base/nanotime.h"
#include "base/vector.h"

/* For a flow whose leaf is not known either. */
#define CHANCE_FROM_ANYWHERE 0.01F
#define CHANCE_MAX 0.9F

void
port_sets_join(uint32_t *sets, uint32_t a, uint32_t b)
{
	a = set_root(sets, a);
	b = set_root(sets, b);
	sets[MAX(a, b)] = MIN(a, b);
}

static void
find_islands(struct layout *layout, const struct evidence *evidence)
{
	layout->islands = g_new(uint32_t, evidence->port_count);
	for (uint32_t port = 0; port < evidence->port_count; port++)
		layout->islands[port] = port;
	for (size_t i = 0; i < evidence->edge_count; i++)
		port_sets_join(layout->islands, evidence->edges[i].senders[FORWARD],
			       evidence->edges[i].senders[BACKWARD]);
	for (uint32_t port = 0; port < evidence->port_count; port++)
		layout->islands[port] = set_root(layout->islands, port);
}

static void
find_in_map(struct layout *layout, const struct evidence *evidence)
{
	const struct fabric_map *map = layout->map;

	layout->map_ports = g_new(uint32_t, evidence->port_count);
	layout->leaves = g_new(uint32_t, evidence->port_count);
	for (size_t i = 0; i < evidence->port_count; i++) {
		const struct evidence_port *port = &evidence->ports[i];
		uint32_t found =
			map->port_count > 0
				? map_find_port(map, evidence->hosts[port->host].name, port->name)
				: MAP_NONE;

		layout->map_ports[i] = found;
		layout->leaves[i] = found != MAP_NONE ? map->ports[found].leaf : MAP_NONE;
	}
	layout->pairs = g_new0(const struct map_pair *, DIRECTIONS * evidence->edge_count);
	for (size_t i = 0; i < DIRECTIONS * evidence->edge_count; i++) {
		const uint32_t *senders = evidence->edges[i / DIRECTIONS].senders;
		uint32_t sender = layout->map_ports[senders[flow_way(i)]];
		uint32_t receiver = layout->map_ports[senders[!flow_way(i)]];

		if (sender != MAP_NONE && receiver != MAP_NONE)
			layout->pairs[i] = map_find_pair(map, sender, receiver);
	}
}

static bool
climbs(const struct fabric_map *map, uint32_t from, uint32_t to)
{
	return map->switches[from].tier < map->switches[to].tier;
}

static void
find_children(struct layout *layout)
{
	const struct fabric_map *map = layout->map;

	layout->uplink_counts = g_new0(uint32_t, map->switch_count);
	layout->children = g_new(GArray *, map->switch_count);
	layout->has_ports = g_new(bool, map->switch_count);
	for (size_t i = 0; i < map->switch_count; i++) {
		layout->children[i] = g_array_new(false, false, sizeof(uint32_t));
		layout->has_ports[i] = map->switches[i].port_count > 0;
	}
	for (size_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &map->links[i];
		bool up = climbs(map, link->from, link->to);
		uint32_t lower = up ? link->from : link->to, upper = up ? link->to : link->from;

		if (up || (link->reverse == MAP_NONE && climbs(map, lower, upper))) {
			layout->uplink_counts[lower]++;
			g_array_append_val(layout->children[upper], lower);
		}
	}
}

void
layout_start(struct layout *layout, struct flows *flows)
{
	static const struct fabric_map no_map;
	const struct evidence *evidence = flows->inquiry->evidence;

	*layout = (struct layout){flows, evidence->map ?: &no_map};
	find_islands(layout, evidence);
	find_in_map(layout, evidence);
	find_children(layout);
	for (size_t i = 0; layout->map->link_count > 0 && i < evidence->edge_count; i++) {
		bool failing = flows->surveys[i].failing != 0;

		for (uint32_t flow = flows->firsts[i];
		     (failing || layout->map->has_new_routes) && flow < flows->firsts[i + 1];
		     flow++) {
			const struct map_route *route = layout_route(layout, flow);

			if (failing && !layout_is_traced(layout, flow))
				*APPEND(layout->untraced, layout->untraced_count) = flow;
			if (route != NULL && route->rerouted)
				flow_note_rerouting(flows, flow, route->steady_s * NS_PER_S);
		}
	}
}

void
layout_free(struct layout *layout)
{
	for (size_t i = 0; i < layout->map->switch_count; i++)
		g_array_unref(layout->children[i]);
	g_free(layout->children);
	g_free(layout->uplink_counts);
	g_free(layout->has_ports);
	g_free(layout->untraced);
	g_free(layout->pairs);
	g_free(layout->map_ports);
	g_free(layout->leaves);
	g_free(layout->islands);
}

/* Each switch spreads its flows evenly over its uplinks. Switches are in order of tier. */
static void
spread_down(const struct layout *layout, uint32_t top, float *shares)
{
	for (uint32_t at = top + 1; at-- > 0;)
		for (guint i = 0; shares[at] > 0 && i < layout->children[at]->len; i++) {
			uint32_t child = g_array_index(layout->children[at], uint32_t, i);

			shares[child] += shares[at] / (float)layout->uplink_counts[child];
		}
}

struct catchment
catchment_create(const struct layout *layout, uint32_t link, uint32_t at, uint32_t island)
{
	const struct fabric_map *map = layout->map;
	struct catchment catchment = {layout, link, at, island, g_new0(float, map->switch_count),
				      true,   true};
	float share = 1;

	if (link != MAP_NONE) {
		catchment.by_sender = climbs(map, map->links[link].from, map->links[link].to);
		catchment.by_receiver = !catchment.by_sender;
		at = catchment.by_sender ? map->links[link].from : map->links[link].to;
		share /= (float)MAX(layout->uplink_counts[at], 1);
	}
	catchment.shares[at] = share;
	spread_down(layout, at, catchment.shares);
	return catchment;
}

void
catchment_free(struct catchment *catchment)
{
	g_free(catchment->shares);
}

/* Whether the part of its route that is known crosses the place. */
static bool
catchment_has(const struct catchment *catchment, uint32_t flow)
{
	const struct map_route *route = layout_route(catchment->layout, flow);

	for (unsigned int i = 0; route != NULL && i < route->hop_count; i++) {
		const struct map_hop *hop = &map_hops_of(catchment->layout->map, route)[i];

		if (catchment->link != MAP_NONE ? hop->link == catchment->link
						: hop->at == catchment->at)
			return true;
	}
	return false;
}

static float
share_of(const struct catchment *catchment, uint32_t leaf)
{
	return leaf != MAP_NONE ? catchment->shares[leaf] : CHANCE_FROM_ANYWHERE;
}

float
catchment_chance(const struct catchment *catchment, uint32_t flow)
{
	const struct layout *layout = catchment->layout;
	uint32_t sender = flow_sender(layout->flows, flow);
	uint32_t from = layout->leaves[sender];
	uint32_t to = layout->leaves[flow_receiver(layout->flows, flow)];
	float chance;

	if ((from == to && from != MAP_NONE) ||
	    (MAX(from, to) == MAP_NONE && layout->islands[sender] != catchment->island))
		return 0;
	chance = MAX(catchment->by_sender ? share_of(catchment, from) : 0,
		     catchment->by_receiver ? share_of(catchment, to) : 0);
	return chance > 0 && !catchment_has(catchment, flow) ? MIN(chance, CHANCE_MAX) : 0;
}

bool
catchment_reaches(const struct catchment *catchment, uint32_t flow)
{
	return catchment_has(catchment, flow) || (!layout_is_traced(catchment->layout, flow) &&
						  catchment_chance(catchment, flow) > 0);
}
