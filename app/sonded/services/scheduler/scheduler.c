/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/scheduler.h"

#include "sonded/services/scheduler/lease_service.h"

const struct field scheduler_options[] = {
	{TABLE_OF(allocator_options, struct scheduler_settings, allocator)},
	{TABLE_OF(throttle_options, struct scheduler_settings, throttle)},
	{FIELD_OF("zmq", TEXT, struct scheduler_settings, zmq_address), "ADDRESS:PORT",
	 "also answer queries over ZeroMQ here; beyond loopback it needs --zmq-key-file"},
	{FIELD_OF("zmq-key-file", TEXT, struct scheduler_settings, zmq_key_file), "FILE",
	 "a second key from sonde keygen, for ZeroMQ clients; see sonde client-key"},
	{0},
};

struct scheduler {
	struct allocator allocator;
	struct load_watch *load;
};

static void
describe(void *state, json_t *telemetry)
{
	const struct scheduler *scheduler = state;
	const struct leases *leases = scheduler->allocator.leases;
	struct advice advice = load_watch_advice(scheduler->load, WORST_RESOURCE);

	json_object_set_new(
		telemetry, "scheduler",
		json_pack("{ss sI sI}", "action", throttle_action_names[advice.action],
			  "allocations", (json_int_t)leases_count(leases, LEASE_ALLOCATION),
			  "tokens_held", (json_int_t)leases_count(leases, LEASE_TOKEN)));
}

const struct load_watch *
scheduler_load(const struct scheduler *scheduler)
{
	return scheduler->load;
}

const struct leases *
scheduler_leases(const struct scheduler *scheduler)
{
	return scheduler->allocator.leases;
}

int
scheduler_start(struct services *services, struct node *node, const struct dataplane *plane,
		const struct port_watch *watch, struct subscriptions *subscriptions,
		struct publisher *publisher, struct remote *remote, struct scheduler **started,
		struct error *err)
{
	struct scheduler *scheduler = *started = g_new(struct scheduler, 1);
	struct allocator *allocator = &scheduler->allocator;
	struct rail_watch *rails;
	int rc;

	*scheduler = (struct scheduler){{&services->setup->config.scheduler.allocator}};
	services_add(services, &(struct service){scheduler, g_free, .describe = describe});
	if ((rc = load_watch_start(services, plane, watch, publisher, subscriptions,
				   &scheduler->load, err)) < 0 ||
	    (rc = rail_watch_start(services, node, plane, watch, scheduler->load, allocator, &rails,
				   err)) < 0)
		return rc;
	return lease_service_start(services, allocator, rails,
				   rail_inquiries_start(services, node, remote), subscriptions,
				   scheduler->load, err);
}
