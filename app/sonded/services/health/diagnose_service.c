/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/diagnose_service.h"

#include <glib.h>

#include "base/phrase.h"
#include "diagnose/live_diagnosis.h"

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

/* A `diagnose` query that waits for the members' links. */
struct asking {
	struct query *query;
	struct live_diagnosis live;
	const json_t *nodes;
};

static const struct field diagnose_fields[] = {
	{FIELD_OF("nodes", JSON, struct asking, nodes)},
	{TABLE_OF(health_limits_fields, struct asking, live.limits)},
	{0},
};

static void take_replies(void *context, json_t *replies);

/* NULL, or an error reply. */
static json_t *
ask(const struct diagnose_service *service, const json_t *nodes, struct asking *asking)
{
	return remote_gather(service->remote, nodes, OBJECT({"type", json_string("links")}),
			     ANSWER_TIMEOUT_NS, take_replies, asking);
}

static void
take_replies(void *context, json_t *replies)
{
	struct asking *asking = context;
	const struct diagnose_service *service = asking->query->state;
	json_t *busy = remote_refuse_if_partial(replies), *reply;
	json_auto_t *again = NULL;
	const char *node;

	json_object_foreach(replies, node, reply)
		live_diagnosis_take(&asking->live, node, reply,
				    node_peer_hung_up(service->node, node));
	json_decref(replies);

	again = busy == NULL ? live_diagnosis_ask_again(&asking->live) : NULL;
	if (again != NULL) {
		/* If it is refused, the first answers will do. */
		json_auto_t *refusal = ask(service, again, asking);

		if (refusal == NULL)
			return;
	}
	query_finish(asking->query, busy ?: live_diagnosis_reply(&asking->live));
	live_diagnosis_free(&asking->live);
	g_free(asking);
}

static json_t *
answer_diagnose(void *state, struct query *query)
{
	const struct diagnose_service *service = state;
	const struct setup *setup = service->setup;
	struct asking *asking = g_new(struct asking, 1);
	struct error err;
	json_t *refusal;

	*asking =
		(struct asking){query, {setup->config.name, setup->plan.id, setup->config.health}};
	if (fields_read(query->request, diagnose_fields, asking, &err) < 0)
		refusal = reply_bad_request(&err);
	else
		refusal = ask(service, asking->nodes, asking);
	if (refusal != NULL)
		g_free(asking);
	return refusal;
}

void
diagnose_service_start(struct services *services, const struct node *node,
		       const struct port_watch *watch, struct remote *remote)
{
	static const struct query_type types[] = {
		{"diagnose", diagnose_fields, false, answer_diagnose},
		{"links", NULL, true, answer_links},
		{0},
	};
	struct diagnose_service *service = g_new(struct diagnose_service, 1);

	*service = (struct diagnose_service){services->setup, node, watch, remote};
	services_add(services, &(struct service){service, g_free});
	query_register(&services->queries, types, service, NULL);
}
