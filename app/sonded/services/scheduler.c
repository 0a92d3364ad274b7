/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler.h"

#include <stdlib.h>

#include "sonded/control/feature.h"

const struct option_def scheduler_options[] = {
	{OPTIONS_OF(allocator_options, struct scheduler_settings, allocator)},
	{OPTIONS_OF(throttle_options, struct scheduler_settings, throttle)},
	{OPTION("zmq", TEXT, struct scheduler_settings, zmq_address), "ADDRESS:PORT",
	 "also answer queries over ZeroMQ here; beyond loopback it needs --zmq-key-file"},
	{OPTION("zmq-key-file", TEXT, struct scheduler_settings, zmq_key_file), "FILE",
	 "a second key from sonde keygen, for ZeroMQ clients; see sonde client-key"},
	{0},
};

static void
stop(void *state)
{
	scheduler_topology_stop(state);
	scheduler_leases_stop(state);
	scheduler_load_stop(state);
	free(state);
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct scheduler *scheduler = calloc(1, sizeof(*scheduler));
	int rc;

	if (scheduler == NULL)
		return error_no_memory(err);
	scheduler->daemon = daemon;
	TAILQ_INIT(&scheduler->held_replies);
	rc = scheduler_load_start(scheduler, err);
	if (rc == 0)
		rc = scheduler_leases_start(scheduler, err);
	if (rc == 0)
		rc = scheduler_fleet_start(scheduler, err);
	if (rc == 0)
		rc = scheduler_subscribers_start(scheduler, err);
	if (rc < 0)
		stop(scheduler);
	else
		*state = scheduler;
	return rc;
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

const struct feature scheduler_feature = {.start = start,
					  .stop = stop,
					  .tick = tick,
					  .ports_changed = ports_changed,
					  .on_record = on_record,
					  .describe = describe};
