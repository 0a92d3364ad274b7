/* SPDX-License-Identifier: BSD-3-Clause */
#include "model_fabric.h"

#include <stdio.h>

#include "base/vector.h"

/* Ranges of address numbers. */
enum {
	PORTS = 0x100000,
	LOOPBACKS = 0x200000,
	GATEWAYS = 0x300000,
	CABLES = 0x400000
};

static uint64_t
mix(uint64_t a, uint64_t b)
{
	uint64_t x = (a * 0x9e3779b97f4a7c15U) ^ (b + 0x632be59bd9b4e019U);

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
	x = (x ^ x >> 27) * 0x94d049bb133111ebU;
	return x ^ x >> 31;
}

static void
shuffle_ring(struct model *model, unsigned int rail, unsigned int ring)
{
	g_autofree uint32_t *order = g_new0(uint32_t, model->hosts);

	for (uint32_t i = 0; i < model->hosts; i++) {
		uint32_t place = mix(mix(model->seed, 2 * rail + ring), i) % (i + 1);

		order[i] = order[place];
		order[place] = i;
	}
	for (uint32_t i = 0; i < model->hosts; i++) {
		uint32_t next = order[(i + 1) % model->hosts];

		model->rings[order[i] * model->rails + rail][ring][0] = next;
		model->rings[next * model->rails + rail][ring][1] = order[i];
	}
}

void
model_start(struct model *model)
{
	unsigned int first = 0;

	model->rails = MAX(model->rails, 1);
	model->rails_per_leaf = MAX(model->rails_per_leaf, 1);
	model->cables = MAX(model->cables, 1);
	model->pods = MAX(model->pods, 1);
	model->leaf_of = g_new(uint32_t, (size_t)model->hosts * model->rails);
	model->rings = g_malloc_n((size_t)model->hosts * model->rails, sizeof(*model->rings));
	for (unsigned int rail = 0; rail < model->rails; rail++) {
		unsigned int size = model->leaf_sizes[rail] ?: model->hosts_per_leaf;

		if (rail % model->rails_per_leaf == 0) {
			first = model->leaves;
			model->leaves += (model->hosts + size - 1) / size;
		}
		for (unsigned int host = 0; host < model->hosts; host++)
			model->leaf_of[host * model->rails + rail] = first + host / size;
		shuffle_ring(model, rail, 0);
		shuffle_ring(model, rail, 1);
	}
}

void
model_free(struct model *model)
{
	g_free(model->leaf_of);
	g_free(model->rings);
}

struct ip_address
model_address(const struct model *model, uint32_t number)
{
	uint32_t word = htonl(10U << 24 | number);
	struct ip_address address = ip_from_v4(&word);

	if (model->ipv6)
		address.bytes[0] = 0xfd;
	return address;
}

static unsigned int
pod_of(const struct model *model, uint32_t leaf)
{
	unsigned int per_rail = model->leaves * model->rails_per_leaf / model->rails;

	return leaf % per_rail * model->pods / per_rail;
}

/* The interface at a cable's lower or upper end. */
static uint32_t
end_of(const struct model *model, uint32_t cable, bool lower)
{
	return CABLES + 2 * cable + (lower ? model->scattered ? 3 : 1 : 0);
}

static void
step(struct model_route *route, uint32_t to, uint32_t link)
{
	route->switches[route->count] = to;
	route->links[route->count++] = link;
}

struct model_route
model_route(const struct model *model, uint32_t sender, uint32_t receiver, unsigned int path)
{
	uint32_t near = model->leaf_of[sender], far = model->leaf_of[receiver];
	uint64_t hash = mix(mix(mix(model->seed, sender), receiver), path);
	uint32_t spine = mix(hash, 1) % model->spines, uplinks = model->spines * model->cables;
	uint32_t up = pod_of(model, near) * model->spines + spine;
	uint32_t down = pod_of(model, far) * model->spines + spine;
	struct model_route route = {0};

	step(&route, near, 0);
	if (near == far)
		return route;
	step(&route, model->leaves + up,
	     end_of(model, near * uplinks + spine * model->cables + mix(hash, 2) % model->cables,
		    false));
	if (up != down) {
		uint32_t core = mix(hash, 3) % model->cores, first = model->leaves * uplinks;

		step(&route,
		     model->leaves + model->pods * model->spines + spine * model->cores + core,
		     end_of(model, first + up * model->cores + core, false));
		step(&route, model->leaves + down,
		     end_of(model, first + down * model->cores + core, true));
	}
	step(&route, far,
	     end_of(model, far * uplinks + spine * model->cables + mix(hash, 4) % model->cables,
		    true));
	return route;
}

