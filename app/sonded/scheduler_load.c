/* SPDX-License-Identifier: BSD-3-Clause */
/* Feeds the throttle with samples and probe statistics, and gives out its advice. */
#include <assert.h>
#include <string.h>

#include "port_choice.h"
#include "port_watch.h"
#include "publisher.h"
#include "scheduler.h"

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

	publisher_throttle(scheduler->daemon->publisher, (enum sonde_action)advice.action,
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
	bool we_probe = strcmp(edge->src, scheduler->daemon->config.name) == 0;
	int resource = resource_list_find(&scheduler->resources,
					  we_probe ? edge->src_port : edge->dst_port);

	if (resource >= 0)
		throttle_add_edge(scheduler->throttle, resource, edge, scheduler_now());
}

void
scheduler_load_tick(struct scheduler *scheduler)
{
	port_watch_visit_edges(scheduler->daemon, on_edge, scheduler);
	throttle_weigh_edges(scheduler->throttle);
	judge(scheduler);
}

static json_t *
answer_throttle(void *throttle, struct query *query)
{
	return throttle_answer(throttle, query->request);
}

static json_t *
answer_stats(void *throttle, UNUSED struct query *query)
{
	return throttle_answer_stats(throttle);
}

static json_t *
answer_work(void *throttle, struct query *query)
{
	return throttle_answer_work(throttle, query->request);
}

static int
list_resources(struct scheduler *scheduler, struct error *err)
{
	const struct daemon *daemon = scheduler->daemon;
	const struct throttle_settings *settings = &daemon->config.scheduler.throttle;
	struct resource_list *list = &scheduler->resources;
	int rc = resource_list_init(list, NULL, settings, err);

	for (unsigned int i = 0; i < daemon->port_count && rc == 0; i++) {
		const struct port_spec *spec = &daemon->ports[i].spec;

		rc = resource_list_add_port(list, spec->name, port_spec_nic(&daemon->nics, spec),
					    err);
		scheduler->ports[i].resource = resource_list_find(list, spec->name);
	}
	return rc < 0 ? rc : resource_list_set_speeds(list, settings, err);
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
	struct daemon *daemon = scheduler->daemon;
	const struct throttle_settings *settings = &daemon->config.scheduler.throttle;
	int rc = throttle_settings_check(settings, err);

	if (rc == 0)
		rc = list_resources(scheduler, err);
	if (rc == 0)
		rc = load_sampler_start(&scheduler->resources, &scheduler->sampler, err);
	if (rc < 0)
		return rc;
	scheduler->throttle = throttle_create(settings, &scheduler->resources);
	if (scheduler->throttle == NULL || sd_event_add_io(daemon->loop, &scheduler->sampler_source,
							   load_sampler_fd(scheduler->sampler),
							   EPOLLIN, on_samples, scheduler) < 0)
		return error_no_memory(err);
	/* Ahead of the clients, however many wait: they should get the latest advice. */
	sd_event_source_set_priority(scheduler->sampler_source, SD_EVENT_PRIORITY_IMPORTANT);
	judge(scheduler);
	return query_register(daemon, types, scheduler->throttle, NULL, err);
}

void
scheduler_load_stop(struct scheduler *scheduler)
{
	sd_event_source_disable_unref(scheduler->sampler_source);
	load_sampler_stop(scheduler->sampler);
	throttle_destroy(scheduler->throttle);
	resource_list_free(&scheduler->resources);
}
