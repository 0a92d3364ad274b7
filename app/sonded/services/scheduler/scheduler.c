/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/scheduler.h"

#include "sched/alloc/host_summary.h"
#include "sonded/services/scheduler/lease_service.h"

#define FLEET_TIMEOUT_PRESET_MS 1000
#define FLEET_TIMEOUT_MAX_MS 60000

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
	struct remote *remote;
	struct allocator allocator;
	struct load_watch *load;
};

struct fleet_query {
	struct query *query;
	int64_t start_ns, timeout_ms;
	const json_t *nodes;
};

static const struct field fleet_fields[] = {
	{FIELD_OF("timeout_ms", INTEGER, struct fleet_query, timeout_ms), .least = 1,
	 .most = FLEET_TIMEOUT_MAX_MS},
	{FIELD_OF("nodes", JSON, struct fleet_query, nodes)},
	{0},
};

static void
on_host_replies(void *context, json_t *replies)
{
	g_autofree struct fleet_query *fleet = context;

	query_finish(fleet->query,
		     remote_refuse_if(replies, "stopping")
			     ?: rank_hosts(replies, (clock_ns(CLOCK_MONOTONIC) - fleet->start_ns) /
							    NS_PER_MS));
	json_decref(replies);
}

static json_t *
answer_fleet(void *state, struct query *query)
{
	const struct scheduler *scheduler = state;
	struct fleet_query asked = {query, clock_ns(CLOCK_MONOTONIC), FLEET_TIMEOUT_PRESET_MS};
	struct fleet_query *fleet;
	struct error err;
	json_t *refusal;

	if (fields_read(query->request, fleet_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	fleet = g_memdup2(&asked, sizeof(asked));
	refusal = remote_gather(scheduler->remote, fleet->nodes, json_pack("{ss}", "type", "host"),
				fleet->timeout_ms * NS_PER_MS, on_host_replies, fleet);
	if (refusal != NULL)
		g_free(fleet);
	return refusal;
}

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

int
scheduler_start(struct services *services, const struct dataplane *plane,
		const struct port_watch *watch, struct remote *remote, struct publisher *publisher,
		struct scheduler **started, struct error *err)
{
	static const struct query_type types[] = {{"fleet", fleet_fields, false, answer_fleet},
						  {0}};
	struct scheduler *scheduler = *started = g_new(struct scheduler, 1);
	struct subscriptions *subscriptions = subscriptions_start(services);
	struct allocator *allocator = &scheduler->allocator;
	struct rail_watch *rails;
	int rc;

	*scheduler = (struct scheduler){remote, {&services->setup->config.scheduler.allocator}};
	services_add(services, &(struct service){scheduler, g_free, .describe = describe});
	query_register(&services->queries, types, scheduler, NULL);
	if ((rc = load_watch_start(services, plane, watch, publisher, subscriptions,
				   &scheduler->load, err)) < 0 ||
	    (rc = rail_watch_start(services, plane, watch, scheduler->load, allocator, &rails,
				   err)) < 0)
		return rc;
	return lease_service_start(services, allocator, rails, subscriptions, err);
}
