/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/fabric_queries.h"

#include <stdlib.h>

#include "base/hostlist.h"
#include "base/phrase.h"
#include "check/check.h"
#include "check/survey.h"
#include "diagnose/diagnosis.h"
#include "sonded/control/feature.h"
#include "sonded/control/worker.h"
#include "sonded/services/port_watch.h"
#include "sonded/services/query.h"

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
	struct daemon *daemon;
	struct worker *worker;
	unsigned int surveying_count;
	LIST_HEAD(, surveying) surveyings;
};

static void
end_surveying(void *context)
{
	struct surveying *surveying = context;
	struct fabric_queries *service = surveying->service;
	json_t *reply = surveying->reply ?: reply_error("busy", "the survey could not be made");

	json_object_set_new(reply, "ports", port_watch_list_ports(service->daemon));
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

	if (!worker_submit(surveying->service->worker,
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
	    sd_event_add_time_relative(surveying->service->daemon->loop, &surveying->timer,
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
	for (unsigned int i = 0; i < service->daemon->port_count; i++)
		surveying->specs[surveying->spec_count++] = service->daemon->ports[i].spec;
	if (!worker_submit(service->worker,
			   &(struct task){read_first, begin_watching, surveying})) {
		free(surveying);
		return reply_error("busy", "too many surveys are under way");
	}
	LIST_INSERT_HEAD(&service->surveyings, surveying, entry);
	service->surveying_count++;
	return NULL;
}

struct node_choice {
	const struct members *members;
	json_t *names;
};

static int
choose_node(const char *name, void *context, struct error *err)
{
	struct node_choice *choice = context;

	if (members_find(choice->members, name) == MEMBER_NONE)
		return error_set(err, ENOENT, "%.80s is not in the member list", name);
	json_array_append_new(choice->names, json_string(name));
	return 0;
}

/* Takes over the question. */
static json_t *
ask_nodes(struct daemon *daemon, const json_t *request, json_t *question, int64_t timeout_ns,
	  remote_replies_sink *sink, void *context)
{
	struct node_choice choice = {&daemon->plan.members, NULL};
	const char *nodes = NULL;
	json_t *refusal = NULL;
	struct error err;
	int rc = request_text(request, "nodes", QUERY_BYTES_MAX, &nodes, &err);

	if (nodes != NULL) {
		choice.names = json_array();
		rc = hostlist_expand(nodes, choose_node, &choice, &err);
	}
	if (rc < 0)
		refusal =
			reply_error(rc == -ENOENT ? "unknown_node" : "bad_request", "%s", err.text);
	else if (!remote_gather(daemon, choice.names, question, timeout_ns, sink, context))
		refusal = reply_error("busy", "too many queries to other nodes are under way");
	json_decref(choice.names);
	json_decref(question);
	return refusal;
}

json_t *
fabric_survey(struct daemon *daemon, const json_t *request, int64_t watch_ms,
	      remote_replies_sink *sink, void *context)
{
	struct error err;

	if (request_integer(request, "watch_ms", 0, SURVEY_WATCH_MAX_MS, &watch_ms, &err) < 0)
		return reply_bad_request(&err);
	return ask_nodes(
		daemon, request,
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
answer_check(UNUSED void *state, struct query *query)
{
	return fabric_survey(query->daemon, query->request, SURVEY_WATCH_MS, finish_check, query);
}

static json_t *
answer_links(UNUSED void *state, struct query *query)
{
	return port_watch_links(query->daemon);
}

static void
add_links(struct evidence *evidence, const struct daemon *daemon, const json_t *replies,
	  const char *node)
{
	const json_t *reply = json_object_get(replies, node), *item;
	size_t i;

	if (!reply_is_error(reply))
		evidence_add_answer(evidence, node, number_of(reply, "stalled_ratio"));
	else
		evidence_add_silence(evidence, node,
				     flag_of(reply, "cause_known")           ? HOST_REFUSES
				     : node_peer_hung_up(daemon->node, node) ? HOST_HUNG_UP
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
note_other_lists(const struct daemon *daemon, json_t *replies, json_t *notes)
{
	const char *node, *first = NULL;
	size_t count = 0;
	json_t *reply;

	json_object_foreach(replies, node, reply)
		if (!reply_is_error(reply) &&
		    record_id_from_json(json_object_get(reply, "plan_id")) != daemon->plan.id &&
		    count++ == 0)
			first = node;
	if (count > 0)
		json_array_append_new(
			notes,
			phrase("%zu of the nodes, such as %s, run with another member list than "
			       "%s, "
			       "so some edges may be missing: give every node the same --nodes",
			       count, first, daemon->config.name));
}

static void
finish_diagnosis(struct query *query, json_t *replies)
{
	struct health_limits limits = query->daemon->config.health;
	struct evidence evidence = {0};
	struct error err;
	const char *node;
	json_t *reply;

	health_limits_read(query->request, &limits, &err);
	json_object_foreach(replies, node, reply)
		add_links(&evidence, query->daemon, replies, node);
	reply = refuse_if_busy(replies) ?: diagnosis_reply(&evidence, &limits);
	note_other_lists(query->daemon, replies, json_object_get(reply, "notes"));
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
	json_t *answering = json_array(), *question = OBJECT({"type", json_string("links")}),
	       *reply;
	struct second_asking *asking = NULL;
	struct query *query = context;
	const char *node;

	json_object_foreach(replies, node, reply)
		if (!reply_is_error(reply))
			json_array_append_new(answering, json_string(node));
	if (json_array_size(answering) < json_object_size(replies) &&
	    (asking = malloc(sizeof(*asking))) != NULL)
		*asking = (struct second_asking){query, replies};
	if (asking == NULL || !remote_gather(query->daemon, answering, question, ANSWER_TIMEOUT_NS,
					     take_fresh_links, asking)) {
		free(asking);
		finish_diagnosis(query, replies);
	}
	json_decref(question);
	json_decref(answering);
}

static json_t *
answer_diagnose(UNUSED void *state, struct query *query)
{
	struct health_limits limits;
	struct error err;

	if (health_limits_read(query->request, &limits, &err) < 0)
		return reply_bad_request(&err);
	return ask_nodes(query->daemon, query->request, OBJECT({"type", json_string("links")}),
			 ANSWER_TIMEOUT_NS, take_links, query);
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

	worker_stop(service->worker);
	for (struct surveying *next, *one = LIST_FIRST(&service->surveyings); one != NULL;
	     one = next) {
		next = LIST_NEXT(one, entry);
		end_surveying(one);
	}
	free(service);
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct fabric_queries *service = calloc(1, sizeof(*service));
	int rc;

	if (service == NULL)
		return error_no_memory(err);
	service->daemon = daemon;
	rc = worker_start(daemon->loop, "sonde-survey", &service->worker, err);
	if (rc == 0)
		rc = query_register(daemon, types, service, NULL, err);
	if (rc < 0)
		stop(service);
	else
		*state = service;
	return rc;
}

const struct feature fabric_queries_feature = {.start = start, .stop = stop};
