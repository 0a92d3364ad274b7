/* SPDX-License-Identifier: BSD-3-Clause */
/* Which flows cross the suspects of a lineup, or may. */
#include "diagnose/listing.h"

static bool
is_listed(const struct listing *listing, enum place_kind kind, uint32_t at, unsigned int direction)
{
	return listing->slot_suspects[slot_of(listing, kind, at, direction)] != SUSPECT_NONE;
}

/* Turns slots into the numbers of their suspects, and returns how many have one. */
static size_t
keep_suspects(const struct listing *listing, uint32_t *slots, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (listing->slot_suspects[slots[i]] != SUSPECT_NONE)
			slots[kept++] = listing->slot_suspects[slots[i]];
	return kept;
}

/* For each of the map's pairs, a bit for each path that crosses a listed link or spine. */
static uint32_t *
find_crossing_paths(const struct listing *listing)
{
	const struct fabric_map *map = listing->layout->map;
	uint32_t *paths = g_new0(uint32_t, map->pair_count);

	for (uint32_t entry = 0; entry < map->link_count + map->switch_count; entry++) {
		bool is_link = entry < map->link_count;
		uint32_t at = is_link ? map->links[entry].to : entry - map->link_count;

		if (!(is_link && is_listed(listing, AT_LINK, entry, 0)) &&
		    (listing->layout->has_ports[at] || !is_listed(listing, AT_SWITCH, at, 0)))
			continue;
		for (uint32_t i = map->first_crossings[entry]; i < map->first_crossings[entry + 1];
		     i++)
			paths[map->crossings[i] / PATHS_MAX] |= 1U << map->crossings[i] % PATHS_MAX;
	}
	return paths;
}

/* Whether some listed place holds whole edges of the port, or one path of each. */
static bool
is_involved(const struct listing *listing, uint32_t port)
{
	uint32_t leaf = listing->layout->leaves[port], cut = listing->lineup->cuts[port];
	bool involved = listing->ports[port].has_pairs || listing->ports[port].has_paths ||
			is_listed(listing, AT_ISLAND, listing->layout->islands[port], 0) ||
			(leaf != MAP_NONE && is_listed(listing, AT_SWITCH, leaf, 0));

	for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++)
		involved |= is_listed(listing, AT_PORT, port, direction) ||
			    (leaf != MAP_NONE && is_listed(listing, AT_UPLINKS, leaf, direction)) ||
			    (cut != EVIDENCE_NONE && is_listed(listing, AT_CUT, cut, direction));
	return involved;
}

static void
collect_edge(struct listing *listing, size_t edge, const uint32_t crossing_paths[DIRECTIONS])
{
	struct flows *flows = listing->flows;
	const uint32_t *ends = flows->inquiry->edges[edge].senders;
	bool has_paths = flows->inquiry->edges[edge].figures->path_count > 1 &&
			 (listing->ports[ends[FORWARD]].has_paths ||
			  listing->ports[ends[BACKWARD]].has_paths);
	uint32_t numbers[DIRECTIONS][EDGE_SLOTS_MAX + ROUTE_SLOTS_MAX + 3];
	size_t edge_counts[DIRECTIONS];

	flows_sample_edge(flows, edge);
	for (int way = 0; way < DIRECTIONS; way++) {
		struct place pair = pair_of(flows, flows->firsts[edge] + way);
		size_t count = edge_slots(listing, edge, way, numbers[way]);

		count = keep_suspects(listing, numbers[way], count);
		if (listing->ports[pair.at].has_pairs &&
		    (numbers[way][count] = find_sparse(listing, &pair)) != SUSPECT_NONE)
			count++;
		edge_counts[way] = count;
	}
	for (uint32_t flow = flows->firsts[edge]; flow < flows->firsts[edge + 1]; flow++) {
		uint32_t *own = numbers[flow_way(flow)], paths = crossing_paths[flow_way(flow)];
		size_t count = edge_counts[flow_way(flow)];

		if (flow_sample(flows, flow).sent == 0)
			continue;
		if (paths != 0 &&
		    paths >> flow_path(flows, flow) %
					    layout_pair(listing->layout, flow)->path_count &
			    1)
			count += keep_suspects(listing, own + count,
					       route_slots(listing, flow, own + count));
		for (unsigned int direction = FAULT_IN; has_paths && direction <= FAULT_OUT;
		     direction++) {
			struct place place = port_path_of(flows, flow, direction);

			own[count] = find_sparse(listing, &place);
			count += own[count] != SUSPECT_NONE;
		}
		while (count-- > 0)
			add_crossing(&listing->lineup->suspects[own[count]],
				     flow_witness(flows, flow), 1);
	}
}

void
listing_collect(struct listing *listing)
{
	const struct layout *layout = listing->layout;
	const struct evidence *evidence = listing->flows->inquiry->evidence;
	g_autofree uint32_t *paths_of_pairs = find_crossing_paths(listing);
	g_autofree bool *involved = g_new(bool, evidence->port_count);

	for (uint32_t port = 0; port < evidence->port_count; port++)
		involved[port] = is_involved(listing, port);
	for (size_t i = 0; i < evidence->edge_count; i++) {
		const uint32_t *ends = evidence->edges[i].senders;
		uint32_t paths[DIRECTIONS];

		for (int way = 0; way < DIRECTIONS; way++) {
			const struct map_pair *pair = layout->pairs[i * DIRECTIONS + way];

			paths[way] = pair != NULL ? paths_of_pairs[pair - layout->map->pairs] : 0;
		}
		if (involved[ends[FORWARD]] || involved[ends[BACKWARD]] ||
		    (paths[FORWARD] | paths[BACKWARD]) != 0)
			collect_edge(listing, i, paths);
	}
}

struct catchment
lineup_catchment(const struct lineup *lineup, uint32_t suspect)
{
	const struct layout *layout = lineup->layout;
	const struct place *place = &lineup->places[suspect];
	uint32_t flow = lineup->suspects[suspect].crossings[0].flow;
	uint32_t island = layout->islands[flow_sender(layout->flows, flow)];

	if (place->kind == AT_LINK)
		return catchment_create(layout, place->at, MAP_NONE, island);
	if (place->kind == AT_SWITCH && layout->map->switches[place->at].port_count == 0)
		return catchment_create(layout, MAP_NONE, place->at, island);
	return (struct catchment){0};
}

/* A clean flow that is not traced says too little to be worth adding. */
void
lineup_add_unsure(void *context, uint32_t number)
{
	struct lineup *lineup = context;
	const struct layout *layout = lineup->layout;
	struct suspect *suspect = &lineup->suspects[number];
	struct catchment catchment = lineup_catchment(lineup, number);

	for (size_t i = 0; catchment.shares != NULL && i < lineup->untraced_count; i++) {
		float chance = catchment_chance(&catchment, lineup->untraced[i]);

		if (chance > 0)
			add_crossing(suspect, flow_witness(layout->flows, lineup->untraced[i]),
				     chance);
	}
	catchment_free(&catchment);
}
