/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_network.h"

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

double
sim_network_uplink_loss(const struct sim_network *network, const struct sim_flow *flow)
{
	const struct sim_cable *up =
		network->uplinks[flow->rail][sim_network_leaf(network, flow->from)];
	const struct sim_cable *down =
		network->uplinks[flow->rail][sim_network_leaf(network, flow->to)];
	struct seeded hash = {network->hash_seed ^
			      ((uint64_t)flow->rail << 48 | (uint64_t)flow->from << 32 |
			       flow->to << 16 | flow->path)};
	unsigned int routes[SIM_SPINES_MAX], count = 0, spine;

	if (up == down)
		return 0;
	for (spine = 0; spine < network->spines; spine++)
		if (!up[spine].unplugged && !down[spine].unplugged)
			routes[count++] = spine;
	if (count == 0)
		return 1;
	spine = routes[seeded_below(&hash, count)];
	return loss_over(&up[spine], &down[spine]);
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
