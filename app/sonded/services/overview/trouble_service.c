/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/trouble_service.h"

#include "base/phrase.h"
#include "fleet/random_id.h"
#include "overview/trouble_mirror.h"

/* Just short of four ticks. Nodes ask twice as often, so that they see every version. */
#define ROUND_PERIOD_NS (950 * NS_PER_MS)
/* Rounds take at most this part of the worker's time. */
#define ROUND_SHARE 4
#define WANTED_FOR_NS (5 * NS_PER_S)
/* A new reference hears every member within this, or else the roster calls it silent. */
#define SETTLE_NS (6 * NS_PER_S)
#define SENT_BYTES_PER_TICK (4 << 20)
#define BYTES_PER_FAULT 1024

struct trouble_service {
	const struct setup *setup;
	struct overview *overview;
	bool is_wanted, is_working;
	int64_t wanted_since_ns, asked_ns, round_ns, next_round_ns;
	struct report_mark mark;
	json_t *report; /* NULL until there is one */
	size_t sent_bytes;
};

static void
take_report(void *state, json_t *report)
{
	struct trouble_service *service = state;
	int64_t now_ns = local_now(service->setup);
	/* An early report would seem to clear the faults of all who have yet to be heard. */
	bool is_early = service->report == NULL && flag_of(report, "partial") &&
			now_ns - service->wanted_since_ns < SETTLE_NS;

	service->is_working = false;
	service->next_round_ns = service->round_ns +
				 MAX(ROUND_PERIOD_NS, ROUND_SHARE * (now_ns - service->round_ns));
	if (!service->is_wanted || is_early) {
		json_decref(report);
		return;
	}
	if (reply_is_error(report)) {
		json_decref(report);
		report = NULL;
	} else if (service->report == NULL) {
		service->mark = (struct report_mark){random_id(), 1};
	} else {
		service->mark.version +=
			!text_is(report, "digest", text_of(service->report, "digest"));
	}
	json_decref(service->report);
	service->report = report;
}

static void
start_round(struct trouble_service *service, int64_t now_ns)
{
	json_auto_t *request = NULL;

	if (service->is_working || now_ns < service->next_round_ns)
		return;
	service->is_working = true;
	service->round_ns = now_ns;
	request = fields_to_json(health_limits_fields, &service->setup->config.health);
	overview_answer(service->overview, overview_find(service->overview, "troubles"), request,
			NULL, take_report, service);
}

static json_t *
answer_troubles(void *state, struct query *query)
{
	struct trouble_service *service = state;
	struct report_mark known = {0};
	struct error err;

	if (fields_read(query->request, report_mark_fields, &known, &err) < 0)
		return reply_bad_request(&err);
	if (!overview_is_reference(service->overview))
		return reply_error("not_reference", "this node is not the reference");
	service->asked_ns = local_now(service->setup);
	if (!service->is_wanted) {
		service->is_wanted = true;
		service->wanted_since_ns = service->next_round_ns = service->asked_ns;
		start_round(service, service->asked_ns);
	}
	if (service->report == NULL)
		return reply_error("busy", "there is no report yet");
	if (known.series == service->mark.series && known.version == service->mark.version)
		return fields_write(reply_success(), report_mark_fields, &known);
	if (service->sent_bytes >= SENT_BYTES_PER_TICK)
		return reply_error("busy", "too many nodes want the report");
	service->sent_bytes +=
		payload_of(service->report).bytes +
		BYTES_PER_FAULT * json_array_size(json_object_get(service->report, "faults"));
	return fields_write(json_copy(service->report), report_mark_fields, &service->mark);
}

static void
tick(void *state, int64_t now_ns)
{
	struct trouble_service *service = state;

	service->sent_bytes = 0;
	service->is_wanted = service->is_wanted && now_ns - service->asked_ns < WANTED_FOR_NS &&
			     overview_is_reference(service->overview);
	if (service->is_wanted)
		start_round(service, now_ns);
	else
		g_clear_pointer(&service->report, json_decref);
}

static void
stop(void *state)
{
	struct trouble_service *service = state;

	overview_drain(service->overview);
	json_decref(service->report);
	g_free(service);
}

void
trouble_service_start(struct services *services, struct overview *overview)
{
	static const struct query_type types[] = {
		{"troubles", report_mark_fields, true, answer_troubles, .daemons_only = true}, {0}};
	struct trouble_service *service = g_new(struct trouble_service, 1);

	*service = (struct trouble_service){services->setup, overview};
	services_add(services, &(struct service){service, stop, tick});
	query_register(&services->queries, types, service, NULL);
}
