/* SPDX-License-Identifier: BSD-3-Clause */
/* How fit and how busy this host's ports are, for the `host` and `fleet` queries. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/phrase.h"
#include "sched/alloc/host_ranking.h"
#include "sonded/control/remote.h"
#include "sonded/services/scheduler.h"

#define TIMEOUT_PRESET_MS 1000
#define TIMEOUT_MAX_MS 60000

static json_t *
report_port(const struct scheduler *scheduler, unsigned int number)
{
	const struct daemon *daemon = scheduler->daemon;
	const struct daemon_port *port = &daemon->ports[number];
	const struct port_view *view = &scheduler->ports[number];
	struct advice advice = throttle_advice(scheduler->throttle, view->resource);
	bool has_nic = view->nic != NO_NIC;
	int64_t health_age_ns = daemon_now(daemon) - port->health_judged_ns;
	int64_t load_age_ns = scheduler_now() - advice.sampled_ns;
	int64_t free_channels =
		has_nic ? allocator_free_channels(&scheduler->allocator, view->nic) : 0;

	return OBJECT(
		{"port", text_or_null(port->spec.name)},
		{"nic", text_or_null(has_nic ? scheduler->topology->nics[view->nic]->name : NULL)},
		{"health", json_string(port_state_names[port->health.state])},
		{"reason", text_or_null(port->health.reason)},
		{"health_age_ms",
		 integer_if(port->health.state != PORT_UNKNOWN, health_age_ns / NS_PER_MS)},
		{"action", json_string(throttle_action_names[advice.action])},
		{"utilization", utilization_to_json(advice.utilization)},
		{"load_age_ms", integer_if(!isnan(advice.utilization), load_age_ns / NS_PER_MS)},
		{"free_channels", integer_if(has_nic, free_channels)});
}

static json_t *
answer_host(void *state, UNUSED struct query *query)
{
	struct scheduler *scheduler = state;
	const struct daemon *daemon = scheduler->daemon;
	const struct topology *topology = scheduler->topology;
	struct advice advice = throttle_advice(scheduler->throttle, WORST_RESOURCE);
	enum port_state best = PORT_UNKNOWN, worst = PORT_UNKNOWN;
	json_t *ports = json_array();
	json_int_t free_channels = 0;

	scheduler_assess_nics(scheduler);
	for (unsigned int i = 0; i < daemon->port_count; i++) {
		enum port_state health = daemon->ports[i].health.state;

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

struct node_choice {
	const struct members *members;
	json_t *names, *seen;
};

static int
choose_node(const char *name, void *context, struct error *err)
{
	struct node_choice *choice = context;

	if (members_find(choice->members, name) == MEMBER_NONE)
		return error_set(err, ENOENT, "%.80s is not in the member list", name);
	if (json_object_get(choice->seen, name) == NULL)
		json_array_append_new(choice->names, json_string(name));
	return json_object_set_new(choice->seen, name, json_true());
}

static int
choose_nodes(const json_t *field, struct node_choice *choice, struct error *err)
{
	int rc = 0;

	if (json_is_string(field))
		return hostlist_expand(json_string_value(field), choose_node, choice, err);
	for (size_t i = 0; i < json_array_size(field) && rc == 0; i++) {
		const char *name = json_string_value(json_array_get(field, i));

		rc = name != NULL ? choose_node(name, choice, err) : 1;
	}
	if (rc > 0 || json_array_size(field) == 0)
		return error_set(err, EINVAL, "\"nodes\" must be a hostlist or an array of names");
	return rc;
}

static json_t *
start_survey(struct query *query, const json_t *names, int64_t timeout_ms)
{
	struct survey *survey = malloc(sizeof(*survey));
	json_t *request = json_pack("{ss}", "type", "host");
	bool started = survey != NULL;

	if (started) {
		*survey = (struct survey){query, scheduler_now()};
		started = remote_gather(query->daemon, names, request, timeout_ms * NS_PER_MS,
					on_replies, survey);
	}
	json_decref(request);
	if (started)
		return NULL;
	free(survey);
	return reply_error("busy", "too many queries to other nodes are under way");
}

static json_t *
answer_fleet(UNUSED void *state, struct query *query)
{
	const json_t *nodes = json_object_get(query->request, "nodes");
	struct node_choice choice = {&query->daemon->plan.members, json_array(), json_object()};
	bool wants_all = nodes == NULL || json_is_null(nodes);
	int64_t timeout_ms = TIMEOUT_PRESET_MS;
	struct error err;
	json_t *reply;
	int rc =
		request_integer(query->request, "timeout_ms", 1, TIMEOUT_MAX_MS, &timeout_ms, &err);

	if (rc == 0 && !wants_all)
		rc = choose_nodes(nodes, &choice, &err);
	if (rc < 0)
		reply = reply_error(rc == -ENOENT ? "unknown_node" : "bad_request", "%s", err.text);
	else
		reply = start_survey(query, wants_all ? NULL : choice.names, timeout_ms);
	json_decref(choice.names);
	json_decref(choice.seen);
	return reply;
}

int
scheduler_fleet_start(struct scheduler *scheduler, struct error *err)
{
	static const char *const fields[] = {"nodes", "timeout_ms", NULL};
	static const struct query_type types[] = {
		{"fleet", fields, false, answer_fleet}, {"host", NULL, true, answer_host}, {0}};

	return query_register(scheduler->daemon, types, scheduler, NULL, err);
}
