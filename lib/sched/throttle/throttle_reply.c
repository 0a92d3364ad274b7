/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <string.h>

#include "base/nanotime.h"
#include "base/reply.h"
#include "sched/lease/tokens.h"
#include "sched/throttle/throttle.h"
#include "sched/throttle/throttle_state.h"

#define DEVICE_SIZE 64
#define CLAUSE_SIZE 192

static const char *const kind_names[] = {"nic", "file", "memory", "port"};

/* What `throttle` and `work_packet` ask. */
struct asked {
	const char *resource;
	const json_t *data;
};

const struct field throttle_query_fields[] = {
	{FIELD_OF("resource", TEXT, struct asked, resource), .least = 1, .most = NIC_NAME_SIZE - 1},
	{0},
};

const struct field work_packet_fields[] = {{FIELD_OF("data", JSON, struct asked, data)}, {0}};

static json_t *
rounded(double value, double scale)
{
	return isnan(value) ? json_null() : json_real(round(value * scale) / scale);
}

static const char *
why_unknown(const struct throttle *throttle, int index)
{
	const struct resource *resource = &throttle->resources->resources[index];
	const struct load *load = &throttle->loads[index];

	if (!throttle->resources->is_sampled)
		return "--load-sampling is off";
	if (resource->kind == RESOURCE_PORT)
		return "it has no NIC to count its bytes";
	if (load->meter.gbps == 0)
		return resource->kind == RESOURCE_NIC ? "it reports no speed; give --nic-speed"
						      : "give its capacity with --memory-gbps";
	return load_meter_is_counting(&load->meter) ? "waiting for its count of bytes to move"
						    : "its count of bytes cannot be read";
}

static json_t *
reason(const struct throttle *throttle, int index)
{
	if (index < 0)
		return json_string("nothing is watched");

	const struct resource *resource = &throttle->resources->resources[index];
	const struct load *load = &throttle->loads[index];
	const struct probe_evidence *probes = &load->probes;
	int counter = load->congested_counter;
	const char *direction = "";
	char text[3 * CLAUSE_SIZE];

	if (resource->kind == RESOURCE_NIC && load->by_load > ACTION_NONE)
		direction = load->bytes_per_s[FLOW_TX] == busier_direction(load) ? " sending"
										 : " receiving";
	if (isnan(load->utilization))
		snprintf(text, CLAUSE_SIZE, "the load of %s is unknown: %s", resource->name,
			 why_unknown(throttle, index));
	else
		snprintf(text, CLAUSE_SIZE, "%s is %ld%% busy%s%s", resource->name,
			 lround(MIN(100 * load->utilization, 1e9)), direction,
			 load->action < load->by_load ? ", with no sign of congestion" : "");

	if (counter != NO_COUNTER && isnan(paused_share(load, counter)))
		snprintf(text + strlen(text), CLAUSE_SIZE, "; %s rises by %.0f a second",
			 nic_counter_names[counter], load->congestion_per_s[counter]);
	else if (counter != NO_COUNTER)
		snprintf(text + strlen(text), CLAUSE_SIZE,
			 "; by %s it cannot send for %.0f%% of the time",
			 nic_counter_names[counter], 100 * paused_share(load, counter));

	if (probes->action != ACTION_NONE && probes->queue_excess >= probes->loss_excess)
		snprintf(text + strlen(text), CLAUSE_SIZE, "; probes queue for %.0f us",
			 probes->queue_ns / NS_PER_US);
	else if (probes->action != ACTION_NONE)
		snprintf(text + strlen(text), CLAUSE_SIZE, "; %.1f%% of probes are lost",
			 100 * probes->loss_ratio);
	return json_string(text);
}

json_t *
throttle_add_advice(json_t *object, const struct throttle *throttle, int resource)
{
	int index = resource == WORST_RESOURCE ? throttle->worst : resource;
	struct advice advice = throttle_advice(throttle, index);

	json_object_set_new_nocheck(object, "action",
				    json_string(throttle_action_names[advice.action]));
	json_object_set_new_nocheck(object, "utilization", rounded(advice.utilization, 1e3));
	json_object_set_new_nocheck(object, "resource",
				    json_string(advice.resource) ?: json_null());
	json_object_set_new_nocheck(object, "reason", reason(throttle, index));
	return object;
}

