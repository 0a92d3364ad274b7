/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"

/* A map's routes in JSON, so that a diagnosis can be made away from the daemons. */

#define LISTED_ROUTES_MAX 65536

/* The `routes` of a `map` reply: those among an array of nodes, up to LISTED_ROUTES_MAX. */
json_t *map_list_routes(const struct fabric_map *map, const json_t *nodes);

/* The map of a reply, with its `routes` if it has any, but with no word on the wiring. */
int map_restore(const json_t *reply, struct fabric_map **map, struct error *err);
