/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/map.h"
#include "fabric/route.h"

/*
 * The fabric as the probes see it: switches, directed links, each host port's place, and what each
 * route crosses. A map is a pure function of the hosts' routes and the operator's file. It never
 * changes once built, so threads may share it.
 *
 * Everything refers to the rest by its index. Indexes differ from map to map; names do not.
 */

#define MAP_NONE UINT32_MAX
#define MAP_FLOWS_ENOUGH 3 /* to tell a link from the others on its routes */

struct fabric_file;

struct map_switch {
	/* The operator's or LLDP's, or else its role and lowest address: "spine-10.0.0.4". */
	const char *name;
	uint8_t tier;  /* 1 for a leaf, 2 for a spine...; 0 if no link leads to it */
	bool unjoined; /* too little is known of it: other entries may be the same switch */
	bool silent;   /* routes cross it, but it answers none */
	const struct ip_address *addresses; /* in rising order */
	uint32_t address_count, port_count;
};

/* One direction of a cable between switches, or of several that answer from one address. */
struct map_link {
	uint32_t from, to;
	uint32_t reverse;                           /* or MAP_NONE */
	struct ip_address from_address, to_address; /* of its two interfaces, where known */
	uint32_t flows;                             /* routes that cross it */
};

enum map_source {
	PLACED_NOWHERE,
	PLACED_BY_ROUTES,
	PLACED_BY_LLDP,
	PLACED_BY_FILE,
};

struct map_port {
	const char *node, *name, *rail; /* `rail` is "" if its host has not reported */
	uint32_t host;                  /* numbers the nodes from 0 */
	uint32_t leaf;                  /* or MAP_NONE */
	enum map_source source;
	enum port_tracing tracing;
	struct ip_address address;
	uint64_t guid;
	uint32_t first_pair, pair_count; /* those in which it sends */
};

/* A switch on a route. Any of the three may be MAP_NONE, for unknown. */
struct map_hop {
	uint32_t address; /* that it answered from */
	uint32_t at;      /* the switch */
	uint32_t link;    /* from the hop before; the first hop has none */
};

/* A route that contradicts the rest of the map is `spoiled`, and keeps only its two leaves. */
struct map_route {
	uint32_t first_hop;
	uint32_t flow_label;
	uint16_t src_udp_port;
	uint8_t hop_count;
	bool whole : 1; /* its last hop is the receiver's leaf; otherwise more may follow */
	bool known : 1; /* whole, with every switch and link */
	bool spoiled : 1;
	bool rerouted : 1; /* within the last ROUTE_NEW_S, */
	uint8_t steady_s;  /* and at least so long ago */
};

/* One direction of an edge. Path i is routes[first_route + i]. */
struct map_pair {
	uint32_t sender, receiver;
	uint32_t first_route;
	uint16_t path_count, dst_udp_port;
};

struct map_coverage {
	size_t links;         /* directed, with the unseen reverse of a seen one */
	size_t links_covered; /* by MAP_FLOWS_ENOUGH or more */
	size_t routes, routes_known, routes_spoiled;
	size_t ports_placed;
	size_t ports_compared; /* with the expected file */
};

/* A port on the wrong leaf, or two that have each other's cables: one finding either way. */
struct miswiring {
	uint32_t port;
	uint32_t other_port;    /* of a swap, on this host or another; else MAP_NONE */
	uint32_t expected_leaf; /* of `port`, or MAP_NONE */
	const char *summary;    /* "the cables of n3 eth1 and eth2 are swapped" */
	const char *evidence;
};

/* Sentences for the operator. */
struct map_remarks {
	const char **all;
	size_t count;
};

struct fabric_map {
	struct map_switch *switches; /* by tier, then by name */
	struct map_link *links;
	struct map_port *ports;
	struct map_pair *pairs;
	struct map_route *routes;
	struct map_hop *hops;
	struct ip_address *addresses;
	struct miswiring *miswirings;
	size_t switch_count, link_count, port_count, pair_count, route_count, hop_count;
	size_t address_count, miswiring_count, host_count;
	struct map_coverage coverage;
	struct map_remarks mistakes; /* in the known file */
	struct map_remarks missing;  /* of the expected file, unless that is the known one */

	/*
	 * The routes that enter by each link, and then those that enter each switch by no known
	 * link. Each is its pair's index times PATHS_MAX, plus its path.
	 */
	uint32_t *crossings, *first_crossings; /* the latter has one past the last */
	bool has_new_routes;                   /* some are `rerouted` */

	/* The map's own. */
	struct ip_address *switch_addresses;
	struct byte_map port_numbers;
	GStringChunk *texts;
};

/* Takes the hosts one by one, each at most once, and keeps no pointer to their routes. */
struct map_builder;

struct map_builder *map_builder_create(void);
void map_builder_add(struct map_builder *draft, const struct host_routes *routes);

/*
 * Frees the builder. `known` gives names, and the places of ports that routes do not give.
 * A port that is not where `expected` has it is miswired. Either may be NULL, or both the same.
 */
struct fabric_map *map_build(struct map_builder *draft, const struct fabric_file *known,
			     const struct fabric_file *expected);

/* The same from a saved map or ibnetdiscover's output, and so without routes. */
struct fabric_map *map_of_file(const struct fabric_file *file, const struct fabric_file *known,
			       const struct fabric_file *expected);

/* For whoever gives a map its routes: fills in `crossings`. */
void map_index_crossings(struct fabric_map *map);

/* Both allow NULL. */
struct fabric_map *map_ref(struct fabric_map *map);
void map_unref(struct fabric_map *map);

/* MAP_NONE or NULL if there is none. */
uint32_t map_find_port(const struct fabric_map *map, const char *node, const char *port);
const struct map_pair *map_find_pair(const struct fabric_map *map, uint32_t sender,
				     uint32_t receiver);

static inline const struct map_route *
map_route_of(const struct fabric_map *map, const struct map_pair *pair, unsigned int path)
{
	return pair != NULL && path < pair->path_count ? &map->routes[pair->first_route + path]
						       : NULL;
}

static inline const struct map_hop *
map_hops_of(const struct fabric_map *map, const struct map_route *route)
{
	return &map->hops[route->first_hop];
}

/* "leaf", "spine" or "core"; "switch" for tier 0. */
const char *map_role(unsigned int tier);