/* 0 if the leaf is silent. */
static uint32_t
gateway_of(const struct model *model, uint32_t port)
{
	uint32_t leaf = model->leaf_of[port];

	if (leaf < model->silent_leaves || model->untraced)
		return 0;
	switch (model->gateways) {
	case GATEWAY_PER_PORT:
		return PORTS + 2 * port;
	case GATEWAY_PER_LEAF:
		return GATEWAYS + 1 + leaf;
	case GATEWAY_ANYCAST:
		return GATEWAYS;
	default:
		return LOOPBACKS + leaf;
	}
}

static uint32_t
answer_of(const struct model *model, const struct model_route *route, unsigned int hop,
	  uint32_t sender)
{
	uint32_t at = route->switches[hop], uplinks = model->spines * model->cables;
	unsigned int tier = MIN(hop, route->count - 1 - hop);

	if (tier == 0 ? at < model->silent_leaves : at - model->leaves < model->silent_spines)
		return 0;
	switch (model->answering[tier]) {
	case FROM_INGRESS:
		return route->links[hop];
	case FROM_LOOPBACK:
		return LOOPBACKS + at;
	case FROM_WAY_BACK:
		return tier > 0 ? route->links[hop]
				: end_of(model, at * uplinks + mix(sender, at) % uplinks, true);
	default:
		return 0;
	}
}

static uint16_t
number_of_address(const struct model *model, struct host_routes *routes, uint32_t number)
{
	struct ip_address address = model_address(model, number);

	return number != 0 ? host_routes_number(routes, &address) : ADDRESS_NONE;
}

static void
add_peer(const struct model *model, struct host_routes *routes, uint32_t sender, unsigned int host)
{
	unsigned int rail = sender % model->rails;
	uint32_t receiver = host * model->rails + rail;
	struct peer_routes peer = {.port = rail, .dst_udp_port = 7000};

	snprintf(peer.dst, sizeof(peer.dst), "n%u", host);
	snprintf(peer.dst_port, sizeof(peer.dst_port), "eth%u", rail);
	peer.dst_address = number_of_address(model, routes, PORTS + 2 * receiver + 1);
	for (unsigned int path = 0; path < MODEL_PATHS && !model->untraced; path++) {
		struct model_route route = model_route(model, sender, receiver, path);
		struct traced_route *traced = APPEND(peer.paths, peer.path_count);

		*traced = (struct traced_route){.src_udp_port = 40000 + path,
						.hop_count = route.count,
						.hops[0] = routes->ports[rail].first_hop,
						.whole = true};
		for (unsigned int hop = 1; hop < route.count; hop++)
			if ((double)(mix(mix(sender, receiver), 8 * path + hop) % 1000) >=
			    1000 * model->gap_ratio)
				traced->hops[hop] = number_of_address(
					model, routes, answer_of(model, &route, hop, sender));
	}
	*APPEND(routes->peers, routes->peer_count) = peer;
}

/* Up to 13 hosts all probe each other. Otherwise each probes its neighbours on two rings. */
static void
add_peers(const struct model *model, struct host_routes *routes, unsigned int host,
	  unsigned int rail)
{
	uint32_t sender = host * model->rails + rail, count = model->hosts;

	for (unsigned int other = 0; count <= 13 && other < count; other++)
		if (other != host)
			add_peer(model, routes, sender, other);
	for (unsigned int ring = 0; count > 13 && ring < 2; ring++) {
		add_peer(model, routes, sender, model->rings[sender][ring][0]);
		add_peer(model, routes, sender, model->rings[sender][ring][1]);
	}
}

struct host_routes
model_host(const struct model *model, unsigned int host)
{
	struct host_routes routes = {0};

	snprintf(routes.node, sizeof(routes.node), "n%u", host);
	for (unsigned int rail = 0; rail < model->rails; rail++) {
		uint32_t number = host * model->rails + rail;
		struct route_port port = {
			.address = number_of_address(model, &routes, PORTS + 2 * number + 1),
			.first_hop = number_of_address(model, &routes, gateway_of(model, number)),
			.guid = model->untraced ? 0x1000 + number : 0,
			.tracing = model->untraced ? TRACING_NOT_ROUTED : TRACING_ON,
		};

		snprintf(port.name, sizeof(port.name), "eth%u", rail);
		snprintf(port.rail, sizeof(port.rail), "%u", rail);
		*APPEND(routes.ports, routes.port_count) = port;
		add_peers(model, &routes, host, rail);
	}
	return routes;
}

struct map_builder *
model_builder(const struct model *model)
{
	struct map_builder *builder = map_builder_create();

	for (unsigned int host = 0; host < model->hosts; host++) {
		struct host_routes routes = model_host(model, host);

		map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}
	return builder;
}
