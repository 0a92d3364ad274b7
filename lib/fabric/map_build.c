/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fabric/map_draft.h"
#include "fabric/port_key.h"

#define DEPTHS (ROUTE_HOPS_MAX / 2)

const char *
map_text(struct fabric_map *map, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return g_string_chunk_insert(map->texts, text);
}

struct map_builder *
map_builder_create(void)
{
	struct map_builder *draft = g_new0(struct map_builder, 1);

	draft->map = g_atomic_rc_box_new0(struct fabric_map);
	draft->map->texts = g_string_chunk_new(4096);
	/* Never NULL, so that loops may point into them even when they are empty. */
	draft->map->pairs = g_new(struct map_pair, 1);
	draft->map->routes = g_new(struct map_route, 1);
	return draft;
}

/*
 * Addresses come in runs, so they are looked up by blocks, which keeps the tables in the CPU's
 * cache. A block is a prefix of three words, and a last one. Tallies number pairs, so the prefix
 * takes two steps, but it is nearly always that of the address before.
 */
static uint32_t *
slot_of(struct address_index *index, const struct ip_address *address)
{
	uint32_t words[4], *last = index->last_words;

	memcpy(words, address, sizeof(words));
	if (index->block_count == 0 || words[0] != last[0] || words[1] != last[1] ||
	    words[2] != last[2]) {
		memcpy(last, words, sizeof(index->last_words));
		index->last_prefix =
			tally_add(&index->prefixes,
				  tally_add(&index->prefixes, words[0], words[1], 0), words[2], 0);
	}

	uint32_t low = ntohl(words[3]);
	uint32_t block =
		tally_add(&index->block_numbers, index->last_prefix, low / BLOCK_ADDRESSES, 0);

	if (block == index->block_count)
		memset(APPEND(index->blocks, index->block_count), 0xff, sizeof(*index->blocks));
	return &index->blocks[block][low % BLOCK_ADDRESSES];
}

uint32_t
draft_number_address(struct map_builder *draft, const struct ip_address *address)
{
	struct fabric_map *map = draft->map;

	if (!ip_is_set(address))
		return MAP_NONE;

	uint32_t *number = slot_of(&draft->index, address);

	if (*number == MAP_NONE) {
		*number = map->address_count;
		*APPEND(map->addresses, map->address_count) = *address;
		*APPEND(draft->addresses, draft->address_count) =
			(struct draft_address){.owner = MAP_NONE, .behind = MAP_NONE};
	}
	return *number;
}

uint32_t
draft_mate(struct map_builder *draft, uint32_t address)
{
	const struct ip_address *known = &draft->map->addresses[address];
	unsigned int own = known->bytes[sizeof(*known) - 1] % 4;
	const uint32_t *four = slot_of(&draft->index, known) - own;

	if (four[own ^ 1] != MAP_NONE)
		return four[own ^ 1];
	/* A /30 uses only its two middle addresses. */
	return (own == 1 || own == 2) && four[own ^ 2] == MAP_NONE ? four[own ^ 3] : MAP_NONE;
}

uint32_t
draft_number_port(struct map_builder *draft, const char *node, const char *name)
{
	struct fabric_map *map = draft->map;
	char room[PORT_KEY_SIZE];
	struct map_key key = port_key(room, node, name);
	uint32_t number = index_get(&map->port_numbers, key);

	if (number != MAP_NONE)
		return number;
	index_add(&map->port_numbers, key, map->port_count);

	uint32_t host = index_get(&draft->host_numbers, TEXT_KEY(node));

	if (host == MAP_NONE)
		index_add(&draft->host_numbers, TEXT_KEY(node), host = map->host_count++);
	*APPEND(map->ports, map->port_count) = (struct map_port){
		.node = g_string_chunk_insert(map->texts, node),
		.name = g_string_chunk_insert(map->texts, name),
		.rail = "",
		.host = host,
		.leaf = MAP_NONE,
	};
	*APPEND(draft->ports, draft->port_count) = (struct draft_port){
		.first_hop = MAP_NONE, .crossed_with = MAP_NONE, .chassis = MAP_NONE};
	return map->port_count - 1;
}

/* The map's numbers for one host's addresses. Only those of routers get one. */
struct host_numbers {
	const struct host_routes *routes;
	uint32_t *numbers;
};

static inline uint32_t
number_hop(struct map_builder *draft, const struct host_numbers *host, uint16_t hop)
{
	if (hop != ADDRESS_NONE && host->numbers[hop] == MAP_NONE)
		host->numbers[hop] =
			draft_number_address(draft, host_routes_address(host->routes, hop));
	return host->numbers[hop];
}

/* No route crosses a router twice, so one of the two answers is false. */
static bool
has_repeated_hop(const struct traced_route *traced)
{
	for (unsigned int i = 1; i < traced->hop_count; i++)
		for (unsigned int before = 0; before < i; before++)
			if (traced->hops[i] == traced->hops[before] &&
			    traced->hops[i] != ADDRESS_NONE)
				return true;
	return false;
}

