/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/load_watch.h"

#include <assert.h>
#include <string.h>

#include "base/log.h"
#include "host/port_choice.h"
#include "sched/throttle/load_sampler.h"

/* After a query, so that whoever asks once a minute always finds the advice prompt. */
#define ADVICE_WANTED_NS (90 * NS_PER_S)

static_assert((int)SONDE_ACTION_FALLBACK_CPU == (int)ACTION_FALLBACK_CPU,
	      "libsonde numbers the actions as the throttle does");

/* All that is made anew when the ports change. */
struct sampling {
	struct resource_list resources;
	struct throttle *throttle;
	struct load_sampler *sampler;
	sd_event_source *source;
};

struct load_watch {
	const struct setup *setup;
	const struct dataplane *plane;
	const struct port_watch *ports;
	struct publisher *publisher;
	struct subscriptions *subscriptions;
	char *port_names; /* and those of their NICs, when they were last looked at */
	struct sampling *sampling;
	enum throttle_action announced_action;
	const struct tokens *tokens;
	int64_t advice_wanted_until_ns;
};

struct advice
load_watch_advice(const struct load_watch *watch, int resource)
{
	return throttle_advice(watch->sampling->throttle, resource);
}

struct advice
load_watch_port_advice(const struct load_watch *watch, const char *port)
{
	int resource = resource_list_find(&watch->sampling->resources, port);

	return load_watch_advice(watch, resource >= 0 ? resource : RESOURCES_MAX);
}

static void
judge(struct load_watch *watch)
{
	struct throttle *throttle = watch->sampling->throttle;
	struct load_sample sample;
	struct advice advice;

	while (load_sampler_take(watch->sampling->sampler, &sample))
		throttle_add_sample(throttle, &sample);
	throttle_judge(throttle, clock_ns(CLOCK_MONOTONIC));
	advice = throttle_advice(throttle, WORST_RESOURCE);
	publisher_throttle(watch->publisher, (enum sonde_action)advice.action, advice.utilization);
	if (advice.action != watch->announced_action)
		subscriptions_announce(
			watch->subscriptions, "throttle",
			throttle_add_advice(json_object(), throttle, WORST_RESOURCE));
	watch->announced_action = advice.action;
}

static int
on_samples(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *watch)
{
	judge(watch);
	return 0;
}

static void
on_edge(void *context, const struct edge_record *edge)
{
	struct load_watch *watch = context;
	bool we_probe = strcmp(edge->src, watch->setup->config.name) == 0;
	int resource = resource_list_find(&watch->sampling->resources,
					  we_probe ? edge->src_port : edge->dst_port);

	if (resource >= 0)
		throttle_add_edge(watch->sampling->throttle, resource, edge,
				  clock_ns(CLOCK_MONOTONIC));
}

static void
set_pace(struct load_watch *watch)
{
	const struct throttle_settings *settings = &watch->setup->config.scheduler.throttle;
	/* Whoever gives a --resource wants the advice, since it has no other use. */
	bool is_wanted = settings->sampling == SAMPLING_PROMPT ||
			 json_array_size(settings->resources) > 0 ||
			 clock_ns(CLOCK_MONOTONIC) < watch->advice_wanted_until_ns ||
			 subscriptions_want(watch->subscriptions, "throttle") ||
			 publisher_has_readers(watch->publisher);

	load_sampler_set_prompt(watch->sampling->sampler, is_wanted);
}

/* For a query, after which the sampling is prompt for a while. */
static const struct throttle *
throttle_for(struct load_watch *watch)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool was_wanted = now_ns < watch->advice_wanted_until_ns;

	watch->advice_wanted_until_ns = now_ns + ADVICE_WANTED_NS;
	if (!was_wanted) {
		set_pace(watch);
		judge(watch);
	}
	return watch->sampling->throttle;
}

static json_t *
answer_throttle(void *watch, struct query *query)
{
	return throttle_answer(throttle_for(watch), query->request);
}

static json_t *
answer_stats(void *state, UNUSED struct query *query)
{
	struct load_watch *watch = state;

	return throttle_answer_stats(throttle_for(watch), watch->tokens);
}

static json_t *
answer_work(void *state, struct query *query)
{
	struct load_watch *watch = state;

	return throttle_answer_work(throttle_for(watch), watch->tokens, query->request,
				    (uintptr_t)query->client);
}

void
load_watch_set_tokens(struct load_watch *watch, const struct tokens *tokens)
{
	watch->tokens = tokens;
}

