/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"

/* A folded Clos with known wiring, and the routes that its hosts would report. */

#define MODEL_PATHS 8
#define MODEL_RAILS_MAX 8
#define MODEL_TIERS 3

enum answering {
	FROM_INGRESS,
	FROM_LOOPBACK,
	FROM_WAY_BACK, /* the interface towards the sender, as Linux does by default */
	NOT_AT_ALL,
};

enum gateways {
	GATEWAY_PER_PORT,
	GATEWAY_PER_LEAF,
	GATEWAY_ANYCAST,
	GATEWAY_LOOPBACK,
};

/* Host N is "nN", and its port on rail R "ethR". Zero means one, or the plainest choice. */
struct model {
	unsigned int hosts, rails, hosts_per_leaf, spines;
	unsigned int rails_per_leaf, cables;      /* between a leaf and a spine */
	unsigned int pods, cores;                 /* a third tier: so many cores above each spine */
	unsigned int leaf_sizes[MODEL_RAILS_MAX]; /* in place of hosts_per_leaf */
	enum answering answering[MODEL_TIERS];
	unsigned int silent_spines, silent_leaves; /* the first so many */
	enum gateways gateways;
	bool ipv6, scattered; /* a cable's two addresses are not neighbours */
	bool untraced;
	double gap_ratio;
	uint64_t seed;

	/* Set by model_start(). A test may move a port to another leaf. */
	uint32_t *leaf_of;       /* by host * rails + rail */
	uint32_t (*rings)[2][2]; /* likewise: the next and the previous host on each of two */
	unsigned int leaves;
};

struct model_route {
	unsigned int count;
	uint32_t switches[5], links[5]; /* a link is numbered by the interface that it enters */
};

void model_start(struct model *model);
void model_free(struct model *model);

struct model_route model_route(const struct model *model, uint32_t sender, uint32_t receiver,
			       unsigned int path);
struct ip_address model_address(const struct model *model, uint32_t number);

/* host_routes_free() is due. */
struct host_routes model_host(const struct model *model, unsigned int host);
struct map_builder *model_builder(const struct model *model);
