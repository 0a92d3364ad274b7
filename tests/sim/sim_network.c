/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_network.h"

#include <stdio.h>

#include "base/vector.h"

#define CABLE_NS 700
#define QUEUE_CHANCE 0.2
#define QUEUE_MEAN_NS 2000

static double
loss_over(const struct sim_cable *up, const struct sim_cable *down)
{
	if (up->unplugged || down->unplugged)
		return 1;
	return 1 - (1 - up->loss_chance[SIM_UP]) * (1 - down->loss_chance[SIM_DOWN]);
}

static const struct sim_cable *
uplinks_of(const struct sim_network *network, unsigned int rail, unsigned int host)
{
	return network->uplinks[rail][sim_network_leaf(network, host)];
}

/* Where no spine has a route, the one that it would take if all had. */
static unsigned int
spine_of(const struct sim_network *network, const struct sim_flow *flow)
{
	const struct sim_cable *up = uplinks_of(network, flow->rail, flow->from);
	const struct sim_cable *down = uplinks_of(network, flow->rail, flow->to);
	struct seeded hash = {network->hash_seed ^
			      ((uint64_t)flow->rail << 48 | (uint64_t)flow->from << 32 |
			       flow->to << 16 | flow->path)};
	unsigned int routes[SIM_SPINES_MAX], count = 0;

	for (unsigned int spine = 0; spine < network->spines; spine++)
		if (!up[spine].unplugged && !down[spine].unplugged)
			routes[count++] = spine;
	return count > 0 ? routes[seeded_below(&hash, count)]
			 : seeded_below(&hash, network->spines);
}

double
sim_network_uplink_loss(const struct sim_network *network, const struct sim_flow *flow)
{
	const struct sim_cable *up = uplinks_of(network, flow->rail, flow->from);
	const struct sim_cable *down = uplinks_of(network, flow->rail, flow->to);
	unsigned int spine;

	if (up == down)
		return 0;
	spine = spine_of(network, flow);
	return loss_over(&up[spine], &down[spine]);
}

struct ip_address
sim_network_address(unsigned int rail, unsigned int leaf, unsigned int spine, enum sim_way towards)
{
	return ip_from_v4((uint8_t[]){10, 100 + rail, leaf, 2 * spine + (towards == SIM_UP)});
}

static uint16_t
number_of(struct host_routes *routes, struct ip_address address)
{
	return host_routes_number(routes, &address);
}

static struct ip_address
host_address(const struct sim_network *network, unsigned int rail, unsigned int host, bool gateway)
{
	return ip_from_v4(
		(uint8_t[]){10, rail, sim_network_leaf(network, host), gateway ? 1 : 2 + host});
}

static void
add_peer(const struct sim_network *network, struct sim_flow flow, unsigned int paths,
	 struct host_routes *routes)
{
	unsigned int near = sim_network_leaf(network, flow.from),
		     far = sim_network_leaf(network, flow.to);
	struct peer_routes *peer = APPEND(routes->peers, routes->peer_count);

	peer->port = flow.rail;
	snprintf(peer->dst, sizeof(peer->dst), "n%u", flow.to);
	snprintf(peer->dst_port, sizeof(peer->dst_port), "sim%u", flow.rail);
	peer->dst_address = number_of(routes, host_address(network, flow.rail, flow.to, false));
	for (flow.path = 0; flow.path < paths; flow.path++) {
		unsigned int spine = spine_of(network, &flow);
		struct traced_route route = {1 + flow.path, .hop_count = near == far ? 1 : 3,
					     .hops[0] = routes->ports[flow.rail].first_hop,
					     .whole = true};

		if (near != far) {
			route.hops[1] = number_of(
				routes, sim_network_address(flow.rail, near, spine, SIM_DOWN));
			route.hops[2] = number_of(
				routes, sim_network_address(flow.rail, far, spine, SIM_UP));
		}
		*APPEND(peer->paths, peer->path_count) = route;
	}
}

struct fabric_map *
sim_network_map(const struct sim_network *network, unsigned int hosts, unsigned int rails,
		unsigned int paths, const bool *absent)
{
	struct map_builder *builder = map_builder_create();

	for (struct sim_flow flow = {0}; flow.from < hosts; flow.from++) {
		struct host_routes routes = {0};

		if (absent[flow.from])
			continue;
		snprintf(routes.node, sizeof(routes.node), "n%u", flow.from);
		for (flow.rail = 0; flow.rail < rails; flow.rail++) {
			struct route_port port = {0};

			snprintf(port.name, sizeof(port.name), "sim%u", flow.rail);
			snprintf(port.rail, sizeof(port.rail), "%u", flow.rail);
			port.address = number_of(
				&routes, host_address(network, flow.rail, flow.from, false));
			port.first_hop = number_of(
				&routes, host_address(network, flow.rail, flow.from, true));
			*APPEND(routes.ports, routes.port_count) = port;
			for (flow.to = 0; flow.to < hosts; flow.to++)
				if (flow.to != flow.from && !absent[flow.to])
					add_peer(network, flow, paths, &routes);
		}
		map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}
	return map_build(builder, NULL, NULL);
}

int64_t
sim_network_carry(const struct sim_network *network, const struct sim_flow *flow,
		  struct seeded *random)
{
	const struct sim_cable *access = network->access[flow->rail];
	bool same_leaf =
		sim_network_leaf(network, flow->from) == sim_network_leaf(network, flow->to);
	int64_t delay_ns = CABLE_NS * (same_leaf ? 2 : 4);

	if (seeded_chance(random, loss_over(&access[flow->from], &access[flow->to])) ||
	    seeded_chance(random, sim_network_uplink_loss(network, flow)))
		return -1;
	if (seeded_chance(random, QUEUE_CHANCE))
		delay_ns += (int64_t)seeded_exponential(random, QUEUE_MEAN_NS);
	return delay_ns;
}
