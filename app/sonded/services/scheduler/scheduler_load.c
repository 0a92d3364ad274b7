/* SPDX-License-Identifier: BSD-3-Clause */
/* Feeds the throttle with samples and probe statistics, and gives out its advice. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "client/publisher.h"
#include "host/port_choice.h"
#include "sonded/services/health/port_watch.h"
#include "sonded/services/scheduler/scheduler_state.h"

/* After a query, so that whoever asks once a minute always finds the advice prompt. */
#define ADVICE_WANTED_NS (90 * NS_PER_S)

static_assert((int)SONDE_ACTION_FALLBACK_CPU == (int)ACTION_FALLBACK_CPU,
	      "libsonde numbers the actions as the throttle does");

static void
judge(struct scheduler *scheduler)
{
	struct load_sample sample;

	while (load_sampler_take(scheduler->sampler, &sample))
		throttle_add_sample(scheduler->throttle, &sample);
	throttle_judge(scheduler->throttle, scheduler_now());

	struct advice advice = throttle_advice(scheduler->throttle, WORST_RESOURCE);

	publisher_throttle(scheduler->publisher, (enum sonde_action)advice.action,
			   advice.utilization);
	if (advice.action == scheduler->announced_action)
		return;
	scheduler->announced_action = advice.action;

	json_t *change = throttle_answer(scheduler->throttle, NULL);

	json_object_del(change, "status");
	scheduler_announce_change(scheduler, "throttle", change);
}

static int
on_samples(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
	judge(context);
	return 0;
}

static void
on_edge(void *context, const struct edge_record *edge)
{
	struct scheduler *scheduler = context;
	bool we_probe = strcmp(edge->src, scheduler->setup->config.name) == 0;
	int resource = resource_list_find(scheduler->resources,
					  we_probe ? edge->src_port : edge->dst_port);

	if (resource >= 0)
		throttle_add_edge(scheduler->throttle, resource, edge, scheduler_now());
}

static void
set_pace(struct scheduler *scheduler)
{
	const struct throttle_settings *settings = &scheduler->setup->config.scheduler.throttle;
	/* A --resource serves nothing but the advice. */
	bool is_wanted = settings->sampling == SAMPLING_PROMPT ||
			 json_array_size(settings->resources) > 0 ||
			 scheduler_now() < scheduler->advice_wanted_until_ns ||
			 scheduler_has_subscriber(scheduler, "throttle") ||
			 publisher_has_readers(scheduler->publisher);

	load_sampler_set_prompt(scheduler->sampler, is_wanted);
}

static const struct throttle *
throttle_for(struct scheduler *scheduler)
{
	int64_t now_ns = scheduler_now();
	bool was_wanted = now_ns < scheduler->advice_wanted_until_ns;

	scheduler->advice_wanted_until_ns = now_ns + ADVICE_WANTED_NS;
	if (!was_wanted) {
		set_pace(scheduler);
		judge(scheduler);
	}
	return scheduler->throttle;
}

static json_t *
answer_throttle(void *scheduler, struct query *query)
{
	return throttle_answer(throttle_for(scheduler), query->request);
}

static json_t *
answer_stats(void *scheduler, UNUSED struct query *query)
{
	return throttle_answer_stats(throttle_for(scheduler));
}

static json_t *
answer_work(void *scheduler, struct query *query)
{
	return throttle_answer_work(throttle_for(scheduler), query->request);
}

/* All of the ports that the list of resources depends on. */
static json_t *
describe_ports(const struct scheduler *scheduler)
{
	json_t *ports = json_array();

	for (unsigned int i = 0; i < scheduler->plane->port_count; i++) {
		const struct port_spec *spec = &scheduler->plane->ports[i].spec;
		const struct nic *nic = port_spec_nic(&scheduler->plane->nics, spec);

		json_array_append_new(ports, json_string_nocheck(spec->name));
		if (nic != NULL) {
			json_array_append_new(ports, json_string_nocheck(nic->netdev));
			json_array_append_new(ports, json_string_nocheck(nic->rdma));
		}
	}
	return ports;
}

