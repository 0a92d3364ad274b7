/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/flows.h"
#include "fabric/map.h"

/* Where an inquiry's ports and flows lie in the fabric, as far as that is known. */

struct layout {
	struct flows *flows;
	const struct fabric_map *map; /* an empty one if the evidence has none */
	/* For each port. An island is a set that edges join, such as a rail; one port stands for
	 * it. */
	uint32_t *islands, *leaves, *map_ports;
	const struct map_pair **pairs; /* for each edge and direction, or NULL */
	uint32_t *untraced;            /* such flows of edges that may fail, if the map has links */
	size_t untraced_count;
	/* For each switch: its cables upwards, whether it is a leaf, and the switches below it. */
	uint32_t *uplink_counts;
	bool *has_ports;
	GArray **children;
};

/* It tells the flows which of them have changed their routes. */
void layout_start(struct layout *layout, struct flows *flows);
void layout_free(struct layout *layout);

static inline const struct map_pair *
layout_pair(const struct layout *layout, uint32_t flow)
{
	return layout->pairs[layout->flows->edges[flow] * DIRECTIONS + flow_way(flow)];
}

/* NULL if it has none. An edge whose paths are not told apart has none unless they are one. */
static inline const struct map_route *
layout_route(const struct layout *layout, uint32_t flow)
{
	const struct map_pair *pair = layout_pair(layout, flow);

	if (pair == NULL || pair->path_count == 0 ||
	    (pair->path_count > 1 && flow_edge(layout->flows, flow)->figures->path_count == 0))
		return NULL;
	return map_route_of(layout->map, pair, flow_path(layout->flows, flow) % pair->path_count);
}

/* Whether every switch and link on its way is known. */
static inline bool
layout_is_traced(const struct layout *layout, uint32_t flow)
{
	const struct map_route *route = layout_route(layout, flow);

	return route != NULL && route->known && route->hop_count > 0;
}

/* The chances that flows which are not traced cross one link or switch. */
struct catchment {
	const struct layout *layout;
	uint32_t link, at; /* one is MAP_NONE */
	uint32_t island;   /* for flows whose leaves are not known */
	float *shares; /* for each leaf: of its flows to other leaves, those that come this way */
	bool by_sender, by_receiver;
};

struct catchment catchment_create(const struct layout *layout, uint32_t link, uint32_t at,
				  uint32_t island);
void catchment_free(struct catchment *catchment);

/* The chance that the flow crosses the place: below 1, and 0 if it is known to. */
float catchment_chance(const struct catchment *catchment, uint32_t flow);

/* Whether it crosses the place, or is not traced and may. */
bool catchment_reaches(const struct catchment *catchment, uint32_t flow);

/* Sets of ports: each starts as its own, with sets[i] = i. */
void port_sets_join(uint32_t *sets, uint32_t a, uint32_t b);
