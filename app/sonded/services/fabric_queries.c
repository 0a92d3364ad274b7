/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/fabric_queries.h"

#include <glib.h>
#include <stdlib.h>

#include "base/hostlist.h"
#include "base/phrase.h"
#include "check/check.h"
#include "check/survey.h"
#include "diagnose/diagnosis.h"
#include "sonded/control/loop_worker.h"
#include "sonded/services/port_watch.h"

#define ANSWER_TIMEOUT_NS (3 * NS_PER_S)
/* Each of a NIC's counters is a command to its firmware. */
#define SURVEY_TIMEOUT_NS (6 * NS_PER_S)
#define SURVEYS_MAX 60

/* A survey's two readings are made on the worker. The wait between them holds up nobody. */
struct surveying {
	struct fabric_queries *service;
	struct query *query;
	int64_t watch_ms;
	struct port_spec specs[PORTS_MAX];
	unsigned int spec_count;
	struct survey *survey;
	json_t *reply;
	sd_event_source *timer;
	LIST_ENTRY(surveying) entry;
};

struct fabric_queries {
	const struct setup *setup;
	const struct node *node;
	const struct dataplane *plane;
	const struct port_watch *watch;
	struct remote *remote;
	struct loop_worker reader;
	unsigned int surveying_count;
	LIST_HEAD(, surveying) surveyings;
};

static void
end_surveying(void *context)
{
	struct surveying *surveying = context;
	struct fabric_queries *service = surveying->service;
	json_t *reply = surveying->reply ?: reply_error("busy", "the survey could not be made");

	json_object_set_new(reply, "ports", port_watch_list_ports(service->watch));
	query_finish(surveying->query, reply);
	survey_destroy(surveying->survey);
	sd_event_source_disable_unref(surveying->timer);
	LIST_REMOVE(surveying, entry);
	service->surveying_count--;
	free(surveying);
}

static void
read_second(void *context)
{
	struct surveying *surveying = context;

	surveying->reply = survey_report(surveying->survey);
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

	if (survey_begin(NULL, surveying->specs, surveying->spec_count, &surveying->survey, &err) <
	    0)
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
	struct fabric_queries *service = state;
	struct surveying *surveying;
	int64_t watch_ms = SURVEY_WATCH_MS;
	struct error err;

	if (request_integer(query->request, "watch_ms", 0, SURVEY_WATCH_MAX_MS, &watch_ms, &err) <
	    0)
		return reply_bad_request(&err);
	if (service->surveying_count == SURVEYS_MAX ||
	    (surveying = malloc(sizeof(*surveying))) == NULL)
		return reply_error("busy", "too many surveys are under way");
	*surveying = (struct surveying){.service = service, .query = query, .watch_ms = watch_ms};
	for (unsigned int i = 0; i < service->plane->port_count; i++)
		surveying->specs[surveying->spec_count++] = service->plane->ports[i].spec;
	if (!worker_submit(service->reader.worker,
			   &(struct task){read_first, begin_watching, surveying})) {
		free(surveying);
		return reply_error("busy", "too many surveys are under way");
	}
	LIST_INSERT_HEAD(&service->surveyings, surveying, entry);
	service->surveying_count++;
	return NULL;
}

/* Takes over the question. */
static json_t *
ask_nodes(struct remote *remote, const json_t *nodes, json_t *question, int64_t timeout_ns,
	  remote_replies_sink *sink, void *context)
{
	json_t *refusal = remote_gather(remote, nodes, question, timeout_ns, sink, context);

	json_decref(question);
	return refusal;
}

json_t *
fabric_survey(struct remote *remote, const json_t *request, int64_t watch_ms,
	      remote_replies_sink *sink, void *context)
{
	struct error err;

	if (request_integer(request, "watch_ms", 0, SURVEY_WATCH_MAX_MS, &watch_ms, &err) < 0)
		return reply_bad_request(&err);
	return ask_nodes(
		remote, json_object_get(request, "nodes"),
		OBJECT({"type", json_string("survey")}, {"watch_ms", json_integer(watch_ms)}),
		watch_ms * NS_PER_MS + SURVEY_TIMEOUT_NS, sink, context);
}

/* A node that is too busy to answer, or to be asked, must not pass for a dead one. */
static json_t *
refuse_if_busy(json_t *replies)
{
	const char *node;
	json_t *reply;

	json_object_foreach(replies, node, reply)
		if (text_is(reply, "code", "busy"))
			return reply_error("busy", "node %s: %s; try again", node,
					   text_of(reply, "error"));
	return NULL;
}

json_t *
fabric_judge(json_t *surveys)
{
	return refuse_if_busy(surveys) ?: check_judge(surveys);
}

static void
finish_check(void *query, json_t *surveys)
{
	query_finish(query, fabric_judge(surveys));
	json_decref(surveys);
}

static json_t *
answer_check(void *state, struct query *query)
{
	const struct fabric_queries *service = state;

	return fabric_survey(service->remote, query->request, SURVEY_WATCH_MS, finish_check, query);
}

static json_t *
answer_links(void *state, UNUSED struct query *query)
{
	const struct fabric_queries *service = state;

	return port_watch_links(service->watch);
}