static void
add_route(struct map_builder *draft, const struct host_numbers *host,
	  const struct traced_route *traced, uint16_t first_hop)
{
	struct fabric_map *map = draft->map;
	/* It was traced before the port's cable was moved. */
	bool stale = traced->hop_count > 0 && traced->hops[0] != ADDRESS_NONE &&
		     first_hop != ADDRESS_NONE && traced->hops[0] != first_hop;
	unsigned int count = stale ? 0 : traced->hop_count;
	bool whole = traced->whole && !stale, believed = !has_repeated_hop(traced);

	*APPEND(map->routes, map->route_count) = (struct map_route){
		.first_hop = map->hop_count,
		.flow_label = traced->flow_label,
		.src_udp_port = traced->src_udp_port,
		.hop_count = count,
		.whole = whole,
		.rerouted = traced->rerouted && traced->steady_s < ROUTE_NEW_S,
		.steady_s = MIN(traced->steady_s, ROUTE_NEW_S),
	};
	map->has_new_routes |= map->routes[map->route_count - 1].rerouted;
	/* With room for a leaf that the rest of the map may supply. */
	for (unsigned int i = 0; i < count + (!whole || count == 0); i++)
		*APPEND(map->hops, map->hop_count) = (struct map_hop){
			i < count && believed ? number_hop(draft, host, traced->hops[i]) : MAP_NONE,
			MAP_NONE, MAP_NONE};
}

static void
add_cabling(struct map_builder *draft, uint32_t port, const struct port_cabling *cabling)
{
	if (cabling->crossed_with[0] != '\0') {
		uint32_t other = draft_number_port(draft, draft->map->ports[port].node,
						   cabling->crossed_with);

		draft->ports[port].crossed_with = other;
	}
	if (cabling->chassis == 0)
		return;

	struct draft_port *heard = &draft->ports[port];

	heard->chassis = index_get(&draft->chassis_numbers, VALUE_KEY(cabling->chassis));
	if (heard->chassis == MAP_NONE)
		index_add(&draft->chassis_numbers, VALUE_KEY(cabling->chassis),
			  heard->chassis = draft->chassis_count++);
	if (cabling->system_name[0] != '\0' && g_utf8_validate(cabling->system_name, -1, NULL))
		heard->system_name =
			g_string_chunk_insert_const(draft->map->texts, cabling->system_name);
}

static void
add_port(struct map_builder *draft, const struct host_numbers *host, size_t index)
{
	const struct host_routes *routes = host->routes;
	const struct route_port *told = &routes->ports[index];
	struct fabric_map *map = draft->map;
	uint32_t sender = draft_number_port(draft, routes->node, told->name),
		 first = map->pair_count;

	for (size_t i = 0; i < routes->peer_count; i++) {
		const struct peer_routes *peer = &routes->peers[i];

		if (peer->port != index)
			continue;

		struct map_pair pair = {
			.sender = sender,
			.receiver = draft_number_port(draft, peer->dst, peer->dst_port),
			.first_route = map->route_count,
			.path_count = peer->path_count,
			.dst_udp_port = peer->dst_udp_port,
		};

		*APPEND(map->pairs, map->pair_count) = pair;
		*APPEND(draft->destinations, draft->destination_count) =
			*host_routes_address(routes, peer->dst_address);
		for (size_t path = 0; path < peer->path_count; path++)
			add_route(draft, host, &peer->paths[path], told->first_hop);
	}

	struct map_port *port = &map->ports[sender];

	port->rail = g_string_chunk_insert_const(map->texts, told->rail);
	port->tracing = told->tracing;
	port->address = *host_routes_address(routes, told->address);
	port->guid = told->guid;
	port->first_pair = first;
	port->pair_count = map->pair_count - first;
	draft->ports[sender].first_hop = number_hop(draft, host, told->first_hop);
	add_cabling(draft, sender, &told->cabling);
}

void
map_builder_add(struct map_builder *draft, const struct host_routes *routes)
{
	g_autofree uint32_t *numbers = indexes_create(routes->address_count + 1);

	for (size_t i = 0; i < routes->port_count; i++)
		add_port(draft, &(struct host_numbers){routes, numbers}, i);
}

uint32_t
draft_add_switch(struct map_builder *draft)
{
	uint32_t number = draft->switch_count;

	*APPEND(draft->switches, draft->switch_count) =
		(struct draft_switch){.merged_into = number};
	return number;
}

uint32_t
draft_survivor(struct map_builder *draft, uint32_t number)
{
	struct draft_switch *switches = draft->switches;

	while (number != MAP_NONE && switches[number].merged_into != number)
		number = switches[number].merged_into =
			switches[switches[number].merged_into].merged_into;
	return number;
}

