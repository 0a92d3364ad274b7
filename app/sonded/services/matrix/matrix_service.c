/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/matrix/matrix_service.h"

#include <glib.h>
#include <malloc.h>
#include <sys/sysinfo.h>

#include "sonded/control/loop_worker.h"
#include "sonded/services/health/check_service.h"
#include "sonded/services/matrix/matrix_wire.h"

#define CHECK_WATCH_MS 250
#define CELLS_PER_PAGE 1000
/* Nodes on loopback share this machine, and a whole round would time their exchanges out. */
#define PAIRS_PER_SHARED_CPU 4

/* A `matrix_start`, while its check runs and its pairs are chosen. */
struct start {
	struct query *query; /* NULL if there is none */
	struct matrix_settings settings;
	struct fleet_survey survey;
	bool detach;
	int64_t asked_ns, asked_wall_ns;
	uint64_t run_id;
	/* The planner turns the surveys into a matrix, or else a refusal. */
	json_t *surveys, *refusal;
	struct matrix *matrix;
};

struct matrix_service {
	const struct setup *setup;
	struct remote *remote;
	struct start start;
	struct loop_worker planner; /* started by the first matrix */
	struct matrix *matrix;
	uint64_t run_id;
	uid_t owner;
	struct query_client *client; /* whose end cancels the run; NULL if that is detached */
};

/* An order whose report is due. A later run may have begun by then. */
struct order_under_way {
	struct matrix_service *service;
	uint64_t run_id;
	uint32_t host;
};

/* What `matrix_status` and `matrix_cancel` are about. */
struct selection {
	const char *run;
	int64_t cursor;
};

static const struct field start_fields[] = {
	{TABLE_OF(matrix_settings_fields, struct start, settings)},
	{FIELD_OF("detach", FLAG, struct start, detach)},
	{TABLE_OF(fleet_survey_fields, struct start, survey)},
	{0},
};

static const struct field run_fields[] = {{FIELD_OF("run", TEXT, struct selection, run)}, {0}};

static const struct field status_fields[] = {
	{FIELD_OF("run", TEXT, struct selection, run)},
	{FIELD_OF("cursor", INTEGER, struct selection, cursor), .most = MATRIX_PAIRS_MAX},
	{0},
};

static void
take_report(void *context, UNUSED const char *node, json_t *reply)
{
	g_autofree struct order_under_way *sent = context;
	struct matrix_service *service = sent->service;

	if (sent->run_id == service->run_id) {
		struct matrix_report report = matrix_report_read(reply);

		matrix_take_report(service->matrix, sent->host, &report, local_now(service->setup));
	}
	json_decref(reply);
}

static void
take_transfers(void *context, UNUSED const char *node, json_t *reply)
{
	g_autofree struct order_under_way *sent = context;
	struct matrix_service *service = sent->service;
	struct bandwidth_report report = {0};
	struct error err;

	if (fields_read(reply, bandwidth_report_fields, &report, &err) < 0)
		report.error = err.text;
	if (sent->run_id == service->run_id)
		matrix_take_transfers(service->matrix, sent->host, &report,
				      local_now(service->setup));
	fields_free(bandwidth_report_fields, &report);
	json_decref(reply);
}

/* Takes over the request. */
static bool
ask_host(struct matrix_service *service, uint32_t host, const char *node, json_t *request,
	 int64_t timeout_ns, reply_sink *sink)
{
	struct order_under_way *sent = g_new(struct order_under_way, 1);
	bool asked;

	*sent = (struct order_under_way){service, service->run_id, host};
	asked = remote_ask(service->remote, node, request, timeout_ns, sink, sent);
	if (!asked)
		g_free(sent);
	json_decref(request);
	return asked;
}

static bool
send_order(void *service, uint32_t host, const char *node, const struct matrix_order *order,
	   int64_t timeout_ns)
{
	json_t *request =
		fields_write(json_pack("{ss}", "type", "measure"), matrix_order_fields, order);

	return ask_host(service, host, node, request, timeout_ns, take_report);
}