static void
sampling_stop(struct sampling *sampling)
{
	if (sampling == NULL)
		return;
	sd_event_source_disable_unref(sampling->source);
	load_sampler_stop(sampling->sampler);
	throttle_destroy(sampling->throttle);
	resource_list_free(&sampling->resources);
	g_free(sampling);
}

static int
sampling_start(struct sampling *sampling, struct load_watch *watch, struct error *err)
{
	const struct throttle_settings *settings = &watch->setup->config.scheduler.throttle;
	struct resource_list *list = &sampling->resources;
	int rc = resource_list_init(list, NULL, settings, err);

	for (unsigned int i = 0; i < watch->plane->port_count && rc == 0; i++) {
		const struct port_spec *spec = &watch->plane->ports[i].spec;

		rc = resource_list_add_port(list, spec->name,
					    port_spec_nic(&watch->plane->nics, spec), err);
	}
	if (rc < 0 || (rc = resource_list_set_speeds(list, settings, err)) < 0 ||
	    (rc = load_sampler_start(list, &sampling->sampler, err)) < 0)
		return rc;
	sampling->throttle = throttle_create(settings, list);
	rc = sd_event_add_io(watch->setup->loop, &sampling->source,
			     load_sampler_fd(sampling->sampler), EPOLLIN, on_samples, watch);
	if (rc < 0)
		return error_errno(err, -rc, "cannot start sampling the load");
	/* Ahead of the clients, however many wait: they should get the latest advice. */
	sd_event_source_set_priority(sampling->source, SD_EVENT_PRIORITY_IMPORTANT);
	return 0;
}

/* Starts afresh if the ports or their NICs have changed. On failure, the old ones stay watched. */
static int
follow_ports(struct load_watch *watch, struct error *err)
{
	g_autofree char *before = watch->port_names;
	GString *names = g_string_new("");
	struct sampling *sampling;
	int rc;

	for (unsigned int i = 0; i < watch->plane->port_count; i++) {
		const struct port_spec *spec = &watch->plane->ports[i].spec;
		const struct nic *nic = port_spec_nic(&watch->plane->nics, spec);

		g_string_append_printf(names, "%s\n", spec->name);
		if (nic != NULL)
			g_string_append_printf(names, "%s\n%s\n", nic->netdev, nic->rdma);
	}
	watch->port_names = g_string_free(names, false);
	if (g_strcmp0(before, watch->port_names) == 0)
		return 0;
	sampling = g_new0(struct sampling, 1);
	rc = sampling_start(sampling, watch, err);
	if (rc < 0) {
		sampling_stop(sampling);
		return rc;
	}
	sampling_stop(watch->sampling);
	watch->sampling = sampling;
	return 0;
}

static void
ports_changed(void *watch)
{
	struct error err;

	if (follow_ports(watch, &err) < 0)
		log_warning("the load of the new ports is not watched: %s", err.text);
	set_pace(watch);
}

static void
tick(void *state, UNUSED int64_t now_ns)
{
	struct load_watch *watch = state;

	set_pace(watch);
	port_watch_visit_edges(watch->ports, on_edge, watch);
	throttle_weigh_edges(watch->sampling->throttle);
	judge(watch);
}

static void
stop(void *state)
{
	struct load_watch *watch = state;

	sampling_stop(watch->sampling);
	g_free(watch->port_names);
	g_free(watch);
}

int
load_watch_start(struct services *services, const struct dataplane *plane,
		 const struct port_watch *ports, struct publisher *publisher,
		 struct subscriptions *subscriptions, struct load_watch **started,
		 struct error *err)
{
	static const struct query_type types[] = {
		{"throttle", throttle_query_fields, true, answer_throttle},
		{"get_bandwidth_stats", NULL, true, answer_stats},
		{"work_packet", work_packet_fields, true, answer_work},
		{0},
	};
	struct load_watch *watch = *started = g_new(struct load_watch, 1);
	int rc;

	*watch = (struct load_watch){services->setup, plane, ports, publisher, subscriptions};
	services_add(services, &(struct service){watch, stop, tick, ports_changed});
	if ((rc = throttle_settings_check(&services->setup->config.scheduler.throttle, err)) < 0 ||
	    (rc = follow_ports(watch, err)) < 0)
		return rc;
	set_pace(watch);
	judge(watch);
	query_register(&services->queries, types, watch, NULL);
	return 0;
}
