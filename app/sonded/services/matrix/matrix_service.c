/* SPDX-License-Identifier: BSD-3-Clause */
/* The queries that start, poll and cancel a matrix. A node leads one, and keeps the last. */
#include "sonded/services/matrix/matrix_service.h"

#include <glib.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

#include "base/phrase.h"
#include "sonded/services/health/check_service.h"
#include "sonded/services/matrix/matrix_run.h"

#define CHECK_WATCH_MS 250
#define CELLS_PER_PAGE 1000
/* Nodes on loopback share this machine, and a whole round would time their exchanges out. */
#define PAIRS_PER_SHARED_CPU 4

struct matrix_service {
	const struct setup *setup;
	struct remote *remote;
	struct query *starting; /* while the check runs */
	int64_t asked_ns;
	struct matrix_run *run;
	uid_t owner;
	struct query_client *client; /* whose end cancels the run; NULL if that is detached */
};

static int
start_run(struct matrix_service *service, struct query *query, json_t *check, struct error *err)
{
	const struct plan *plan = &service->setup->plan;
	bool attached = query->client->lasting && !flag_of(query->request, "detach");
	struct matrix_settings settings;
	struct matrix_run *run;
	int rc = matrix_settings_read(query->request, &settings, err);

	if (settings.parallel == 0 && member_on_loopback(&plan->members.list[plan->self]))
		settings.parallel = PAIRS_PER_SHARED_CPU * get_nprocs();
	if (rc < 0 || (rc = matrix_run_start(service->setup, service->remote, &settings, check,
					     service->asked_ns, &run, err)) < 0)
		return rc;
	matrix_run_forget(service->run);
	service->run = run;
	service->owner = query->client->uid;
	service->client = attached ? query->client : NULL;
	return 0;
}

static void
finish_starting(void *state, json_t *surveys)
{
	struct matrix_service *service = state;
	struct query *query = service->starting;
	json_t *check = fabric_judge(surveys);
	struct error err = {"the client has gone"};

	service->starting = NULL;
	if (reply_is_error(check)) {
		query_finish(query, json_incref(check));
	} else if (query->client == NULL || start_run(service, query, check, &err) < 0) {
		query_finish(query, reply_bad_request(&err));
	} else {
		query_finish(query, matrix_run_describe(service->run));
	}
	json_decref(check);
	json_decref(surveys);
}

static json_t *
answer_start(void *state, struct query *query)
{
	struct matrix_service *service = state;
	struct matrix_settings settings;
	struct error err;
	json_t *refusal;
	bool detach;

	if (matrix_settings_read(query->request, &settings, &err) < 0 ||
	    request_flag(query->request, "detach", &detach, &err) < 0)
		return reply_bad_request(&err);
	if (service->starting != NULL ||
	    (service->run != NULL && matrix_run_is_running(service->run)))
		return reply_error("busy", "this node is already leading a matrix; follow it with "
					   "sonde matrix --attach, or end it with --cancel");
	refusal = fabric_survey(service->remote, query->request, CHECK_WATCH_MS, finish_starting,
				service);
	service->starting = refusal == NULL ? query : NULL;
	service->asked_ns = local_now(service->setup);
	return refusal;
}

/* NULL if the request means the run that is kept. */
static json_t *
refuse_unknown_run(const struct matrix_run *run, const json_t *request)
{
	const json_t *id = json_object_get(request, "run");

	if (id != NULL && !json_is_null(id) && !json_is_string(id))
		return reply_error("bad_request",
				   "\"run\" must be the text that matrix_start gave");
	if (run == NULL)
		return reply_error("no_matrix", "no matrix has been started on this node");
	if (json_is_string(id) && !json_equal(id, matrix_run_id(run)))
		return reply_error("no_matrix", "a later matrix has taken that one's place");
	return NULL;
}

static json_t *
answer_status(void *state, struct query *query)
{
	const struct matrix_run *run = ((struct matrix_service *)state)->run;
	json_t *reply = refuse_unknown_run(run, query->request), *cells;
	int64_t cursor = -1;
	struct error err;

	if (run == NULL || reply != NULL)
		return reply;
	if (request_integer(query->request, "cursor", 0, MATRIX_PAIRS_MAX, &cursor, &err) < 0)
		return reply_bad_request(&err);
	reply = cursor > 0 ? reply_success() : matrix_run_describe(run);
	if (cursor == 0)
		matrix_describe_ports(matrix_run_matrix(run), reply);
	if (cursor >= 0) {
		cells = json_array();
		cursor = matrix_list_cells(matrix_run_matrix(run), cursor, CELLS_PER_PAGE, cells);
		json_object_set_new(reply, "cells", cells);
		json_object_set_new(reply, "cursor", integer_if(cursor > 0, cursor));
	}
	return reply;
}

static json_t *
answer_cancel(void *state, struct query *query)
{
	const struct matrix_service *service = state;
	struct matrix_run *run = service->run;
	json_t *refusal = refuse_unknown_run(run, query->request);

	if (run == NULL || refusal != NULL)
		return refusal;
	if (query->client->uid != service->owner && query->client->uid != 0)
		return reply_error("forbidden", "another user started this matrix");
	matrix_run_end(run, RUN_CANCELLED);
	return matrix_run_describe(run);
}

static const struct query_type types[] = {
	{"matrix_start",
	 (const char *const[]){"nodes", "pattern", "servers", "exchanges", "cadence_ns",
			       "threshold_ns", "max_loss", "timeout_ms", "watch_ms", "parallel",
			       "detach", NULL},
	 false, answer_start},
	{"matrix_status", (const char *const[]){"run", "cursor", NULL}, true, answer_status},
	{"matrix_cancel", (const char *const[]){"run", NULL}, false, answer_cancel},
	{0},
};

static void
on_close(void *state, struct query_client *client)
{
	struct matrix_service *service = state;

	if (service->client != client)
		return;
	service->client = NULL;
	matrix_run_end(service->run, RUN_CANCELLED);
}

static void
tick(void *state, int64_t now_ns)
{
	struct matrix_run *run = ((struct matrix_service *)state)->run;

	if (run != NULL)
		matrix_run_tick(run, now_ns);
}

static void
stop(void *state)
{
	matrix_run_forget(((struct matrix_service *)state)->run);
	g_free(state);
}

void
matrix_service_start(struct services *services, struct remote *remote)
{
	struct matrix_service *service = g_new(struct matrix_service, 1);

	*service = (struct matrix_service){services->setup, remote};
	services_add(services, &(struct service){service, stop, tick});
	query_register(&services->queries, types, service, on_close);
}
