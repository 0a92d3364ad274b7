/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/vector.h"
#include "diagnose/lineup.h"

/* A lineup while it is made. */

#define DENSE_KINDS (AT_LINK + 1)
#define EDGE_SLOTS_MAX 9
#define ROUTE_SLOTS_MAX (2 * ROUTE_HOPS_MAX)

/*
 * A fabric has a million flows, and few are bad. So one pass adds up each dense place's samples in
 * its slot, and a second collects the flows of those that stand out.
 */
struct listing {
	const struct layout *layout;
	struct flows *flows;
	struct lineup *lineup;
	double background_rate;
	size_t place_count;
	uint32_t first_slots[DENSE_KINDS + 1];
	struct total {
		double sent, lost;
		uint32_t bad_flows; /* of a link or a spine */
	} * totals;
	uint32_t *slot_suspects;
	uint32_t *cut_sizes;
	GHashTable *sparse; /* from the other places to their suspects' numbers plus 1 */
	struct port_listing {
		uint32_t paths_tried[DIRECTIONS]; /* a bit for each, by direction less 1 */
		bool has_pairs, has_paths;
	} * ports;
	struct catchment *outages; /* of the spines that most of very many flows fail at */
	size_t outage_count;
	bool *scattered; /* for each island: very many single paths of it lose packets */
	double best_gain;
};

static inline bool
is_directed(enum place_kind kind)
{
	return kind <= AT_CUT;
}

static inline uint32_t
slot_of(const struct listing *listing, enum place_kind kind, uint32_t at, unsigned int direction)
{
	return listing->first_slots[kind] +
	       (is_directed(kind) ? 2 * at + (direction == FAULT_OUT) : at);
}

/* The slots of the places that all of an edge's flows cross in one direction. */
static inline size_t
edge_slots(const struct listing *listing, size_t edge, enum direction way, uint32_t *slots)
{
	const uint32_t *senders = listing->flows->inquiry->evidence->edges[edge].senders;
	const uint32_t ends[] = {senders[!way], senders[way]};
	const uint32_t *leaves = listing->layout->leaves, *cuts = listing->lineup->cuts;
	size_t count = 0;

	slots[count++] = slot_of(listing, AT_ISLAND, listing->layout->islands[ends[0]], 0);
	for (int end = 0; end < 2; end++) {
		unsigned int direction = end == 0 ? FAULT_IN : FAULT_OUT;
		uint32_t port = ends[end], peer = ends[!end];

		slots[count++] = slot_of(listing, AT_PORT, port, direction);
		if (leaves[port] != MAP_NONE && leaves[port] != leaves[peer])
			slots[count++] = slot_of(listing, AT_UPLINKS, leaves[port], direction);
		if (leaves[port] != MAP_NONE && (leaves[port] != leaves[peer] || end == 0))
			slots[count++] = slot_of(listing, AT_SWITCH, leaves[port], 0);
		if (cuts[port] != EVIDENCE_NONE && cuts[port] != cuts[peer])
			slots[count++] = slot_of(listing, AT_CUT, cuts[port], direction);
	}
	return count;
}

/* Those of the links on its route, and of the switches between its two leaves. */
static inline size_t
route_slots(const struct listing *listing, uint32_t flow, uint32_t *slots)
{
	const struct fabric_map *map = listing->layout->map;
	const struct map_route *route = layout_route(listing->layout, flow);
	const struct map_hop *hops;
	size_t count = 0;

	if (route == NULL || route->hop_count < 2)
		return 0;
	hops = map_hops_of(map, route);
	for (unsigned int i = 1; i < MIN(route->hop_count, ROUTE_HOPS_MAX); i++) {
		if (hops[i].link != MAP_NONE)
			slots[count++] = listing->first_slots[AT_LINK] + hops[i].link;
		if (hops[i].at != MAP_NONE && !listing->layout->has_ports[hops[i].at])
			slots[count++] = listing->first_slots[AT_SWITCH] + hops[i].at;
	}
	return count;
}

static inline uint32_t
find_sparse(const struct listing *listing, const struct place *place)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(listing->sparse, place)) - 1;
}

static inline struct place
pair_of(const struct flows *flows, uint32_t flow)
{
	return (struct place){AT_PAIR, flow_sender(flows, flow), flow_receiver(flows, flow), 0,
			      FAULT_OUT};
}

static inline struct place
port_path_of(const struct flows *flows, uint32_t flow, unsigned int direction)
{
	return (struct place){
		AT_PORT_PATH,
		flow_sender(flows, direction == FAULT_OUT ? flow : flow_reverse(flow)), 0,
		flow_path(flows, flow), direction};
}

/* A round trip's two flows come one after the other, and count once. */
static inline void
add_crossing(struct suspect *suspect, uint32_t flow, float chance)
{
	if (suspect->crossing_count == 0 ||
	    suspect->crossings[suspect->crossing_count - 1].flow != flow)
		*APPEND(suspect->crossings, suspect->crossing_count) =
			(struct crossing){flow, chance};
}

/* Gives each suspect the flows that cross it and have a sample, in rising order. */
void listing_collect(struct listing *listing);

/* Whether its bad flows are of enough different ports to make it a cause. */
bool has_witnesses(const struct flows *flows, const struct place *place,
		   const struct suspect *suspect);
