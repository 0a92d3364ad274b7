/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/map.h"

#include "fabric/port_key.h"
#include "fabric/tally.h"

struct fabric_map *
map_ref(struct fabric_map *map)
{
	return map != NULL ? g_atomic_rc_box_acquire(map) : NULL;
}

static void
clear_map(void *context)
{
	struct fabric_map *map = context;

	g_free(map->switches);
	g_free(map->links);
	g_free(map->ports);
	g_free(map->pairs);
	g_free(map->routes);
	g_free(map->hops);
	g_free(map->crossings);
	g_free(map->first_crossings);
	g_free(map->addresses);
	g_free(map->miswirings);
	g_free(map->mistakes.all);
	g_free(map->missing.all);
	g_free(map->switch_addresses);
	byte_map_clear(&map->port_numbers, NULL);
	g_string_chunk_free(map->texts);
}

void
map_unref(struct fabric_map *map)
{
	if (map != NULL)
		g_atomic_rc_box_release_full(map, clear_map);
}

uint32_t
map_find_port(const struct fabric_map *map, const char *node, const char *port)
{
	char room[PORT_KEY_SIZE];

	return index_get(&map->port_numbers, port_key(room, node, port));
}

const struct map_pair *
map_find_pair(const struct fabric_map *map, uint32_t sender, uint32_t receiver)
{
	if (sender == MAP_NONE)
		return NULL;

	const struct map_port *port = &map->ports[sender];

	for (uint32_t i = port->first_pair; i < port->first_pair + port->pair_count; i++)
		if (map->pairs[i].receiver == receiver)
			return &map->pairs[i];
	return NULL;
}

const char *
map_role(unsigned int tier)
{
	static const char *const roles[] = {"switch", "leaf", "spine", "core"};

	return roles[MIN(tier, ARRAY_SIZE(roles) - 1)];
}

/* MAP_NONE for a hop of which nothing is known. */
static uint32_t
entry_of(const struct fabric_map *map, const struct map_hop *hop)
{
	return hop->link == MAP_NONE && hop->at != MAP_NONE ? map->link_count + hop->at : hop->link;
}

/* A counting sort. Its first pass counts, and its second fills each list from the end. */
void
map_index_crossings(struct fabric_map *map)
{
	size_t entries = map->link_count + map->switch_count;
	uint32_t *firsts = g_new0(uint32_t, entries + 1), *crossings = NULL;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t pair = 0; pair < map->pair_count; pair++)
			for (unsigned int path = 0; path < map->pairs[pair].path_count; path++) {
				const struct map_route *route =
					map_route_of(map, &map->pairs[pair], path);

				for (unsigned int i = 1; i < route->hop_count; i++) {
					uint32_t entry = entry_of(map, &map_hops_of(map, route)[i]);

					if (entry != MAP_NONE && pass == 0)
						firsts[entry]++;
					else if (entry != MAP_NONE)
						crossings[--firsts[entry]] =
							pair * PATHS_MAX + path;
				}
			}
		for (size_t i = 0; pass == 0 && i < entries; i++)
			firsts[i + 1] += firsts[i];
		crossings = crossings ?: g_new(uint32_t, firsts[entries] + 1);
	}
	g_free(map->crossings);
	g_free(map->first_crossings);
	map->crossings = crossings;
	map->first_crossings = firsts;
}
