/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/check_service.h"

#include <glib.h>

#include "base/json_writer.h"
#include "check/check.h"
#include "check/surveyor.h"
#include "sonded/control/loop_worker.h"

/* Each of a NIC's counters is a command to its firmware. */
#define SURVEY_TIMEOUT_NS (6 * NS_PER_S)
/* Besides the watch. `sonde check` waits a minute, and a large fleet's reply takes a while. */
#define FLEET_SURVEY_NS (30 * NS_PER_S)
#define SURVEYS_MAX 60

/* A survey's two readings are made on the worker. The wait between them holds up nobody. */
struct surveying {
	struct check_service *service;
	struct query *query;
	int64_t watch_ms;
	struct port_spec specs[PORTS_MAX];
	unsigned int spec_count;
	struct surveyor *surveyor;
	json_t *reply;
	sd_event_source *timer;
	LIST_ENTRY(surveying) entry;
};

struct check_service {
	const struct setup *setup;
	const struct dataplane *plane;
	const struct port_watch *watch;
	struct remote *remote;
	struct loop_worker reader, judge; /* the second starts when it is first needed */
	unsigned int surveying_count;
	LIST_HEAD(, surveying) surveyings;
};

static const struct field watch_fields[] = {
	{FIELD_OF("watch_ms", INTEGER, struct fleet_survey, watch_ms), .most = SURVEY_WATCH_MAX_MS},
	{0},
};

const struct field fleet_survey_fields[] = {
	{FIELD_OF("nodes", JSON, struct fleet_survey, nodes)},
	{.type = FIELD_TABLE, .table = watch_fields},
	{0},
};

static void
end_surveying(void *context)
{
	struct surveying *surveying = context;
	struct check_service *service = surveying->service;
	json_t *reply = surveying->reply ?: reply_error("busy", "the survey could not be made");

	json_object_set_new(reply, "ports", port_watch_list_ports(service->watch));
	query_finish(surveying->query, reply);
	surveyor_destroy(surveying->surveyor);
	sd_event_source_disable_unref(surveying->timer);
	LIST_REMOVE(surveying, entry);
	service->surveying_count--;
	g_free(surveying);
}

static void
read_second(void *context)
{
	struct surveying *surveying = context;
	struct survey survey = surveyor_report(surveying->surveyor);

	survey.serial = surveying->service->setup->serial;
	surveying->reply = fields_write(reply_success(), survey_fields, &survey);
	fields_free(survey_fields, &survey);
}

static int
on_watched(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
	struct surveying *surveying = context;

	if (!worker_submit(surveying->service->reader.worker,
			   &(struct task){read_second, end_surveying, surveying}))
		end_surveying(surveying);
	return 0;
}

static void
read_first(void *context)
{
	struct surveying *surveying = context;
	struct error err;

	if (surveyor_start(NULL, surveying->specs, surveying->spec_count, &surveying->surveyor,
			   &err) < 0)
		surveying->reply = reply_error("no_inventory", "%s", err.text);
}

static void
begin_watching(void *context)
{
	struct surveying *surveying = context;

	if (surveying->reply != NULL ||
	    sd_event_add_time_relative(surveying->service->setup->loop, &surveying->timer,
				       CLOCK_MONOTONIC, surveying->watch_ms * 1000, 1000,
				       on_watched, surveying) < 0)
		end_surveying(surveying);
}

static json_t *
answer_survey(void *state, struct query *query)
{
	struct check_service *service = state;
	struct surveying *surveying;
	struct fleet_survey request = {.watch_ms = SURVEY_WATCH_MS};
	struct error err;

	if (fields_read(query->request, watch_fields, &request, &err) < 0)
		return reply_bad_request(&err);
	surveying = g_new(struct surveying, 1);
	*surveying = (struct surveying){service, query, request.watch_ms};
	for (unsigned int i = 0; i < service->plane->port_count; i++)
		surveying->specs[surveying->spec_count++] = service->plane->ports[i].spec;
	if (service->surveying_count == SURVEYS_MAX ||
	    !worker_submit(service->reader.worker,
			   &(struct task){read_first, begin_watching, surveying})) {
		g_free(surveying);
		return reply_error("busy", "too many surveys are under way");
	}
	LIST_INSERT_HEAD(&service->surveyings, surveying, entry);
	service->surveying_count++;
	return NULL;
}

