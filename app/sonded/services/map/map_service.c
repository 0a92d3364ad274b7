/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/map/map_service.h"

#include <pthread.h>

#include "base/log.h"
#include "base/phrase.h"
#include "fabric/fabric_file.h"
#include "fabric/map_cache.h"
#include "fabric/map_reply.h"
#include "fabric/map_routes.h"
#include "sonded/control/loop_worker.h"

#define TIMEOUT_PRESET_MS 20000
#define TIMEOUT_MAX_MS 60000
#define READINGS_MAX 4

struct map_service {
	const struct setup *setup;
	struct inquiries *inquiries;
	struct loop_worker readings;
	unsigned int serial; /* of the latest reading, which alone counts */

	pthread_mutex_t lock; /* held only to take or replace these two */
	struct fabric_file *file;
	struct fabric_map *latest; /* of the whole fleet, from the cache */

	struct map_cache *cache; /* of the thread that diagnoses */
};

/* A host that is not heard has no routes here. Its peers' routes still show where it is. */
static struct map_sources
sources_of(struct map_service *service, const struct snapshot *snapshot)
{
	struct map_sources sources = {
		g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};

	for (size_t i = 0; i < snapshot->count; i++) {
		const struct snapshot_host *host = &snapshot->hosts[i];

		if (host->parts[STATUS_ROUTES] != NULL)
			g_ptr_array_add(sources.routes, g_bytes_ref(host->parts[STATUS_ROUTES]));
	}
	pthread_mutex_lock(&service->lock);
	sources.file = fabric_file_ref(service->file);
	pthread_mutex_unlock(&service->lock);
	return sources;
}

struct fabric_map *
map_service_map(struct map_service *service, const struct snapshot *snapshot, bool is_whole_fleet)
{
	struct fabric_map *map = map_cache_get(service->cache, sources_of(service, snapshot),
					       is_whole_fleet, snapshot->now_ns);

	if (is_whole_fleet) {
		struct fabric_map *old = service->latest;

		pthread_mutex_lock(&service->lock);
		service->latest = map_ref(map);
		pthread_mutex_unlock(&service->lock);
		map_unref(old);
	}
	return map;
}

struct fabric_map *
map_service_at_hand(struct map_service *service, const struct snapshot *snapshot)
{
	struct fabric_map *map;

	pthread_mutex_lock(&service->lock);
	map = snapshot->open_faults != NULL ? map_ref(service->latest) : NULL;
	pthread_mutex_unlock(&service->lock);
	if (map == NULL) {
		struct map_sources sources = sources_of(service, snapshot);

		map = map_of_sources(&sources);
		map_sources_free(&sources);
	}
	return map;
}

static json_t *
map_fleet(void *state, const struct snapshot *snapshot, const json_t *request)
{
	struct map_sources sources = sources_of(state, snapshot);
	struct fabric_map *map = map_of_sources(&sources);
	const json_t *nodes = json_object_get(request, "routes_among");
	json_t *reply = map_reply(map);

	if (json_is_array(nodes))
		json_object_set_new(reply, "routes", map_list_routes(map, nodes));
	snapshot_describe(snapshot, reply);
	map_unref(map);
	map_sources_free(&sources);
	return reply;
}

static void
free_service(void *state)
{
	struct map_service *service = state;

	map_unref(service->latest);
	map_cache_destroy(service->cache);
	fabric_file_unref(service->file);
	pthread_mutex_destroy(&service->lock);
	g_free(service);
}

/* The reply is too large for a message, so the node that is asked fetches the routes. */
static const struct fleet_question map_question = {"map", PART(STATUS_ROUTES), false, map_fleet,
						   free_service};

struct map_request {
	int64_t timeout_ms;
	json_t *routes_among;
};

static const struct field request_fields[] = {
	{FIELD_OF("timeout_ms", INTEGER, struct map_request, timeout_ms), .least = 1,
	 .most = TIMEOUT_MAX_MS},
	{FIELD_OF("routes_among", JSON, struct map_request, routes_among)},
	{0},
};

static json_t *
answer_map(void *state, struct query *query)
{
	const struct map_service *service = state;
	struct map_request asked = {TIMEOUT_PRESET_MS};
	struct error err;

	if (fields_read(query->request, request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	if (asked.routes_among != NULL && !json_is_array(asked.routes_among))
		return reply_error("bad_request",
				   "\"routes_among\" must be an array of nodes' names");
	return inquire(service->inquiries, query, &map_question,
		       OBJECT({"routes_among", json_deep_copy(asked.routes_among)}),
		       asked.timeout_ms * NS_PER_MS);
}

struct reading {
	struct map_service *service; /* not for the worker's thread */
	unsigned int serial;
	char *path;
	struct fabric_file *file;
	struct error err;
};

static void
read_file(void *context)
{
	struct reading *reading = context;

	fabric_file_read(reading->path, &reading->file, &reading->err);
}

static void
free_reading(void *context)
{
	struct reading *reading = context;

	fabric_file_unref(reading->file);
	g_free(reading->path);
	g_free(reading);
}

static void
on_read(void *context)
{
	struct reading *reading = context;
	struct map_service *service = reading->service;

	if (reading->serial == service->serial && reading->file == NULL) {
		log_error("--fabric: %s; keeping what it said before", reading->err.text);
	} else if (reading->serial == service->serial) {
		struct fabric_file *old = service->file;

		log_info("%s now names %zu switches", reading->path, reading->file->switch_count);
		pthread_mutex_lock(&service->lock);
		service->file = reading->file;
		pthread_mutex_unlock(&service->lock);
		reading->file = old;
	}
	free_reading(reading);
}

static void
on_hang_up(void *state)
{
	struct map_service *service = state;
	const char *path = service->setup->config.fabric_file;

	if (path == NULL)
		return;

	struct reading *reading = g_new(struct reading, 1);

	*reading = (struct reading){service, service->serial + 1, g_strdup(path)};
	if (worker_pending(service->readings.worker) < READINGS_MAX &&
	    worker_submit(service->readings.worker, &(struct task){read_file, on_read, reading})) {
		service->serial++;
		return;
	}
	log_error("--fabric: earlier readings of %s still hang; check its file system", path);
	free_reading(reading);
}

/* The overview frees the rest, once its workers have stopped. */
static void
stop(void *state)
{
	loop_worker_stop(&((struct map_service *)state)->readings);
}

int
map_service_start(struct services *services, struct overview *overview, struct inquiries *inquiries,
		  struct map_service **started, struct error *err)
{
	static const struct query_type types[] = {{"map", request_fields, false, answer_map}, {0}};
	const struct setup *setup = services->setup;
	struct map_service *service = *started = g_new(struct map_service, 1);

	*service = (struct map_service){setup, inquiries, .file = fabric_file_ref(setup->fabric),
					.cache = map_cache_create(MAP_QUICK_BUILD_NS)};
	pthread_mutex_init(&service->lock, NULL);
	services_add(services, &(struct service){service, stop, .on_hang_up = on_hang_up});
	overview_register(overview, &map_question, service);
	query_register(&services->queries, types, service, NULL);
	if (setup->fabric == NULL)
		return 0;
	return loop_worker_start(&service->readings, setup->loop, "sonde-fabric", free_reading,
				 err);
}
