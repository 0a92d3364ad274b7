/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/map.h"

/* What a map is made of. */
struct map_sources {
	GPtrArray *routes;        /* a GBytes from host_routes_pack() for each host */
	struct fabric_file *file; /* both known and expected; may be NULL */
};

void map_sources_free(struct map_sources *sources);

/* Malformed routes are left out. */
struct fabric_map *map_of_sources(const struct map_sources *sources);

/*
 * Keeps a map between diagnoses. One that is quick to build is always up to date. A larger one is
 * renewed in the background, with at most a tenth of a core, for as long as it is asked for.
 * One thread at a time may use a cache.
 */
struct map_cache;

#define MAP_QUICK_BUILD_NS INT64_C(20000000)

struct map_cache *map_cache_create(int64_t quick_build_ns);
void map_cache_destroy(struct map_cache *cache);

/*
 * Takes over the sources; map_unref() the result. If they are of only part of the fleet, a recent
 * map of all of it may serve, and is never replaced.
 */
struct fabric_map *map_cache_get(struct map_cache *cache, struct map_sources sources,
				 bool is_whole_fleet, int64_t now_ns);
