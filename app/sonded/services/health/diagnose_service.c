/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/health/diagnose_service.h"

#include "diagnose/symptom.h"
#include "sonded/services/overview/diagnoser.h"

#define TIMEOUT_PRESET_MS 20000
#define TIMEOUT_MAX_MS 60000
/* Just short of four ticks, and so after every other judgement of the ports. */
#define STATUS_PERIOD_NS (950 * NS_PER_MS)

struct diagnose_service {
	const struct setup *setup;
	struct node *node;
	const struct port_watch *watch;
	struct inquiries *inquiries;
	int64_t status_due_ns;
};

struct diagnose_request {
	json_t *nodes;
	int64_t timeout_ms;
	struct health_limits limits;
};

static const struct field request_fields[] = {
	{FIELD_OF("nodes", JSON, struct diagnose_request, nodes)},
	{FIELD_OF("timeout_ms", INTEGER, struct diagnose_request, timeout_ms), .least = 1,
	 .most = TIMEOUT_MAX_MS},
	{TABLE_OF(health_limits_fields, struct diagnose_request, limits)},
	{0},
};

/* The limits are this node's, whoever does the work. */
static json_t *
answer_diagnose(void *state, struct query *query)
{
	const struct diagnose_service *service = state;
	struct diagnose_request asked = {NULL, TIMEOUT_PRESET_MS, service->setup->config.health};
	struct error err;
	json_t *request;

	if (fields_read(query->request, request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	request = fields_to_json(health_limits_fields, &asked.limits);
	if (asked.nodes != NULL)
		json_object_set(request, "nodes", asked.nodes);
	return inquire(service->inquiries, query, &diagnosis_question, request,
		       asked.timeout_ms * NS_PER_MS);
}

static void
report_status(void *state, int64_t now_ns)
{
	struct diagnose_service *service = state;

	if (now_ns < service->status_due_ns)
		return;
	service->status_due_ns = now_ns + STATUS_PERIOD_NS;
	node_set_status(service->node, STATUS_LINKS, port_watch_links(service->watch), false);
}

void
diagnose_service_start(struct services *services, struct node *node, const struct port_watch *watch,
		       struct inquiries *inquiries)
{
	static const struct query_type types[] = {
		{"diagnose", request_fields, false, answer_diagnose}, {0}};
	struct diagnose_service *service = g_new(struct diagnose_service, 1);

	*service = (struct diagnose_service){services->setup, node, watch, inquiries, INT64_MIN};
	services_add(services, &(struct service){service, g_free, report_status});
	query_register(&services->queries, types, service, NULL);
}
