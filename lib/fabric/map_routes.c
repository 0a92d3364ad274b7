/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/map_routes.h"

#include "base/vector.h"
#include "fabric/fabric_file.h"

struct hop_entry {
	const char *name;
	struct ip_address address; /* of the link into it, which tells parallel ones apart */
};

struct path_entry {
	uint16_t src_udp_port;
	uint32_t flow_label;
	bool whole;
	struct hop_entry *hops;
	size_t hop_count;
};

struct pair_entry {
	const char *src, *src_port, *dst, *dst_port;
	uint16_t dst_udp_port;
	struct path_entry *paths;
	size_t path_count;
};

static const struct field hop_fields[] = {
	{FIELD_OF("switch", TEXT, struct hop_entry, name)},
	{FIELD_OF("address", CUSTOM, struct hop_entry, address), .codec = &ip_address_codec},
	{0},
};

#define PATH(member, kind) FIELD_OF(#member, kind, struct path_entry, member)

static const struct field path_fields[] = {
	{PATH(src_udp_port, INTEGER)},
	{PATH(flow_label, INTEGER), .most = FLOW_LABEL_MAX, .unset = UNSET_OMITTED},
	{PATH(whole, FLAG)},
	{ARRAY_OF("hops", hop_fields, struct path_entry, hops, hop_count),
	 .most = ROUTE_HOPS_MAX + 1},
	{0},
};

#define PAIR(member, kind) FIELD_OF(#member, kind, struct pair_entry, member)

static const struct field pair_fields[] = {
	{PAIR(src, TEXT), .required = true},
	{PAIR(src_port, TEXT)},
	{PAIR(dst, TEXT), .required = true},
	{PAIR(dst_port, TEXT)},
	{PAIR(dst_udp_port, INTEGER)},
	{ARRAY_OF("paths", path_fields, struct pair_entry, paths, path_count), .most = PATHS_MAX},
	{0},
};

static struct path_entry
path_entry_of(const struct fabric_map *map, const struct map_route *route)
{
	struct path_entry path = {route->src_udp_port, route->flow_label, route->whole};

	for (unsigned int i = 0; i < route->hop_count; i++) {
		const struct map_hop *hop = &map_hops_of(map, route)[i];
		struct hop_entry *entry = APPEND(path.hops, path.hop_count);

		entry->name = hop->at != MAP_NONE ? map->switches[hop->at].name : NULL;
		if (hop->link != MAP_NONE)
			entry->address = map->links[hop->link].to_address;
	}
	return path;
}

json_t *
map_list_routes(const struct fabric_map *map, const json_t *nodes)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
	json_t *all = json_array();
	size_t listed = 0;

	for (size_t i = 0; i < json_array_size(nodes); i++)
		g_hash_table_add(wanted,
				 (char *)(json_string_value(json_array_get(nodes, i)) ?: ""));
	for (size_t i = 0; i < map->pair_count; i++) {
		const struct map_pair *pair = &map->pairs[i];
		const struct map_port *src = &map->ports[pair->sender];
		const struct map_port *dst = &map->ports[pair->receiver];
		struct pair_entry entry = {src->node, src->name, dst->node, dst->name,
					   pair->dst_udp_port};

		if (!g_hash_table_contains(wanted, src->node) ||
		    !g_hash_table_contains(wanted, dst->node))
			continue;
		if ((listed += pair->path_count) > LISTED_ROUTES_MAX)
			break;
		for (unsigned int path = 0; path < pair->path_count; path++)
			*APPEND(entry.paths, entry.path_count) =
				path_entry_of(map, map_route_of(map, pair, path));
		json_array_append_new(all, fields_to_json(pair_fields, &entry));
		fields_free(pair_fields, &entry);
	}
	return all;
}

struct restoring {
	struct fabric_map *map;
	GHashTable *switches, *links; /* from names and link_key() to indexes plus 1 */
};

static char *
link_key(uint32_t from, uint32_t to, const struct ip_address *address)
{
	return g_strdup_printf("%u %u %s", from, to, ip_text(address).text);
}

static uint32_t
look_up(GHashTable *indexes, const char *key)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(indexes, key ?: "")) - 1;
}

static void
restore_path(const struct restoring *restoring, const struct path_entry *path)
{
	struct fabric_map *map = restoring->map;
	struct map_route route = {map->hop_count,  path->flow_label, path->src_udp_port,
				  path->hop_count, path->whole,      path->whole};
	uint32_t before = MAP_NONE;

	for (size_t i = 0; i < path->hop_count; i++) {
		uint32_t at = look_up(restoring->switches, path->hops[i].name);
		g_autofree char *key = link_key(before, at, &path->hops[i].address);
		uint32_t link = look_up(restoring->links, key);

		*APPEND(map->hops, map->hop_count) = (struct map_hop){MAP_NONE, at, link};
		route.known &= at != MAP_NONE && (i == 0 || link != MAP_NONE);
		before = at;
	}
	*APPEND(map->routes, map->route_count) = route;
}

static int
restore_pair(const struct restoring *restoring, const struct pair_entry *entry, struct error *err)
{
	struct fabric_map *map = restoring->map;
	struct map_pair pair = {map_find_port(map, entry->src, entry->src_port),
				map_find_port(map, entry->dst, entry->dst_port), map->route_count,
				entry->path_count, entry->dst_udp_port};

	if (pair.sender == MAP_NONE || pair.receiver == MAP_NONE)
		return error_set(err, EINVAL, "one of its ends is not among the `ports`");

	struct map_port *port = &map->ports[pair.sender];

	if (port->pair_count == 0)
		port->first_pair = map->pair_count;
	if (port->first_pair + port->pair_count++ != map->pair_count)
		return error_set(err, EINVAL, "the routes from one port must follow one another");
	*APPEND(map->pairs, map->pair_count) = pair;
	for (size_t i = 0; i < entry->path_count; i++)
		restore_path(restoring, &entry->paths[i]);
	return 0;
}

static int
restore_routes(struct fabric_map *map, const json_t *routes, struct error *err)
{
	g_autoptr(GHashTable) switches = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (size_t i = 0; i < map->switch_count; i++)
		g_hash_table_insert(switches, (char *)map->switches[i].name,
				    GUINT_TO_POINTER(i + 1));
	for (size_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &map->links[i];

		g_hash_table_insert(links, link_key(link->from, link->to, &link->to_address),
				    GUINT_TO_POINTER(i + 1));
	}
	for (size_t i = 0; i < json_array_size(routes); i++) {
		struct pair_entry entry = {"", "", "", ""};
		int rc = fields_read(json_array_get(routes, i), pair_fields, &entry, err)
				 ?: restore_pair(&(struct restoring){map, switches, links}, &entry,
						 err);

		fields_free(pair_fields, &entry);
		if (rc < 0)
			return error_set(err, EINVAL, "routes[%zu]: %s", i, err->text);
	}
	return 0;
}

int
map_restore(const json_t *reply, struct fabric_map **map, struct error *err)
{
	struct fabric_file *file;
	int rc = fabric_file_of_map(reply, &file, err);

	if (rc < 0)
		return rc;
	*map = map_of_file(file, NULL, NULL);
	fabric_file_unref(file);
	/* Without the operator's file, wiring that is meant could be taken for a mistake. */
	(*map)->miswiring_count = 0;
	rc = restore_routes(*map, json_object_get(reply, "routes"), err);
	if (rc < 0)
		g_clear_pointer(map, map_unref);
	else
		map_index_crossings(*map);
	return rc;
}
