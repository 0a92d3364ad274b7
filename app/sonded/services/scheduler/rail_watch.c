/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/rail_watch.h"

#include "base/log.h"
#include "base/pack.h"
#include "base/phrase.h"
#include "host/port_choice.h"
#include "sched/alloc/host_summary.h"
#include "sonded/control/loop_worker.h"

/* Just short of four ticks. */
#define STATUS_PERIOD_NS (950 * NS_PER_MS)

struct rail_watch {
	const struct setup *setup;
	struct node *node;
	const struct dataplane *plane;
	const struct port_watch *ports;
	const struct load_watch *load;
	struct allocator *allocator;
	struct probed_port probed[PORTS_MAX]; /* as of the last assessment */
	uint64_t status_digest;
	int64_t status_due_ns;
	sd_event_source *status_source;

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
			.rail = port->spec.rail,
		};
	}
	allocator_assess(watch->allocator, &plane->nics, watch->probed, plane->port_count);
}

void
rail_watch_lend_ports(const struct rail_watch *watch, struct job_share *job)
{
	job->ports = watch->probed;
	job->port_count = watch->plane->port_count;
}

static void
free_summary(struct host_summary *host)
{
	g_free(host->unprobed);
	g_free(host->pledges);
}

/* It borrows from `ports`, which has room for PORTS_MAX, and from the daemon's state. */
static struct host_summary
summarise(struct rail_watch *watch, struct port_summary *ports)
{
	const struct allocator *allocator = watch->allocator;
	struct advice worst = load_watch_advice(watch->load, WORST_RESOURCE);
	int64_t health_age_ns = local_now(watch->setup) - port_watch_judged_ns(watch->ports);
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
			.rail = port->rail,
		};
	}
	host_summary_complete(&host, allocator);
	return host;
}

static json_t *
answer_host(void *watch, UNUSED struct query *query)
{
	struct port_summary ports[PORTS_MAX];
	struct host_summary host = summarise(watch, ports);
	json_t *json = fields_to_json(host_summary_fields, &host);

	free_summary(&host);
	return OBJECT({"status", json_string("success")}, {"host", json});
}

static void
report_status(void *state, int64_t now_ns)
{
	struct rail_watch *watch = state;
	struct port_summary ports[PORTS_MAX];
	struct host_summary host = summarise(watch, ports);
	uint64_t digest = host_summary_digest(&host);
	bool changed = digest != watch->status_digest;

	if (changed || now_ns >= watch->status_due_ns) {
		watch->status_digest = digest;
		watch->status_due_ns = now_ns + STATUS_PERIOD_NS;
		node_set_status(watch->node, STATUS_HOST, fields_pack(host_summary_fields, &host),
				changed);
	}
	free_summary(&host);
}

static int
on_leases_changed(UNUSED sd_event_source *source, void *context)
{
	struct rail_watch *watch = context;

	report_status(watch, local_now(watch->setup));
	return 0;
}

void
rail_watch_note_lease(struct rail_watch *watch)
{
	sd_event_source_set_enabled(watch->status_source, SD_EVENT_ONESHOT);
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
	sd_event_source_disable_unref(watch->status_source);
	loop_worker_stop(&watch->loader);
	allocator_set_topology(watch->allocator, NULL);
	g_free(watch);
}

int
rail_watch_start(struct services *services, struct node *node, const struct dataplane *plane,
		 const struct port_watch *ports, const struct load_watch *load,
		 struct allocator *allocator, struct rail_watch **started, struct error *err)
{
	static const struct query_type types[] = {{"host", NULL, true, answer_host}, {0}};
	struct rail_watch *watch = *started = g_new(struct rail_watch, 1);

	*watch = (struct rail_watch){services->setup, node, plane, ports, load, allocator};
	services_add(services, &(struct service){watch, stop, report_status, reload});
	if (sd_event_add_defer(watch->setup->loop, &watch->status_source, on_leases_changed,
			       watch) < 0)
		return error_no_memory(err);
	query_register(&services->queries, types, watch, NULL);
	return topology_load(&allocator->settings->topology, &allocator->topology, err);
}
