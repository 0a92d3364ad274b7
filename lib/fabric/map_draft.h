/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/vector.h"
#include "fabric/map.h"
#include "fabric/tally.h"

/* A map while it is built, and the steps of that in their order. */

struct draft_address {
	uint32_t owner; /* the switch that answers from it */
	/* Set only for a point-to-point interface: the switch at its cable's other end. */
	uint32_t behind;
	uint8_t wrong_depths; /* a bit for each distance from a route's nearer end */
	bool is_first_hop;
	bool in_use; /* by a port or a route that is believed */
};

struct draft_port {
	uint32_t first_hop;
	uint32_t crossed_with;   /* the port of this host whose neighbours answer on this one */
	uint32_t chassis;        /* numbers the switches that LLDP tells of */
	const char *system_name; /* from LLDP, or NULL */
};

struct draft_switch {
	uint32_t merged_into; /* itself, unless it has turned out to be part of another */
	const char *name;
	uint8_t tier;
	bool tier_is_given; /* by the file, where 0 means that its links decide */
	bool unjoined, silent;
	bool one_address; /* it answers from the same one whichever way a packet came in */
};

#define BLOCK_ADDRESSES 16

/* The number of each address, or MAP_NONE. */
struct address_index {
	struct tally prefixes, block_numbers;
	uint32_t (*blocks)[BLOCK_ADDRESSES]; /* a vector */
	size_t block_count;
	uint32_t last_words[3], last_prefix;
};

struct map_builder {
	struct fabric_map *map;
	struct draft_address *addresses; /* beside the map's */
	struct draft_port *ports;        /* likewise */
	struct draft_switch *switches;
	struct ip_address *destinations; /* beside the pairs */
	size_t address_count, port_count, switch_count, destination_count, chassis_count;
	struct address_index index;
	struct byte_map host_numbers, chassis_numbers;
	uint32_t *of_file;    /* the switch for each of the known file's, or MAP_NONE */
	bool *refused;        /* likewise: its name would join switches that are apart */
	bool from_infiniband; /* loaded from ibnetdiscover's output */
};

/* A text that lives as long as the map. */
const char *map_text(struct fabric_map *map, const char *format, ...) PRINTF_LIKE(2);

/* The first two add what is new. */
uint32_t draft_number_address(struct map_builder *draft, const struct ip_address *address);
uint32_t draft_number_port(struct map_builder *draft, const char *node, const char *name);
uint32_t draft_add_switch(struct map_builder *draft);

/* After merges, and before the next step, draft_settle() points everything at the survivors. */
uint32_t draft_survivor(struct map_builder *draft, uint32_t number);
void draft_merge(struct map_builder *draft, uint32_t a, uint32_t b);
void draft_settle(struct map_builder *draft);

/* The address at the other end of a /31 or /30, or of their IPv6 likes, if it has been seen. */
uint32_t draft_mate(struct map_builder *draft, uint32_t address);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared here */
#define FOR_EACH_ROUTE(map, pair, route)                                                           \
	FOR_EACH(pair, (map)->pairs, (map)->pair_count)                                            \
		for (struct map_route *route = &(map)->routes[pair->first_route];                  \
		     route < &(map)->routes[pair->first_route + pair->path_count]; route++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct map_hop *
draft_hops(const struct fabric_map *map, const struct map_route *route)
{
	return &map->hops[route->first_hop];
}

/* False for a gap, and for an address that belongs on another tier, as a forged hop may. */
static inline bool
draft_is_at_depth(const struct map_builder *draft, uint32_t address, unsigned int depth)
{
	return address != MAP_NONE && !(draft->addresses[address].wrong_depths >> depth & 1);
}

/* For each switch, the same one in the file, or MAP_NONE; g_free() them. */
uint32_t *draft_match_switches(const struct map_builder *draft, const struct fabric_file *file);

/* For each of the file's switches, whether its `matches` cannot be one switch; g_free() them. */
bool *draft_refuse_names(struct map_builder *draft, const struct fabric_file *file,
			 const uint32_t *matches);

/* In place of the routes and of the steps that need them. */
void draft_load_file(struct map_builder *draft, const struct fabric_file *file);

void draft_find_leaves(struct map_builder *draft);
void draft_apply_lldp(struct map_builder *draft);
void draft_find_upper_tiers(struct map_builder *draft);
void draft_apply_file(struct map_builder *draft, const struct fabric_file *file);
void draft_find_links(struct map_builder *draft);
void draft_add_file_links(struct map_builder *draft, const struct fabric_file *file,
			  bool with_flows);
void draft_list_switches(struct map_builder *draft);
void draft_check_wiring(struct map_builder *draft, const struct fabric_file *expected);
void draft_find_mistakes(struct map_builder *draft, const struct fabric_file *known);
void draft_find_missing(struct map_builder *draft, const struct fabric_file *expected);