void
draft_merge(struct map_builder *draft, uint32_t a, uint32_t b)
{
	struct draft_switch *kept = &draft->switches[draft_survivor(draft, a)];
	struct draft_switch *gone = &draft->switches[draft_survivor(draft, b)];

	gone->merged_into = kept->merged_into;
	kept->silent &= gone->silent;
	kept->one_address |= gone->one_address;
	kept->unjoined = false;
}

void
draft_settle(struct map_builder *draft)
{
	for (size_t i = 0; i < draft->map->address_count; i++) {
		draft->addresses[i].owner = draft_survivor(draft, draft->addresses[i].owner);
		draft->addresses[i].behind = draft_survivor(draft, draft->addresses[i].behind);
	}
	for (size_t i = 0; i < draft->port_count; i++)
		draft->map->ports[i].leaf = draft_survivor(draft, draft->map->ports[i].leaf);
	for (size_t i = 0; i < draft->map->link_count; i++) {
		struct map_link *link = &draft->map->links[i];

		link->from = draft_survivor(draft, link->from);
		link->to = draft_survivor(draft, link->to);
	}
}

/* A route to an address that the port no longer has says nothing of where the port is now. */
static void
forget_old_destinations(struct map_builder *draft)
{
	struct fabric_map *map = draft->map;

	for (size_t i = 0; i < map->pair_count; i++) {
		const struct map_pair *pair = &map->pairs[i];
		struct ip_address *now = &map->ports[pair->receiver].address;

		if (!ip_is_set(now))
			*now = draft->destinations[i];
		if (!ip_is_set(&draft->destinations[i]) || ip_equal(now, &draft->destinations[i]))
			continue;
		for (unsigned int path = 0; path < pair->path_count; path++) {
			map->routes[pair->first_route + path].hop_count = 0;
			map->routes[pair->first_route + path].whole = false;
		}
	}
}

/* An address does not belong at a depth if it is seen over twice as often at another. */
static void
find_wrong_depths(struct map_builder *draft)
{
	const struct fabric_map *map = draft->map;
	g_autofree struct sightings {
		uint32_t by_depth[DEPTHS];
	} *seen = g_new0(struct sightings, map->address_count + 1);

	for (size_t r = 0; r < map->route_count; r++) {
		const struct map_route *route = &map->routes[r];
		const struct map_hop *hops = draft_hops(map, route);

		for (unsigned int i = 1; route->whole && i < route->hop_count; i++)
			if (hops[i].address != MAP_NONE)
				seen[hops[i].address].by_depth[MIN(i, route->hop_count - 1 - i)]++;
	}
	for (size_t i = 0; i < map->address_count; i++) {
		uint32_t most = 0;

		for (int depth = 0; depth < DEPTHS; depth++)
			most = MAX(most, seen[i].by_depth[depth]);
		for (int depth = 0; depth < DEPTHS; depth++)
			draft->addresses[i].wrong_depths |= (most > 2 * seen[i].by_depth[depth])
							    << depth;
	}
}

static bool
any_placed_by_file(const struct fabric_map *map)
{
	for (size_t i = 0; i < map->port_count; i++)
		if (map->ports[i].source == PLACED_BY_FILE)
			return true;
	return false;
}

static struct fabric_map *
finish(struct map_builder *draft, const struct fabric_file *known,
       const struct fabric_file *expected)
{
	struct fabric_map *map = draft->map;

	if (known != NULL && map->link_count == 0 && any_placed_by_file(map))
		draft_add_file_links(draft, known, false);
	draft_list_switches(draft);
	map_index_crossings(map);
	draft_check_wiring(draft, expected);
	if (known != NULL)
		draft_find_mistakes(draft, known);
	if (expected != NULL && expected != known)
		draft_find_missing(draft, expected);

	g_free(draft->addresses);
	g_free(draft->ports);
	g_free(draft->switches);
	g_free(draft->destinations);
	g_free(draft->of_file);
	g_free(draft->refused);
	tally_free(&draft->index.prefixes);
	tally_free(&draft->index.block_numbers);
	g_free(draft->index.blocks);
	byte_map_clear(&draft->host_numbers, NULL);
	byte_map_clear(&draft->chassis_numbers, NULL);
	g_free(draft);
	return map;
}

struct fabric_map *
map_build(struct map_builder *draft, const struct fabric_file *known,
	  const struct fabric_file *expected)
{
	forget_old_destinations(draft);
	find_wrong_depths(draft);
	draft_find_leaves(draft);
	draft_apply_lldp(draft);
	draft_find_upper_tiers(draft);
	if (known != NULL)
		draft_apply_file(draft, known);
	draft_find_links(draft);
	return finish(draft, known, expected);
}

struct fabric_map *
map_of_file(const struct fabric_file *file, const struct fabric_file *known,
	    const struct fabric_file *expected)
{
	struct map_builder *draft = map_builder_create();

	draft_load_file(draft, file);
	if (known != NULL)
		draft_apply_file(draft, known);
	return finish(draft, known, expected);
}