static void
add_links(struct evidence *evidence, const struct fabric_queries *service, const json_t *replies,
	  const char *node)
{
	const json_t *reply = json_object_get(replies, node), *item;
	size_t i;

	if (!reply_is_error(reply))
		evidence_add_answer(evidence, node, number_of(reply, "stalled_ratio"));
	else
		evidence_add_silence(evidence, node,
				     flag_of(reply, "cause_known")            ? HOST_REFUSES
				     : node_peer_hung_up(service->node, node) ? HOST_HUNG_UP
									      : HOST_SILENT,
				     text_of(reply, "error"));
	json_array_foreach(json_object_get(reply, "ports"), i, item)
		evidence_add_port(evidence, node, item);
	json_array_foreach(json_object_get(reply, "edges"), i, item) {
		struct evidence_edge edge;

		if (json_object_get(replies, text_of(item, "dst")) == NULL ||
		    !edge_figures_unpack(json_object_get(item, "figures"), &edge.figures))
			continue;
		edge.senders[FORWARD] = evidence_port(evidence, node, text_of(item, "src_port"));
		edge.senders[BACKWARD] =
			evidence_port(evidence, text_of(item, "dst"), text_of(item, "dst_port"));
		evidence_add_edge(evidence, &edge);
	}
}

static void
note_other_lists(const struct fabric_queries *service, json_t *replies, json_t *notes)
{
	const char *node, *first = NULL;
	size_t count = 0;
	json_t *reply;

	json_object_foreach(replies, node, reply)
		if (!reply_is_error(reply) &&
		    id_from_json(json_object_get(reply, "plan_id")) != service->setup->plan.id &&
		    count++ == 0)
			first = node;
	if (count > 0)
		json_array_append_new(
			notes,
			phrase("%zu of the nodes, such as %s, run with another member list than "
			       "%s, "
			       "so some edges may be missing: give every node the same --nodes",
			       count, first, service->setup->config.name));
}

static void
finish_diagnosis(struct query *query, json_t *replies)
{
	const struct fabric_queries *service = query->state;
	struct health_limits limits = service->setup->config.health;
	struct evidence evidence = {0};
	struct error err;
	const char *node;
	json_t *reply;

	health_limits_read(query->request, &limits, &err);
	json_object_foreach(replies, node, reply)
		add_links(&evidence, service, replies, node);
	reply = refuse_if_busy(replies) ?: diagnosis_reply(&evidence, &limits);
	note_other_lists(service, replies, json_object_get(reply, "notes"));
	query_finish(query, reply);
	evidence_free(&evidence);
	json_decref(replies);
}

struct second_asking {
	struct query *query;
	json_t *first_replies;
};

static void
take_fresh_links(void *context, json_t *replies)
{
	struct second_asking *asking = context;

	json_object_update_new(asking->first_replies, replies);
	finish_diagnosis(asking->query, asking->first_replies);
	free(asking);
}

/* Waiting for a silent node ages the others' answers, which may predate its silence: ask again. */
static void
take_links(void *context, json_t *replies)
{
	struct query *query = context;
	const struct fabric_queries *service = query->state;
	struct second_asking *asking =
		g_memdup2(&(struct second_asking){query, replies}, sizeof(*asking));
	json_t *answering = json_array(), *refusal = json_null(), *reply;
	const char *node;

	json_object_foreach(replies, node, reply)
		if (!reply_is_error(reply))
			json_array_append_new(answering, json_string(node));
	if (json_array_size(answering) < json_object_size(replies))
		refusal = ask_nodes(service->remote, answering,
				    OBJECT({"type", json_string("links")}), ANSWER_TIMEOUT_NS,
				    take_fresh_links, asking);
	if (refusal != NULL) {
		g_free(asking);
		finish_diagnosis(query, replies);
	}
	json_decref(refusal);
	json_decref(answering);
}

static json_t *
answer_diagnose(void *state, struct query *query)
{
	const struct fabric_queries *service = state;
	struct health_limits limits;
	struct error err;

	if (health_limits_read(query->request, &limits, &err) < 0)
		return reply_bad_request(&err);
	return ask_nodes(service->remote, json_object_get(query->request, "nodes"),
			 OBJECT({"type", json_string("links")}), ANSWER_TIMEOUT_NS, take_links,
			 query);
}

static const struct query_type types[] = {
	{"check", (const char *const[]){"nodes", "watch_ms", NULL}, false, answer_check},
	{"diagnose", (const char *const[]){"nodes", "threshold_ns", "max_loss", NULL}, false,
	 answer_diagnose},
	{"links", NULL, true, answer_links},
	{"survey", (const char *const[]){"watch_ms", NULL}, true, answer_survey},
	{0},
};

static void
stop(void *state)
{
	struct fabric_queries *service = state;

	loop_worker_stop(&service->reader);
	for (struct surveying *next, *one = LIST_FIRST(&service->surveyings); one != NULL;
	     one = next) {
		next = LIST_NEXT(one, entry);
		end_surveying(one);
	}
	g_free(service);
}

int
fabric_queries_start(struct services *services, const struct node *node,
		     const struct dataplane *plane, const struct port_watch *watch,
		     struct remote *remote, struct error *err)
{
	struct fabric_queries *service = g_new(struct fabric_queries, 1);

	*service = (struct fabric_queries){services->setup, node, plane, watch, remote};
	services_add(services, &(struct service){service, stop});
	query_register(&services->queries, types, service, NULL);
	return loop_worker_start(&service->reader, services->setup->loop, "sonde-survey", NULL,
				 err);
}
