/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"
#include "seeded.h"

/*
 * A routed leaf-spine fabric that carries single packets. Each rail has its own leaves and spines.
 * A leaf chooses among the spines that have a route by a hash of the packet's addresses and path,
 * so the two directions of a path seldom share one.
 */

#define SIM_NODES_MAX 32
#define SIM_RAILS_MAX 8
#define SIM_LARGE_BYTES 8972
#define SIM_SPINES_MAX 4

enum sim_way {
	SIM_UP, /* towards the spines */
	SIM_DOWN,
};

/* All zeroes is a sound one. */
struct sim_cable {
	bool unplugged;        /* both ends notice: a port loses its link, and a leaf its route */
	double loss_chance[2]; /* by enum sim_way; neither end notices */
};

struct sim_network {
	unsigned int hosts_per_leaf, spines;
	uint64_t hash_seed;
	struct sim_cable access[SIM_RAILS_MAX][SIM_NODES_MAX];                  /* by host */
	struct sim_cable uplinks[SIM_RAILS_MAX][SIM_NODES_MAX][SIM_SPINES_MAX]; /* by leaf */
};

struct sim_flow {
	unsigned int rail, from, to, path;
};

static inline unsigned int
sim_network_leaf(const struct sim_network *network, unsigned int host)
{
	return host / network->hosts_per_leaf;
}

/* The chance that a packet is lost on the uplinks; 1 if there is no route. */
double sim_network_uplink_loss(const struct sim_network *network, const struct sim_flow *flow);

/* Of a leaf's interface towards a spine, or of the spine's towards the leaf. */
struct ip_address sim_network_address(unsigned int rail, unsigned int leaf, unsigned int spine,
				      enum sim_way towards);

/*
 * The map that hosts nN with ports simR would have traced by now. A flow that has no route keeps
 * the one that it had while nothing was unplugged. `absent` hosts trace nothing.
 */
struct fabric_map *sim_network_map(const struct sim_network *network, unsigned int hosts,
				   unsigned int rails, unsigned int paths, const bool *absent);

/* How long the packet takes, or -1 if it is lost. */
int64_t sim_network_carry(const struct sim_network *network, const struct sim_flow *flow,
			  struct seeded *random);
