/* SPDX-License-Identifier: BSD-3-Clause */
/* The input as an LLDP frame, and as any routes at all among a few ports and addresses. */
#include <stdio.h>

#include "base/vector.h"
#include "fabric/cabling.h"
#include "fabric/map_reply.h"
#include "fuzz.h"

#define HOSTS 8
#define RAILS 3

struct bytes {
	const uint8_t *at, *end;
};

static unsigned int
next_below(struct bytes *in, unsigned int limit)
{
	return in->at < in->end ? *in->at++ % limit : 0;
}

static uint16_t
next_address(struct bytes *in, struct host_routes *routes)
{
	uint8_t last = next_below(in, 64);
	struct ip_address address = ip_from_v4((uint8_t[]){10, 0, 0, last});

	return last > 0 ? host_routes_number(routes, &address) : ADDRESS_NONE;
}

static void
add_peer(struct bytes *in, struct host_routes *routes)
{
	struct peer_routes *peer = APPEND(routes->peers, routes->peer_count);

	peer->port = next_below(in, RAILS);
	snprintf(peer->dst, sizeof(peer->dst), "n%u", next_below(in, HOSTS + 1));
	snprintf(peer->dst_port, sizeof(peer->dst_port), "%u", peer->port);
	for (unsigned int paths = next_below(in, PATHS_MAX + 1); paths > 0; paths--) {
		struct traced_route *route = APPEND(peer->paths, peer->path_count);

		route->whole = next_below(in, 8) > 0;
		route->hop_count = next_below(in, ROUTE_HOPS_MAX + 1);
		for (unsigned int hop = 1; hop < route->hop_count; hop++)
			route->hops[hop] = next_address(in, routes);
	}
}

static void
add_host(struct bytes *in, struct map_builder *builder, unsigned int host)
{
	struct host_routes routes = {0};

	snprintf(routes.node, sizeof(routes.node), "n%u", host);
	for (unsigned int rail = 0; rail < RAILS; rail++) {
		struct route_port *port = APPEND(routes.ports, routes.port_count);

		snprintf(port->name, sizeof(port->name), "%u", rail);
		snprintf(port->rail, sizeof(port->rail), "%u", rail);
		port->first_hop = next_address(in, &routes);
		port->cabling.chassis = next_below(in, 8);
		if (next_below(in, 8) == 1)
			port->cabling.crossed_with[0] = (char)('0' + next_below(in, RAILS + 1));
	}
	for (unsigned int peers = next_below(in, 16); peers > 0; peers--)
		add_peer(in, &routes);
	map_builder_add(builder, &routes);
	host_routes_free(&routes);
}

/* What those who use a map may count on. */
static void
check(const struct fabric_map *map)
{
	for (size_t i = 0; i < map->link_count; i++)
		require(map->links[i].from < map->switch_count &&
			map->links[i].to < map->switch_count);
	for (size_t r = 0; r < map->route_count; r++) {
		const struct map_hop *hops = map_hops_of(map, &map->routes[r]);

		for (unsigned int i = 1; i < map->routes[r].hop_count; i++)
			require(hops[i].link == MAP_NONE
					? !map->routes[r].known
					: map->links[hops[i].link].from == hops[i - 1].at &&
						  map->links[hops[i].link].to == hops[i].at);
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct map_builder *builder = map_builder_create();
	struct bytes in = {data, data + size};
	struct lldp_sender sender;

	if (lldp_read(data, size, &sender))
		require(sender.chassis != 0 && g_str_is_ascii(sender.name));
	for (unsigned int host = 0; host < HOSTS; host++)
		add_host(&in, builder, host);

	struct fabric_map *map = map_build(builder, NULL, NULL);

	check(map);
	json_decref(map_reply(map));
	map_unref(map);
	return 0;
}
