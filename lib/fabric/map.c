/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/map_draft.h"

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

struct map_key
port_key(char room[PORT_KEY_SIZE], const char *node, const char *port)
{
	size_t node_bytes = strnlen(node, NODE_NAME_SIZE - 1);
	size_t port_bytes = strnlen(port, PORT_NAME_SIZE - 1);

	memcpy(room, node, node_bytes);
	room[node_bytes] = '\0';
	memcpy(room + node_bytes + 1, port, port_bytes);
	return (struct map_key){room, node_bytes + 1 + port_bytes};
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

const char *
map_text(struct fabric_map *map, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return g_string_chunk_insert(map->texts, text);
}
