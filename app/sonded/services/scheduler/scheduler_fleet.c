/* SPDX-License-Identifier: BSD-3-Clause */
/* How fit and how busy this host's ports are, for the `host` and `fleet` queries. */
#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/phrase.h"
#include "sched/alloc/host_ranking.h"
#include "sonded/services/remote.h"
#include "sonded/services/scheduler/scheduler_state.h"

#define TIMEOUT_PRESET_MS 1000
#define TIMEOUT_MAX_MS 60000

static json_t *
report_port(const struct scheduler *scheduler, unsigned int number)
{
	const struct daemon_port *port = &scheduler->plane->ports[number];
	const struct port_health *health = port_watch_health(scheduler->watch, number);
	const struct port_view *view = &scheduler->ports[number];
	struct advice advice = throttle_advice(scheduler->throttle, view->resource);
	bool has_nic = view->nic != NO_NIC;
	int64_t health_age_ns =
		local_now(scheduler->setup) - port_watch_judged_ns(scheduler->watch);
	int64_t load_age_ns = scheduler_now() - advice.sampled_ns;
	int64_t free_channels =
		has_nic ? allocator_free_channels(&scheduler->allocator, view->nic) : 0;

	return OBJECT(
		{"port", text_or_null(port->spec.name)},
		{"nic", text_or_null(has_nic ? scheduler->topology->nics[view->nic]->name : NULL)},
		{"health", json_string(port_state_names[health->state])},
		{"reason", text_or_null(health->reason)},
		{"health_age_ms",
		 integer_if(health->state != PORT_UNKNOWN, health_age_ns / NS_PER_MS)},
		{"action", json_string(throttle_action_names[advice.action])},
		{"utilization", utilization_to_json(advice.utilization)},
		{"load_age_ms", integer_if(!isnan(advice.utilization), load_age_ns / NS_PER_MS)},
		{"free_channels", integer_if(has_nic, free_channels)});
}

static json_t *
answer_host(void *state, UNUSED struct query *query)
{
	struct scheduler *scheduler = state;
	const struct topology *topology = scheduler->topology;
	struct advice advice = throttle_advice(scheduler->throttle, WORST_RESOURCE);
	enum port_state best = PORT_UNKNOWN, worst = PORT_UNKNOWN;
	json_t *ports = json_array();
	json_int_t free_channels = 0;

	scheduler_assess_nics(scheduler);
	for (unsigned int i = 0; i < scheduler->plane->port_count; i++) {
		enum port_state health = port_watch_health(scheduler->watch, i)->state;

		json_array_append_new(ports, report_port(scheduler, i));
		best = i == 0 ? health : MIN(best, health);
		worst = MAX(worst, health);
	}
	for (size_t n = 0; n < topology->nic_count; n++)
		free_channels += allocator_free_channels(&scheduler->allocator, n);
	if (worst == PORT_DOWN && best != PORT_DOWN)
		worst = PORT_DEGRADED;
	if (worst == PORT_HEALTHY)
		worst = best;
	return json_pack("{ss s{ss ss so sI so? so}}", "status", "success", "host", "health",
			 port_state_names[worst], "action", throttle_action_names[advice.action],
			 "utilization", utilization_to_json(advice.utilization), "gpus",
			 (json_int_t)topology->gpu_count, "free_channels",
			 topology->nic_count > 0 ? json_integer(free_channels) : NULL, "ports",
			 ports);
}

struct survey {
	struct query *query;
	int64_t start_ns;
};

static void
on_replies(void *context, json_t *replies)
{
	struct survey *survey = context;

	query_finish(survey->query,
		     rank_hosts(replies, (scheduler_now() - survey->start_ns) / NS_PER_MS));
	json_decref(replies);
	free(survey);
}

static json_t *
answer_fleet(void *state, struct query *query)
{
	const struct scheduler *scheduler = state;
	int64_t timeout_ms = TIMEOUT_PRESET_MS;
	json_t *request, *refusal;
	struct survey *survey;
	struct error err;

	if (request_integer(query->request, "timeout_ms", 1, TIMEOUT_MAX_MS, &timeout_ms, &err) < 0)
		return reply_bad_request(&err);
	survey = g_memdup2(&(struct survey){query, scheduler_now()}, sizeof(*survey));
	request = json_pack("{ss}", "type", "host");
	refusal = remote_gather(scheduler->remote, json_object_get(query->request, "nodes"),
				request, timeout_ms * NS_PER_MS, on_replies, survey);
	if (refusal != NULL)
		g_free(survey);
	return refusal;
}

int
scheduler_fleet_start(struct scheduler *scheduler, UNUSED struct error *err)
{
	static const char *const fields[] = {"nodes", "timeout_ms", NULL};
	static const struct query_type types[] = {
		{"fleet", fields, false, answer_fleet}, {"host", NULL, true, answer_host}, {0}};

	query_register(scheduler->queries, types, scheduler, NULL);
	return 0;
}
