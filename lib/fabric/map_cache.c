/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/map_cache.h"

#include "base/nanotime.h"
#include "base/worker.h"
#include "fabric/fabric_file.h"

/* A map's age, in multiples of the time that it took to build. */
#define RENEW_AFTER 10
#define STALE_AFTER 20
#define STALE_MIN_NS (2 * NS_PER_S)

struct build {
	struct map_sources sources;
	int64_t taken_ns, took_ns;
	struct fabric_map *map;
};

struct map_cache {
	int64_t quick_build_ns;
	struct worker *builder; /* started when it is first needed */
	struct build latest, next;
};

void
map_sources_free(struct map_sources *sources)
{
	g_clear_pointer(&sources->routes, g_ptr_array_unref);
	g_clear_pointer(&sources->file, fabric_file_unref);
}

struct fabric_map *
map_of_sources(const struct map_sources *sources)
{
	struct map_builder *builder = map_builder_create();

	for (unsigned int i = 0; i < sources->routes->len; i++) {
		struct host_routes routes = {0};

		if (host_routes_unpack(blob_of(sources->routes->pdata[i]), &routes))
			map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}
	return map_build(builder, sources->file, sources->file);
}

static void
build_run(struct build *build)
{
	int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	build->map = map_of_sources(&build->sources);
	build->took_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void
build_free(struct build *build)
{
	map_sources_free(&build->sources);
	map_unref(build->map);
	*build = (struct build){0};
}

static void
build_move(struct build *to, struct build *from)
{
	build_free(to);
	*to = *from;
	*from = (struct build){0};
}

/* Routes that have not changed are still the same GBytes. */
static bool
are_same(const struct map_sources *a, const struct map_sources *b)
{
	if (a->file != b->file || a->routes->len != b->routes->len)
		return false;
	for (unsigned int i = 0; i < a->routes->len; i++)
		if (a->routes->pdata[i] != b->routes->pdata[i])
			return false;
	return true;
}

static void
build_next(void *context)
{
	build_run(&((struct map_cache *)context)->next);
}

static void
adopt_next(void *context)
{
	struct map_cache *cache = context;

	if (cache->next.taken_ns >= cache->latest.taken_ns)
		build_move(&cache->latest, &cache->next);
	build_free(&cache->next);
}

static void
renew_in_background(struct map_cache *cache, struct build *fresh)
{
	static const struct worker_settings settings = {"sonde-map", 1};
	struct error err;

	if (cache->builder == NULL && worker_start(&settings, &cache->builder, &err) < 0)
		return;
	if (worker_pending(cache->builder) > 0)
		return;
	build_move(&cache->next, fresh);
	if (!worker_submit(cache->builder, &(struct task){build_next, adopt_next, cache}))
		build_free(&cache->next);
}

struct fabric_map *
map_cache_get(struct map_cache *cache, struct map_sources sources, bool is_whole_fleet,
	      int64_t now_ns)
{
	struct build fresh = {sources, now_ns}, *latest = &cache->latest;

	if (cache->builder != NULL)
		worker_collect(cache->builder);

	int64_t age_ns = now_ns - latest->taken_ns;
	bool will_do = latest->map != NULL && latest->sources.file == sources.file &&
		       latest->took_ns >= cache->quick_build_ns &&
		       age_ns < MAX(STALE_MIN_NS, STALE_AFTER * latest->took_ns);

	if (latest->map != NULL && are_same(&latest->sources, &sources)) {
		latest->taken_ns = now_ns;
	} else if (!will_do) {
		build_run(&fresh);
		if (is_whole_fleet)
			build_move(latest, &fresh);
	} else if (is_whole_fleet && age_ns >= RENEW_AFTER * latest->took_ns) {
		renew_in_background(cache, &fresh);
	}

	struct fabric_map *map = map_ref(fresh.map ?: latest->map);

	build_free(&fresh);
	return map;
}

struct map_cache *
map_cache_create(int64_t quick_build_ns)
{
	struct map_cache *cache = g_new0(struct map_cache, 1);

	cache->quick_build_ns = quick_build_ns;
	return cache;
}

void
map_cache_destroy(struct map_cache *cache)
{
	worker_stop(cache->builder);
	build_free(&cache->latest);
	g_free(cache);
}
