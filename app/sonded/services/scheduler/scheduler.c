/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/scheduler.h"

#include "sonded/services/scheduler/scheduler_state.h"

#include <glib.h>
#include <stdlib.h>

const struct field scheduler_options[] = {
	{TABLE_OF(allocator_options, struct scheduler_settings, allocator)},
	{TABLE_OF(throttle_options, struct scheduler_settings, throttle)},
	{FIELD_OF("zmq", TEXT, struct scheduler_settings, zmq_address), "ADDRESS:PORT",
	 "also answer queries over ZeroMQ here; beyond loopback it needs --zmq-key-file"},
	{FIELD_OF("zmq-key-file", TEXT, struct scheduler_settings, zmq_key_file), "FILE",
	 "a second key from sonde keygen, for ZeroMQ clients; see sonde client-key"},
	{0},
};

static void
stop(void *state)
{
	scheduler_topology_stop(state);
	scheduler_leases_stop(state);
	scheduler_load_stop(state);
	g_free(state);
}

static void
tick(void *state, UNUSED int64_t now_ns)
{
	scheduler_load_tick(state);
}

static void
ports_changed(void *state)
{
	scheduler_load_follow_ports(state);
	scheduler_topology_reload(state);
}

static void
on_record(void *state, json_t *record)
{
	scheduler_announce(state, record);
}

static void
describe(void *state, json_t *telemetry)
{
	const struct scheduler *scheduler = state;
	const struct leases *leases = scheduler->allocator.leases;

	json_object_set_new(
		telemetry, "scheduler",
		json_pack("{ss sI sI}", "action",
			  throttle_action_names[scheduler->announced_action], "allocations",
			  (json_int_t)leases_count(leases, LEASE_ALLOCATION), "tokens_held",
			  (json_int_t)leases_count(leases, LEASE_TOKEN)));
}

json_t *
scheduler_bandwidth_stats(const struct scheduler *scheduler)
{
	json_t *reply = throttle_answer_stats(scheduler->throttle);
	json_t *stats = json_incref(json_object_get(reply, "bandwidth_stats"));

	json_decref(reply);
	return stats;
}

int
scheduler_start(struct services *services, const struct dataplane *plane,
		const struct port_watch *watch, struct remote *remote, struct publisher *publisher,
		struct scheduler **started, struct error *err)
{
	struct scheduler *scheduler = *started = g_new(struct scheduler, 1);
	int rc;

	*scheduler = (struct scheduler){services->setup, &services->queries, plane, watch,
					remote,          publisher};
	TAILQ_INIT(&scheduler->held_replies);
	services_add(services, &(struct service){scheduler, stop, tick, ports_changed, on_record,
						 .describe = describe});
	rc = scheduler_load_start(scheduler, err);
	if (rc == 0)
		rc = scheduler_leases_start(scheduler, err);
	if (rc == 0)
		rc = scheduler_fleet_start(scheduler, err);
	return rc < 0 ? rc : scheduler_subscribers_start(scheduler, err);
}
