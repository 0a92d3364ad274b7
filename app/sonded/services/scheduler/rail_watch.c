/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/rail_watch.h"

#include "base/log.h"
#include "base/phrase.h"
#include "host/port_choice.h"
#include "sched/alloc/host_summary.h"
#include "sonded/control/loop_worker.h"

struct rail_watch {
	const struct setup *setup;
	const struct dataplane *plane;
	const struct port_watch *ports;
	const struct load_watch *load;
	struct allocator *allocator;
	struct probed_port probed[PORTS_MAX]; /* as of the last assessment */

	struct loop_worker loader; /* started when it is first needed */
	bool must_reload, is_stopping;
	/* The loader's, while it has a task: */
	struct topology *loaded;
	int rc;
	struct error err;
};

void
rail_watch_assess(struct rail_watch *watch)
{
	const struct dataplane *plane = watch->plane;

	for (unsigned int i = 0; i < plane->port_count; i++) {
		const struct daemon_port *port = &plane->ports[i];
		const struct port_health *health = port_watch_health(watch->ports, i);

		watch->probed[i] = (struct probed_port){
			.device = port->spec.device,
			.nic = port_spec_nic(&plane->nics, &port->spec),
			.health = health->state,
			.reason = health->reason,
			.failure = port->failure,
			.utilization =
				load_watch_port_advice(watch->load, port->spec.name).utilization,
		};
	}
	allocator_assess(watch->allocator, &plane->nics, watch->probed, plane->port_count);
}

static json_t *
answer_host(void *state, UNUSED struct query *query)
{
	struct rail_watch *watch = state;
	const struct allocator *allocator = watch->allocator;
	struct advice worst = load_watch_advice(watch->load, WORST_RESOURCE);
	int64_t health_age_ns = local_now(watch->setup) - port_watch_judged_ns(watch->ports);
	struct port_summary ports[PORTS_MAX];
	struct host_summary host = {.action = worst.action,
				    .utilization = utilization_rounded(worst.utilization),
				    .ports = ports,
				    .port_count = watch->plane->port_count};

	rail_watch_assess(watch);
	for (size_t i = 0; i < host.port_count; i++) {
		const struct probed_port *port = &watch->probed[i];
		const char *name = watch->plane->ports[i].spec.name;
		struct advice advice = load_watch_port_advice(watch->load, name);
		int64_t load_age_ns = clock_ns(CLOCK_MONOTONIC) - advice.sampled_ns;
		int nic = port->fabric_nic;

		ports[i] = (struct port_summary){
			.name = name,
			.nic = nic != NO_NIC ? allocator->topology->nics[nic]->name : NULL,
			.reason = port->reason,
			.health = port->health,
			.action = advice.action,
			.has_load = !isnan(advice.utilization),
			.utilization = utilization_rounded(advice.utilization),
			.health_age_ms =
				port->health != PORT_UNKNOWN ? health_age_ns / NS_PER_MS : -1,
			.load_age_ms = !isnan(advice.utilization) ? load_age_ns / NS_PER_MS : -1,
			.free_channels =
				nic != NO_NIC ? allocator_free_channels(allocator, nic) : -1,
		};
	}
	host_summary_complete(&host, allocator);
	return OBJECT({"status", json_string("success")},
		      {"host", fields_to_json(host_summary_fields, &host)});
}

static void reload(void *state);

static void
load_topology(void *context)
{
	struct rail_watch *watch = context;

	watch->rc =
		topology_load(&watch->allocator->settings->topology, &watch->loaded, &watch->err);
}

static void
on_loaded(void *context)
{
	struct rail_watch *watch = context;

	if (watch->rc < 0)
		log_warning("%s; allocations go by the NICs as they were", watch->err.text);
	else if (watch->is_stopping)
		topology_destroy(watch->loaded);
	else
		allocator_set_topology(watch->allocator, watch->loaded);
	if (watch->must_reload && !watch->is_stopping)
		reload(watch);
}

/* Loads the topology again when the ports change, since only hwloc knows a new card's place. */
static void
reload(void *state)
{
	struct rail_watch *watch = state;
	struct error err;

	if (watch->loader.worker == NULL && loop_worker_start(&watch->loader, watch->setup->loop,
							      "sonde-topology", NULL, &err) < 0) {
		log_warning("%s; allocations go by the NICs as they were", err.text);
		return;
	}
	watch->must_reload = worker_pending(watch->loader.worker) > 0;
	if (!watch->must_reload)
		worker_submit(watch->loader.worker,
			      &(struct task){load_topology, on_loaded, watch});
}

static void
stop(void *state)
{
	struct rail_watch *watch = state;

	watch->is_stopping = true;
	loop_worker_stop(&watch->loader);
	allocator_set_topology(watch->allocator, NULL);
	g_free(watch);
}

int
rail_watch_start(struct services *services, const struct dataplane *plane,
		 const struct port_watch *ports, const struct load_watch *load,
		 struct allocator *allocator, struct rail_watch **started, struct error *err)
{
	static const struct query_type types[] = {{"host", NULL, true, answer_host}, {0}};
	struct rail_watch *watch = *started = g_new(struct rail_watch, 1);

	*watch = (struct rail_watch){services->setup, plane, ports, load, allocator};
	services_add(services, &(struct service){watch, stop, .ports_changed = reload});
	query_register(&services->queries, types, watch, NULL);
	return topology_load(&allocator->settings->topology, &allocator->topology, err);
}