static bool
send_transfers(void *service, uint32_t host, const char *node, const struct bandwidth_order *order,
	       int64_t timeout_ns)
{
	json_t *request =
		fields_write(json_pack("{ss}", "type", "transfer"), bandwidth_order_fields, order);

	return ask_host(service, host, node, request, timeout_ns, take_transfers);
}

/* On the planner's thread: for a large fleet this takes seconds. */
static void
plan_run(void *state)
{
	struct start *start = &((struct matrix_service *)state)->start;
	struct check check = {0};
	struct error err;

	check_read(&check, start->surveys);
	check_judge(&check);
	if (matrix_create(&start->settings, &check, start->run_id, &start->matrix, &err) < 0)
		start->refusal = reply_bad_request(&err);
	check_free(&check);
	g_clear_pointer(&start->surveys, json_decref);
	/* The surveys of a large fleet take a gigabyte, which malloc would otherwise keep. */
	malloc_trim(0);
}

static void
start_run(void *state)
{
	struct matrix_service *service = state;
	const struct setup *setup = service->setup;
	struct start *start = &service->start;
	struct query *query = g_steal_pointer(&start->query);
	struct matrix_leader leader = {
		.order = send_order,
		.order_transfers = send_transfers,
		.context = service,
		.asked_wall_ns = start->asked_wall_ns,
		.asked_ns = start->asked_ns,
		.max_wander_ppb_per_s = setup->config.fit.max_wander_ppb_per_s,
	};

	if (start->refusal != NULL || query->client == NULL) {
		matrix_destroy(start->matrix);
		json_decref(start->surveys);
		query_finish(query, start->refusal ?: reply_error("failed", "the client has gone"));
		return;
	}
	matrix_destroy(service->matrix);
	service->matrix = start->matrix;
	service->run_id = start->run_id;
	service->owner = query->client->uid;
	service->client = query->client->lasting && !start->detach ? query->client : NULL;
	matrix_start(service->matrix, &leader, local_now(setup));
	query_finish(query, matrix_progress(service->matrix, local_now(setup)));
}

static void
take_surveys(void *state, json_t *replies)
{
	struct matrix_service *service = state;
	struct start *start = &service->start;

	start->surveys = replies;
	start->refusal = remote_refuse_if_partial(replies);
	if (start->refusal == NULL &&
	    worker_submit(service->planner.worker, &(struct task){plan_run, start_run, service}))
		return;
	if (start->refusal == NULL)
		start->refusal = reply_error("busy", "the matrix could not be planned; try again");
	start_run(service);
}

/* Only a client of the Unix socket has a uid. */
static int
check_rights(const struct query *query, struct matrix_settings *settings, struct error *err)
{
	if (settings->tests_bandwidth &&
	    (query->uid != 0 || json_is_string(json_object_get(query->request, "node"))))
		return error_set(err, EPERM,
				 "a bandwidth test fills links, so only root may start one, on the "
				 "daemon's own socket and without \"node\"");
	if (query->uid == 0)
		return 0;
	return matrix_pace_ration(&settings->pace,
				  json_is_number(json_object_get(query->request, "cadence_ns")),
				  err);
}

