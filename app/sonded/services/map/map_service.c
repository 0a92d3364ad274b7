/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/map/map_service.h"

#include "base/log.h"
#include "fabric/fabric_file.h"
#include "fabric/map_reply.h"
#include "sonded/control/loop_worker.h"

#define TIMEOUT_PRESET_MS 20000
#define TIMEOUT_MAX_MS 60000
#define READINGS_MAX 4

/* A map that takes longer to build is renewed in the background, with a tenth of a core at most. */
#define QUICK_BUILD_NS (20 * NS_PER_MS)
#define BUILD_SHARE 10
#define MAP_AGE_MAX_NS (30 * NS_PER_S)

/* A map, and all that it is built from. */
struct build {
	GPtrArray *routes; /* of GBytes */
	struct fabric_file *file;
	int64_t taken_ns, took_ns;
	struct fabric_map *map;
};

struct map_service {
	const struct setup *setup;
	struct inquiries *inquiries;
	struct loop_worker readings;
	unsigned int serial; /* of the latest reading, which alone counts */

	GMutex lock; /* held only to take or replace `file` */
	struct fabric_file *file;

	/* Of the thread that diagnoses. */
	struct worker *builder;
	struct build latest, next;
};

static void
build_free(struct build *build)
{
	g_clear_pointer(&build->routes, g_ptr_array_unref);
	fabric_file_unref(build->file);
	map_unref(build->map);
	*build = (struct build){0};
}

/* A silent host's routes stay, since they show where it is. */
static struct build
build_prepare(struct map_service *service, const struct snapshot *snapshot)
{
	struct build build = {g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
			      .taken_ns = snapshot->now_ns};

	for (const struct snapshot_host *host = snapshot->hosts;
	     host < snapshot->hosts + snapshot->count; host++)
		if (host->parts[STATUS_ROUTES] != NULL && host->attendance != ATTENDANCE_LEFT)
			g_ptr_array_add(build.routes, g_bytes_ref(host->parts[STATUS_ROUTES]));
	g_mutex_lock(&service->lock);
	build.file = fabric_file_ref(service->file);
	g_mutex_unlock(&service->lock);
	return build;
}

static void
build_run(struct build *build)
{
	int64_t start_us = g_get_monotonic_time();
	struct map_builder *builder = map_builder_create();

	for (unsigned int i = 0; i < build->routes->len; i++) {
		struct host_routes routes = {0};

		if (host_routes_unpack(blob_of(build->routes->pdata[i]), &routes))
			map_builder_add(builder, &routes);
		host_routes_free(&routes);
	}
	build->map = map_build(builder, build->file, build->file);
	build->took_ns = (g_get_monotonic_time() - start_us) * NS_PER_US;
}

/* Routes that have not changed are still the same GBytes. */
static bool
has_same_sources(const struct build *a, const struct build *b)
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
	build_run(&((struct map_service *)context)->next);
}

static void
adopt_next(void *context)
{
	struct map_service *service = context;

	if (service->next.taken_ns >= service->latest.taken_ns) {
		build_free(&service->latest);
		service->latest = service->next;
		service->next = (struct build){0};
	}
	build_free(&service->next);
}

/* Takes over `fresh`, if it has begun. */
static void
renew_in_background(struct map_service *service, struct build *fresh)
{
	static const struct worker_settings settings = {"sonde-map", 1};
	struct error err;

	if (service->builder == NULL && worker_start(&settings, &service->builder, &err) < 0)
		return;
	if (worker_pending(service->builder) > 0)
		return;
	service->next = *fresh;
	*fresh = (struct build){0};
	if (!worker_submit(service->builder, &(struct task){build_next, adopt_next, service}))
		build_free(&service->next);
}

struct fabric_map *
map_service_map(struct map_service *service, const struct snapshot *snapshot, bool is_whole_fleet)
{
	struct build fresh = build_prepare(service, snapshot), *latest = &service->latest;
	struct fabric_map *map;

	if (service->builder != NULL)
		worker_collect(service->builder);

	int64_t age_ns = fresh.taken_ns - latest->taken_ns;
	bool is_recent = latest->map != NULL && latest->file == fresh.file &&
			 age_ns < MAX(MAP_AGE_MAX_NS, 2 * BUILD_SHARE * latest->took_ns);

	if (latest->map != NULL && has_same_sources(latest, &fresh)) {
		latest->taken_ns = fresh.taken_ns;
	} else if (!is_recent || latest->took_ns < QUICK_BUILD_NS) {
		build_run(&fresh);
		if (is_whole_fleet) {
			build_free(latest);
			*latest = fresh;
			fresh = (struct build){0};
		}
	} else if (is_whole_fleet && age_ns >= BUILD_SHARE * latest->took_ns) {
		renew_in_background(service, &fresh);
	}
	map = map_ref(fresh.map ?: latest->map);
	build_free(&fresh);
	return map;
}

static json_t *
map_fleet(void *state, const struct snapshot *snapshot, UNUSED const json_t *request)
{
	struct build build = build_prepare(state, snapshot);

	build_run(&build);

	json_t *reply = map_reply(build.map);

	snapshot_describe(snapshot, reply);
	build_free(&build);
	return reply;
}

static void
free_service(void *state)
{
	struct map_service *service = state;

	worker_stop(service->builder);
	build_free(&service->latest);
	fabric_file_unref(service->file);
	g_mutex_clear(&service->lock);
	g_free(service);
}

/* The reply is too large for a message, so the node that is asked fetches the routes. */
static const struct fleet_question map_question = {"map", PART(STATUS_ROUTES), false, map_fleet,
						   free_service};

struct map_request {
	int64_t timeout_ms;
};

static const struct field request_fields[] = {
	{FIELD_OF("timeout_ms", INTEGER, struct map_request, timeout_ms), .least = 1,
	 .most = TIMEOUT_MAX_MS},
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
	return inquire(service->inquiries, query, &map_question, json_object(),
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
		g_mutex_lock(&service->lock);
		service->file = reading->file;
		g_mutex_unlock(&service->lock);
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

	*service = (struct map_service){setup, inquiries, .file = fabric_file_ref(setup->fabric)};
	g_mutex_init(&service->lock);
	services_add(services, &(struct service){service, stop, .on_hang_up = on_hang_up});
	overview_register(overview, &map_question, service);
	query_register(&services->queries, types, service, NULL);
	if (setup->fabric == NULL)
		return 0;
	return loop_worker_start(&service->readings, setup->loop, "sonde-fabric", free_reading,
				 err);
}