json_t *
throttle_answer(const struct throttle *throttle, const json_t *request)
{
	struct asked asked = {0};
	int index = WORST_RESOURCE;
	struct error err;

	if (fields_read(request, throttle_query_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	if (asked.resource != NULL &&
	    (index = resource_list_find(throttle->resources, asked.resource)) < 0)
		return reply_error("unknown_resource",
				   "\"%s\" is not watched; get_bandwidth_stats lists what is",
				   asked.resource);
	return throttle_add_advice(reply_success(), throttle, index);
}

static json_t *
gbps_to_json(double bytes_per_s)
{
	return rounded(bytes_per_s * 8 / 1e9, 1e6);
}

json_t *
throttle_answer_stats(const struct throttle *throttle, const struct tokens *tokens)
{
	json_t *resources = json_array();
	double highest = NAN;

	for (size_t i = 0; i < throttle->resources->count; i++) {
		const struct resource *resource = &throttle->resources->resources[i];
		const struct load *load = &throttle->loads[i];
		double queue_ns = load->probes.queue_ns;
		json_t *entry = json_pack(
			"{ss ss ss so so so so? so so}", "name", resource->name, "kind",
			kind_names[resource->kind], "action", throttle_action_names[load->action],
			"utilization", rounded(load->utilization, 1e3), "gbps",
			gbps_to_json(busier_direction(load)), "capacity_gbps",
			rounded(load->meter.gbps > 0 ? load->meter.gbps : NAN, 1e6), "queue_ns",
			isnan(queue_ns) ? NULL : json_integer(llround(queue_ns)), "loss_ratio",
			rounded(load->probes.loss_ratio, 1e6), "reason", reason(throttle, (int)i));

		json_array_append_new(resources, entry);
		highest = fmax(highest, load->utilization);
		if (resource->kind != RESOURCE_NIC)
			continue;

		json_t *congestion = json_object();

		for (int counter = NIC_RX_PAUSE_FRAMES; counter <= NIC_ALLOWANCE_EXCEEDED;
		     counter++)
			if (!isnan(load->congestion_per_s[counter]))
				json_object_set_new(congestion, nic_counter_names[counter],
						    rounded(load->congestion_per_s[counter], 1));
		json_object_set_new(entry, "rx_gbps", gbps_to_json(load->bytes_per_s[FLOW_RX]));
		json_object_set_new(entry, "tx_gbps", gbps_to_json(load->bytes_per_s[FLOW_TX]));
		json_object_set_new(entry, "congestion_per_s", congestion);
	}
	return json_pack("{ss s{so ss so so}}", "status", "success", "bandwidth_stats",
			 "utilization", rounded(highest, 1e3), "action",
			 throttle_action_names[throttle_advice(throttle, WORST_RESOURCE).action],
			 "resources", resources, "tokens", tokens_describe(tokens));
}

json_t *
throttle_answer_work(const struct throttle *throttle, const struct tokens *tokens,
		     const json_t *request, uint64_t connection)
{
	struct work {
		const char *operation, *device, *lease;
		json_t *packet_id;
	} work = {.device = "auto"};
	static const struct field fields[] = {
		{FIELD_OF("operation", TEXT, struct work, operation), .least = 1,
		 .most = OPERATION_SIZE - 1},
		{FIELD_OF("device_target", TEXT, struct work, device), .least = 1,
		 .most = DEVICE_SIZE - 1},
		{FIELD_OF("lease", TEXT, struct work, lease)},
		{FIELD_OF("packet_id", JSON, struct work, packet_id)},
		{0},
	};
	enum throttle_action action = throttle_advice(throttle, WORST_RESOURCE).action;
	struct asked asked = {0};
	struct error err;

	if (fields_read(request, work_packet_fields, &asked, &err) < 0 ||
	    fields_read(asked.data, fields, &work, &err) < 0)
		return reply_bad_request(&err);
	if (work.operation == NULL)
		return reply_error("bad_request",
				   "\"data\" must be an object with an \"operation\"");
	if (strcasecmp(work.device, "auto") == 0)
		work.device = action == ACTION_FALLBACK_CPU ? "cpu" : "accelerator";

	bool is_heavy = operation_is_heavy(throttle->settings, work.operation);
	bool competes = is_heavy && strcasecmp(work.device, "cpu") != 0;
	bool lacks_token = competes && !tokens_let_run(tokens, work.lease, connection);

	if (lacks_token)
		action = MAX(action, ACTION_DELAY_LAUNCH);

	int64_t delay_ns =
		competes && action >= ACTION_DELAY_LAUNCH ? throttle->settings->launch_delay_ns : 0;

	return json_pack("{ss s{sO? ss sb ss sI sb}}", "status", "success", "result", "packet_id",
			 work.packet_id, "device_used", work.device, "heavy", is_heavy, "action",
			 throttle_action_names[action], "delay_ms",
			 (json_int_t)(delay_ns / NS_PER_MS), "waits_for_token", lacks_token);
}
