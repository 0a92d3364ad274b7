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