static int
list_resources(const struct scheduler *scheduler, struct resource_list *list, struct error *err)
{
	const struct throttle_settings *settings = &scheduler->setup->config.scheduler.throttle;
	int rc = resource_list_init(list, NULL, settings, err);

	for (unsigned int i = 0; i < scheduler->plane->port_count && rc == 0; i++) {
		const struct port_spec *spec = &scheduler->plane->ports[i].spec;

		rc = resource_list_add_port(list, spec->name,
					    port_spec_nic(&scheduler->plane->nics, spec), err);
	}
	return rc < 0 ? rc : resource_list_set_speeds(list, settings, err);
}

static void
release(struct resource_list *resources, struct throttle *throttle, struct load_sampler *sampler,
	sd_event_source *source)
{
	sd_event_source_disable_unref(source);
	load_sampler_stop(sampler);
	throttle_destroy(throttle);
	if (resources != NULL)
		resource_list_free(resources);
	free(resources);
}

/* Starts afresh on the ports as they are now. On failure, what was watched stays so. */
static int
watch_ports(struct scheduler *scheduler, struct error *err)
{
	struct resource_list *resources = calloc(1, sizeof(*resources));
	struct load_sampler *sampler = NULL;
	struct throttle *throttle = NULL;
	sd_event_source *source = NULL;
	int rc;

	if (resources == NULL)
		return error_no_memory(err);
	rc = list_resources(scheduler, resources, err);
	if (rc == 0)
		rc = load_sampler_start(resources, &sampler, err);
	if (rc == 0) {
		throttle = throttle_create(&scheduler->setup->config.scheduler.throttle, resources);
		if (throttle == NULL ||
		    sd_event_add_io(scheduler->setup->loop, &source, load_sampler_fd(sampler),
				    EPOLLIN, on_samples, scheduler) < 0)
			rc = error_no_memory(err);
	}
	if (rc < 0) {
		release(resources, throttle, sampler, source);
		return rc;
	}
	/* Ahead of the clients, however many wait: they should get the latest advice. */
	sd_event_source_set_priority(source, SD_EVENT_PRIORITY_IMPORTANT);
	release(scheduler->resources, scheduler->throttle, scheduler->sampler,
		scheduler->sampler_source);
	scheduler->resources = resources;
	scheduler->throttle = throttle;
	scheduler->sampler = sampler;
	scheduler->sampler_source = source;
	for (unsigned int i = 0; i < scheduler->plane->port_count; i++)
		scheduler->ports[i].resource =
			resource_list_find(resources, scheduler->plane->ports[i].spec.name);
	return 0;
}

static int
follow_ports(struct scheduler *scheduler, struct error *err)
{
	json_t *ports = describe_ports(scheduler);
	bool are_same = json_equal(ports, scheduler->watched_ports);

	json_decref(scheduler->watched_ports);
	scheduler->watched_ports = ports;
	return are_same ? 0 : watch_ports(scheduler, err);
}

void
scheduler_load_follow_ports(struct scheduler *scheduler)
{
	struct error err;

	if (follow_ports(scheduler, &err) < 0)
		log_warning("the load of the new ports is not watched: %s", err.text);
	set_pace(scheduler);
}

void
scheduler_load_tick(struct scheduler *scheduler)
{
	set_pace(scheduler);
	port_watch_visit_edges(scheduler->watch, on_edge, scheduler);
	throttle_weigh_edges(scheduler->throttle);
	judge(scheduler);
}

int
scheduler_load_start(struct scheduler *scheduler, struct error *err)
{
	static const char *const throttle_fields[] = {"resource", NULL};
	static const char *const work_fields[] = {"data", NULL};
	static const struct query_type types[] = {
		{"throttle", throttle_fields, true, answer_throttle},
		{"get_bandwidth_stats", NULL, true, answer_stats},
		{"work_packet", work_fields, true, answer_work},
		{0},
	};
	int rc = throttle_settings_check(&scheduler->setup->config.scheduler.throttle, err);

	if (rc == 0)
		rc = follow_ports(scheduler, err);
	if (rc < 0)
		return rc;
	set_pace(scheduler);
	judge(scheduler);
	query_register(scheduler->queries, types, scheduler, NULL);
	return 0;
}

void
scheduler_load_stop(struct scheduler *scheduler)
{
	release(scheduler->resources, scheduler->throttle, scheduler->sampler,
		scheduler->sampler_source);
	json_decref(scheduler->watched_ports);
}