json_t *
survey_fleet(struct remote *remote, const struct fleet_survey *survey, replies_sink *sink,
	     void *context)
{
	json_t *request = fields_write(json_pack("{ss}", "type", "survey"), watch_fields, survey);
	int64_t watch_ns = survey->watch_ms * NS_PER_MS, each_ns = watch_ns + SURVEY_TIMEOUT_NS;

	return remote_gather(remote, survey->nodes, request,
			     (struct gathering_times){watch_ns + FLEET_SURVEY_NS, each_ns, each_ns},
			     sink, context);
}

/* A large fleet's surveys take seconds to compare, to write and even to free. */
struct judging {
	struct query *query;
	json_t *replies, *reply;
};

static void
judge(void *context)
{
	struct judging *judging = context;
	g_autoptr(GString) hosts = g_string_new("\"hosts\":");
	struct check check = {0};

	check_read(&check, judging->replies);
	check_judge(&check);
	judging->reply = check_reply(&check);
	if (json_append(hosts, json_object_get(judging->reply, "hosts"), RECORD_DUMP_FLAGS)) {
		json_object_del(judging->reply, "hosts");
		reply_attach_members(judging->reply, hosts);
	}
	check_free(&check);
	g_clear_pointer(&judging->replies, json_decref);
}

static void
send_verdict(void *context)
{
	g_autofree struct judging *judging = context;

	json_decref(judging->replies);
	query_finish(judging->query,
		     judging->reply ?: reply_error("busy", "too many checks are under way"));
}

static void
finish_check(void *context, json_t *replies)
{
	struct query *query = context;
	struct check_service *service = query->state;
	struct judging *judging = g_new(struct judging, 1);
	struct error err;

	*judging = (struct judging){query, replies, remote_refuse_if_partial(replies)};
	if (service->judge.worker == NULL)
		loop_worker_start(&service->judge, service->setup->loop, "sonde-check", NULL, &err);
	if (judging->reply != NULL || service->judge.worker == NULL ||
	    !worker_submit(service->judge.worker, &(struct task){judge, send_verdict, judging}))
		send_verdict(judging);
}

static json_t *
answer_check(void *state, struct query *query)
{
	const struct check_service *service = state;
	struct fleet_survey survey = {.watch_ms = SURVEY_WATCH_MS};
	struct error err;

	if (fields_read(query->request, fleet_survey_fields, &survey, &err) < 0)
		return reply_bad_request(&err);
	return survey_fleet(service->remote, &survey, finish_check, query);
}

static const struct query_type types[] = {
	{"check", fleet_survey_fields, false, answer_check},
	{"survey", watch_fields, true, answer_survey},
	{0},
};

static void
stop(void *state)
{
	struct check_service *service = state;

	loop_worker_stop(&service->reader);
	loop_worker_stop(&service->judge);
	for (struct surveying *next, *one = LIST_FIRST(&service->surveyings); one != NULL;
	     one = next) {
		next = LIST_NEXT(one, entry);
		end_surveying(one);
	}
	g_free(service);
}

int
check_service_start(struct services *services, const struct dataplane *plane,
		    const struct port_watch *watch, struct remote *remote, struct error *err)
{
	struct check_service *service = g_new(struct check_service, 1);

	*service = (struct check_service){services->setup, plane, watch, remote};
	services_add(services, &(struct service){service, stop});
	query_register(&services->queries, types, service, NULL);
	return loop_worker_start(&service->reader, services->setup->loop, "sonde-survey", NULL,
				 err);
}