static json_t *
answer_start(void *state, struct query *query)
{
	struct matrix_service *service = state;
	const struct setup *setup = service->setup;
	struct start start = {.settings = MATRIX_SETTINGS_DEFAULT,
			      .survey.watch_ms = CHECK_WATCH_MS};
	struct error err;
	json_t *refusal;

	if (fields_read(query->request, start_fields, &start, &err) < 0)
		return reply_bad_request(&err);
	if (check_rights(query, &start.settings, &err) < 0)
		return reply_error("forbidden", "%s", err.text);
	if (matrix_settings_check(&start.settings, &err) < 0)
		return reply_bad_request(&err);
	if (service->start.query != NULL ||
	    (service->matrix != NULL && matrix_is_running(service->matrix)))
		return reply_error("busy", "this node is already leading a matrix; follow it with "
					   "sonde matrix --attach, or end it with --cancel");
	if (service->planner.worker == NULL &&
	    loop_worker_start(&service->planner, setup->loop, "sonde-matrix", NULL, &err) < 0)
		return reply_error("failed", "%s", err.text);
	if (start.settings.parallel == 0 &&
	    endpoint_on_loopback(&setup->plan.members.list[setup->plan.self].address))
		start.settings.parallel = PAIRS_PER_SHARED_CPU * get_nprocs();
	refusal = survey_fleet(service->remote, &start.survey, take_surveys, service);
	start.query = refusal == NULL ? query : NULL;
	start.asked_ns = local_now(setup);
	start.asked_wall_ns = clock_ns(CLOCK_REALTIME);
	start.run_id = setup->boot_id ^ start.asked_wall_ns;
	service->start = start;
	return refusal;
}

/* NULL if the request means the run that is kept. */
static json_t *
refuse_unknown_run(const struct matrix *matrix, const json_t *request)
{
	struct selection selection = {0};
	struct error err;

	if (fields_read(request, run_fields, &selection, &err) < 0)
		return reply_error("bad_request",
				   "\"run\" must be the text that matrix_start gave");
	if (matrix == NULL)
		return reply_error("no_matrix", "no matrix has been started on this node");
	if (selection.run != NULL && strcmp(selection.run, matrix_id(matrix)) != 0)
		return reply_error("no_matrix", "a later matrix has taken that one's place");
	return NULL;
}

static json_t *
answer_status(void *state, struct query *query)
{
	const struct matrix_service *service = state;
	json_t *refusal = refuse_unknown_run(service->matrix, query->request);
	struct selection selection = {.cursor = -1};
	int64_t now_ns = local_now(service->setup);
	struct error err;

	if (refusal != NULL)
		return refusal;
	if (fields_read(query->request, status_fields, &selection, &err) < 0)
		return reply_bad_request(&err);
	if (selection.cursor < 0)
		return matrix_progress(service->matrix, now_ns);
	return matrix_page(service->matrix, selection.cursor, CELLS_PER_PAGE, now_ns);
}

static json_t *
answer_cancel(void *state, struct query *query)
{
	const struct matrix_service *service = state;
	json_t *refusal = refuse_unknown_run(service->matrix, query->request);

	if (refusal != NULL)
		return refusal;
	if (query->client->uid != service->owner && query->client->uid != 0)
		return reply_error("forbidden", "another user started this matrix");
	matrix_cancel(service->matrix, local_now(service->setup));
	return matrix_progress(service->matrix, local_now(service->setup));
}

static const struct query_type types[] = {
	{"matrix_start", start_fields, false, answer_start},
	{"matrix_status", status_fields, true, answer_status},
	{"matrix_cancel", run_fields, false, answer_cancel},
	{0},
};

static void
on_close(void *state, struct query_client *client)
{
	struct matrix_service *service = state;

	if (service->client != client)
		return;
	service->client = NULL;
	matrix_cancel(service->matrix, local_now(service->setup));
}

static void
tick(void *state, int64_t now_ns)
{
	struct matrix_service *service = state;

	if (service->matrix != NULL)
		matrix_tick(service->matrix, now_ns);
}

/* No run is under way, since remote_abandon() has failed its orders and refuses more. */
static void
stop(void *state)
{
	struct matrix_service *service = state;

	loop_worker_stop(&service->planner);
	matrix_destroy(service->matrix);
	g_free(service);
}

void
matrix_service_start(struct services *services, struct remote *remote)
{
	struct matrix_service *service = g_new(struct matrix_service, 1);

	*service = (struct matrix_service){services->setup, remote};
	services_add(services, &(struct service){service, stop, tick});
	query_register(&services->queries, types, service, on_close);
}
