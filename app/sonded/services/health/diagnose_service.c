/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/diagnose_service.h"

#include <glib.h>

#include "base/phrase.h"
#include "diagnose/diagnosis.h"

#define ANSWER_TIMEOUT_NS (3 * NS_PER_S)

struct diagnose_service {
	const struct setup *setup;
	const struct node *node;
	const struct port_watch *watch;
	struct remote *remote;
};

static json_t *
answer_links(void *state, UNUSED struct query *query)
{
	const struct diagnose_service *service = state;

	return port_watch_links(service->watch);
}

static void
add_links(struct evidence *evidence, const struct diagnose_service *service, const json_t *replies,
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
	json_array_foreach(json_object_get(reply, "ports"), i, item) {
		struct port_facts facts = {0};
		struct error err;

		if (fields_read(item, port_facts_fields, &facts, &err) == 0)
			evidence_add_port(evidence, node, &facts);
	}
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
note_other_lists(const struct diagnose_service *service, json_t *replies, json_t *notes)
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
	const struct diagnose_service *service = query->state;
	struct health_limits limits = service->setup->config.health;
	struct evidence evidence = {0};
	struct error err;
	const char *node;
	json_t *reply;

	health_limits_read(query->request, &limits, &err);
	json_object_foreach(replies, node, reply)
		add_links(&evidence, service, replies, node);
	reply = remote_refuse_if_busy(replies) ?: diagnosis_reply(&evidence, &limits);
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
	const struct diagnose_service *service = query->state;
	struct second_asking *asking =
		g_memdup2(&(struct second_asking){query, replies}, sizeof(*asking));
	json_t *answering = json_array(), *refusal = json_null(), *reply;
	const char *node;

	json_object_foreach(replies, node, reply)
		if (!reply_is_error(reply))
			json_array_append_new(answering, json_string(node));
	if (json_array_size(answering) < json_object_size(replies))
		refusal = remote_gather(service->remote, answering,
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
	const struct diagnose_service *service = state;
	struct health_limits limits;
	struct error err;

	if (health_limits_read(query->request, &limits, &err) < 0)
		return reply_bad_request(&err);
	return remote_gather(service->remote, json_object_get(query->request, "nodes"),
			     OBJECT({"type", json_string("links")}), ANSWER_TIMEOUT_NS, take_links,
			     query);
}

void
diagnose_service_start(struct services *services, const struct node *node,
		       const struct port_watch *watch, struct remote *remote)
{
	static const char *const fields[] = {"nodes", "threshold_ns", "max_loss", NULL};
	static const struct query_type types[] = {{"diagnose", fields, false, answer_diagnose},
						  {"links", NULL, true, answer_links},
						  {0}};
	struct diagnose_service *service = g_new(struct diagnose_service, 1);

	*service = (struct diagnose_service){services->setup, node, watch, remote};
	services_add(services, &(struct service){service, g_free});
	query_register(&services->queries, types, service, NULL);
}
