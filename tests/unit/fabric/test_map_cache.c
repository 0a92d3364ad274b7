/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/nanotime.h"
#include "fabric/map_cache.h"
#include "model_fabric.h"

#define HOSTS 6
#define ALWAYS_QUICK INT64_MAX
#define NEVER_QUICK 0

static GBytes *statuses[HOSTS];

static void
pack_statuses(void)
{
	struct model model = {.hosts = HOSTS, .hosts_per_leaf = 3, .spines = 2};

	model_start(&model);
	for (unsigned int host = 0; host < HOSTS; host++) {
		struct host_routes routes = model_host(&model, host);

		statuses[host] = host_routes_pack(&routes);
		host_routes_free(&routes);
	}
	model_free(&model);
}

TestSuite(map_cache, .init = pack_statuses, .timeout = 120);

/* Offers the routes of the first hosts, and returns how many hosts' the map was made of. */
static size_t
ask(struct map_cache *cache, unsigned int hosts, bool is_whole_fleet, int64_t now_ns)
{
	struct map_sources sources = {g_ptr_array_new()};

	for (unsigned int host = 0; host < hosts; host++)
		g_ptr_array_add(sources.routes, statuses[host]);

	struct fabric_map *map = map_cache_get(cache, sources, is_whole_fleet, now_ns);
	size_t mapped = map->pair_count / (HOSTS - 1);

	map_unref(map);
	return mapped;
}

Test(map_cache, a_small_map_is_always_up_to_date)
{
	struct map_cache *cache = map_cache_create(ALWAYS_QUICK);

	cr_expect_eq(ask(cache, 4, true, 0), 4);
	cr_expect_eq(ask(cache, 5, true, 0), 5);
	cr_expect_eq(ask(cache, 2, false, 0), 2);
	map_cache_destroy(cache);
}

Test(map_cache, a_large_map_is_renewed_without_a_wait_unless_it_is_stale)
{
	struct map_cache *cache = map_cache_create(NEVER_QUICK);

	cr_expect_eq(ask(cache, 4, true, 0), 4);
	cr_expect_eq(ask(cache, 5, true, 1900 * NS_PER_MS), 4);
	while (ask(cache, 5, true, 1900 * NS_PER_MS) != 5)
		g_usleep(1000);
	cr_expect_eq(ask(cache, 6, true, 60 * NS_PER_S), 6);
	map_cache_destroy(cache);
}

Test(map_cache, part_of_the_fleet_never_replaces_the_whole)
{
	struct map_cache *cache = map_cache_create(NEVER_QUICK);

	cr_expect_eq(ask(cache, 2, false, 0), 2);
	cr_expect_eq(ask(cache, 6, true, 0), 6);
	cr_expect_eq(ask(cache, 2, false, NS_PER_S), 6);
	cr_expect_eq(ask(cache, 2, false, 60 * NS_PER_S), 2);
	cr_expect_eq(ask(cache, 5, true, 60 * NS_PER_S), 5);
	map_cache_destroy(cache);
}
