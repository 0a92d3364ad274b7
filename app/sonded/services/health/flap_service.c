/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/flap_service.h"

#include "base/log.h"
#include "base/phrase.h"
#include "sonded/control/state_file.h"
#include "sonded/services/health/link_counters.h"

struct flap_service {
	const struct dataplane *plane;
	struct health_monitor *monitor;
	struct port_flaps *flaps;
	struct link_counters *counters;
	struct state_file *file;
};

static const struct state_format flaps_format = {
	"flaps.json",       "sonde-flaps",        "a restart would forget which ports flap",
	port_flaps_to_json, port_flaps_from_json, "the ports' earlier drops are forgotten"};

struct clear_request {
	const char *ports[PORTS_MAX];
	size_t count;
};

static const struct field port_name[] = {
	{ELEMENT_OF(TEXT, const char *), .least = 1, .most = PORT_NAME_SIZE - 1}, {0}};
static const struct field clear_fields[] = {
	{ARRAY_OF("ports", port_name, struct clear_request, ports, count)},
	{0},
};

static void
store(struct flap_service *service)
{
	service->flaps->changed = false;
	state_file_write(service->file,
			 port_flaps_pack(service->flaps, local_now(service->plane->setup),
					 clock_ns(CLOCK_REALTIME)),
			 0);
}

/* A port may be given as its device, and need only have a record. NULL if it is neither. */
static const char *
find_port(const struct flap_service *service, const char *name)
{
	for (unsigned int i = 0; i < service->plane->port_count; i++) {
		const struct port_spec *spec = &service->plane->ports[i].spec;

		if (strcmp(spec->name, name) == 0 || strcmp(spec->device, name) == 0)
			return spec->name;
	}
	return port_flaps_find(service->flaps, name) != NULL ? name : NULL;
}

static json_t *
clear(void *state, struct query *query)
{
	struct flap_service *service = state;
	struct port_flaps *flaps = service->flaps;
	struct clear_request request = {0};
	struct error err;
	json_t *cleared;

	if (!query_trusts(query->uid))
		return reply_error("forbidden", "only root and the daemon's own user may clear a "
						"port, on its own host");
	if (fields_read(query->request, clear_fields, &request, &err) < 0)
		return reply_bad_request(&err);
	for (size_t i = 0; i < request.count; i++) {
		const char *given = request.ports[i] ?: "";

		if ((request.ports[i] = find_port(service, given)) == NULL)
			return reply_error("bad_request",
					   "this host has no port \"%s\": `sonde status` lists its "
					   "ports, and another host's are cleared on that host",
					   given);
	}

	cleared = json_array();
	for (size_t i = 0; i < flaps->count; i++) {
		struct port_record *record = &flaps->records[i];
		bool chosen = request.count == 0;

		for (size_t j = 0; j < request.count; j++)
			chosen |= strcmp(request.ports[j], record->port) == 0;
		if (!chosen || record->history.count == 0)
			continue;
		record->history = (struct flap_history){0};
		log_info("the drops of port %s have been cleared", record->port);
		json_array_append_new(cleared, text_or_null(record->port));
	}
	health_monitor_review_flaps(service->monitor, local_now(service->plane->setup));
	flaps->changed |= json_array_size(cleared) > 0;
	return OBJECT({"status", json_string("success")}, {"cleared", cleared});
}

static void
tick(void *state, int64_t now_ns)
{
	struct flap_service *service = state;

	link_counters_tick(service->counters, now_ns);
	if (service->flaps->changed)
		store(service);
	state_file_retry(service->file);
}

static void
stop(void *state)
{
	struct flap_service *service = state;

	link_counters_stop(service->counters);
	/* A port that is out now has not been quiet since its last drop was stored. */
	if (service->flaps->count > 0)
		store(service);
	state_file_close(service->file);
	g_free(service);
}

int
flap_service_start(struct services *services, const struct dataplane *plane,
		   struct health_monitor *monitor, struct error *err)
{
	static const struct query_type types[] = {{"clear", clear_fields, false, clear}, {0}};
	struct flap_service *service = g_new(struct flap_service, 1);
	int64_t now_ns = local_now(services->setup);
	g_autoptr(GBytes) stored = NULL;
	int rc;

	*service = (struct flap_service){plane, monitor, health_monitor_flaps(monitor)};
	services_add(services, &(struct service){service, stop, tick});
	if ((rc = state_file_open(services->setup, &flaps_format, NULL, NULL, &service->file,
				  &stored, err)) < 0 ||
	    (rc = link_counters_start(plane, monitor, &service->counters, err)) < 0)
		return rc;
	if (stored != NULL)
		port_flaps_unpack(service->flaps, blob_of(stored), now_ns,
				  clock_ns(CLOCK_REALTIME));
	health_monitor_review_flaps(monitor, now_ns);
	query_register(&services->queries, types, service, NULL);
	return 0;
}
