/* SPDX-License-Identifier: BSD-3-Clause */
/* The queries that start, poll and cancel a matrix. A node leads one at a time, and keeps the last.
 */
#include <stdlib.h>
#include <sys/sysinfo.h>

#include "fabric_queries.h"
#include "feature.h"
#include "matrix.h"
#include "phrase.h"
#include "query.h"

#define CHECK_WATCH_MS 250
#define REPLY_GRACE_NS NS_PER_S
#define CELLS_PER_PAGE 1000
/* Nodes on loopback share this machine, and a whole round at once would time their exchanges out.
 */
#define PAIRS_PER_SHARED_CPU 4

enum run_state {
	RUN_RUNNING,
	RUN_COMPLETED,
	RUN_TIMED_OUT,
	RUN_CANCELLED,
};

static const char *const run_state_names[] = {"running", "completed", "timed_out", "cancelled"};

/* One host's part in a round. Its tasks are none if it only answers probes. */
struct share {
	struct run *run;
	const struct matrix_task *tasks;
	size_t task_count;
	bool involved, awaited;
	json_t *reply; /* kept until the round ends, for its clock */
};

struct run {
	struct daemon *daemon;
	json_t *id;
	struct matrix *matrix;
	int64_t exchanges, cadence_ns;
	enum run_state state;
	int64_t started_ns, deadline_ns, ended_ns;
	uid_t owner;
	struct query_client *client; /* whose end cancels it; NULL if it is detached */
	bool forgotten;              /* it lives on only for the answers that are still due */
	size_t awaited;
	struct share shares[];
};

struct matrix_service {
	struct daemon *daemon;
	struct query *starting; /* while the check runs */
	int64_t asked_ns;
	struct run *run;
};

static void
forget_run(struct run *run)
{
	if (run == NULL)
		return;
	run->forgotten = true;
	if (run->awaited > 0)
		return;
	matrix_destroy(run->matrix);
	json_decref(run->id);
	free(run);
}

static bool
order(struct run *run, const struct share *share, size_t task_count, remote_reply_sink *sink)
{
	json_t *pairs = json_array();
	json_t *request = OBJECT({"type", json_string("measure")}, {"run", json_incref(run->id)},
				 {"exchanges", json_integer(run->exchanges)},
				 {"cadence_ns", json_integer(run->cadence_ns)}, {"pairs", pairs});
	bool asked;

	for (const struct matrix_task *task = share->tasks; task_count-- > 0; task++)
		json_array_append_new(pairs,
				      json_pack("[sss]", task->port, task->peer, task->peer_port));
	asked = remote_ask(run->daemon, matrix_host_name(run->matrix, share - run->shares), request,
			   run->exchanges * run->cadence_ns + MATRIX_GRACE_NS + REPLY_GRACE_NS,
			   sink, (void *)share);
	json_decref(request);
	return asked;
}

static void
ignore_answer(UNUSED void *context, UNUSED const char *node, json_t *reply)
{
	json_decref(reply);
}

static bool
read_clock(const struct share *share, struct offset *cluster, uint64_t *timescale_id)
{
	const json_t *clock = json_object_get(share->reply, "clock");

	*timescale_id = record_id_from_json(json_object_get(clock, "timescale_id"));
	return offset_from_json(json_object_get(clock, "cluster"), cluster);
}

static void
take_result(struct run *run, const struct matrix_task *task, const json_t *result)
{
	uint64_t src_timescale, dst_timescale;
	struct matrix_cell cell;
	struct offset src, dst;

	if (!matrix_cell_unpack(result, &cell)) {
		matrix_fail(run->matrix, task->cell, json_string_value(result));
		return;
	}
	if (read_clock(&run->shares[task->host], &src, &src_timescale) &&
	    read_clock(&run->shares[task->peer_host], &dst, &dst_timescale) &&
	    src_timescale == dst_timescale)
		matrix_cell_use_cluster_time(&cell, &src, &dst,
					     run->daemon->config.fit.max_wander_ppb_per_s);
	matrix_fill(run->matrix, task->cell, &cell);
}

static void
close_round(struct run *run)
{
	struct share *end = run->shares + matrix_host_count(run->matrix);

	for (const struct share *share = run->shares; share < end; share++) {
		const json_t *error = json_object_get(share->reply, "error");
		const json_t *results = json_object_get(share->reply, "results");

		/* Its pairs stay unmeasured, and so get further attempts. */
		if (text_is(share->reply, "code", "busy"))
			continue;
		if (json_is_string(error))
			matrix_lose_host(run->matrix, share - run->shares,
					 json_string_value(error));
		for (size_t i = 0; share->reply != NULL && i < share->task_count; i++)
			take_result(run, &share->tasks[i], error ?: json_array_get(results, i));
	}
	for (struct share *share = run->shares; share < end; share++) {
		json_decref(share->reply);
		share->reply = NULL;
	}
}

static void
end_run(struct run *run, enum run_state state)
{
	if (run == NULL || run->state != RUN_RUNNING)
		return;
	close_round(run);
	run->state = state;
	run->ended_ns = daemon_now(run->daemon);
	run->client = NULL;
	for (uint32_t host = 0; host < matrix_host_count(run->matrix); host++)
		if (run->shares[host].awaited)
			order(run, &run->shares[host], 0, ignore_answer);
}

static void advance(struct run *run);

static void
take_answer(void *context, UNUSED const char *node, json_t *reply)
{
	struct share *share = context;
	struct run *run = share->run;

	share->awaited = false;
	run->awaited--;
	if (run->state == RUN_RUNNING)
		share->reply = reply;
	else
		json_decref(reply);
	if (run->forgotten)
		forget_run(run);
	else
		advance(run);
}

/* Hosts that only answer probes are asked too, so that one which has stalled is found out. */
static void
start_round(struct run *run, const struct matrix_task *tasks, size_t count)
{
	uint32_t hosts = matrix_host_count(run->matrix);

	for (uint32_t host = 0; host < hosts; host++)
		run->shares[host] = (struct share){.run = run};
	for (const struct matrix_task *task = tasks; task < tasks + count; task++) {
		struct share *share = &run->shares[task->host];

		if (share->task_count++ == 0)
			share->tasks = task;
		share->involved = run->shares[task->peer_host].involved = true;
	}
	for (struct share *share = run->shares; share < run->shares + hosts; share++) {
		share->awaited =
			share->involved && order(run, share, share->task_count, take_answer);
		run->awaited += share->awaited;
		for (size_t i = 0; !share->awaited && i < share->task_count; i++)
			matrix_fail(run->matrix, share->tasks[i].cell,
				    "the leading node is too busy");
	}
}

static void
advance(struct run *run)
{
	while (run->state == RUN_RUNNING && run->awaited == 0) {
		const struct matrix_task *tasks;
		size_t count;

		close_round(run);
		count = matrix_next_round(run->matrix, &tasks);
		if (count == 0)
			end_run(run, RUN_COMPLETED);
		else if (daemon_now(run->daemon) >= run->deadline_ns)
			end_run(run, RUN_TIMED_OUT);
		else
			start_round(run, tasks, count);
	}
}

static json_t *
describe_run(const struct run *run)
{
	bool running = run->state == RUN_RUNNING;
	int64_t until_ns = running ? daemon_now(run->daemon) : run->ended_ns;
	json_t *reply = OBJECT({"status", json_string("success")}, {"run", json_incref(run->id)},
			       {"state", json_string(run_state_names[run->state])},
			       {"elapsed_ns", json_integer(until_ns - run->started_ns)});

	matrix_describe_progress(run->matrix, running, reply);
	return reply;
}

static int
create_run(struct matrix_service *service, struct query *query, json_t *check, struct error *err)
{
	const struct plan *plan = &service->daemon->plan;
	struct matrix_settings settings;
	struct matrix *matrix;
	struct run *run;
	int rc = matrix_settings_read(query->request, &settings, err);

	if (settings.parallel == 0 && member_on_loopback(&plan->members.list[plan->self]))
		settings.parallel = PAIRS_PER_SHARED_CPU * get_nprocs();
	if (rc < 0 || (rc = matrix_create(&settings, check, &matrix, err)) < 0)
		return rc;
	run = calloc(1, sizeof(*run) + matrix_host_count(matrix) * sizeof(run->shares[0]));
	if (run == NULL) {
		matrix_destroy(matrix);
		return error_no_memory(err);
	}
	*run = (struct run){
		.daemon = service->daemon,
		.id = record_id_to_json(service->daemon->boot_id ^ clock_ns(CLOCK_REALTIME)),
		.matrix = matrix,
		.exchanges = settings.exchanges,
		.cadence_ns = settings.cadence_ns,
		.started_ns = service->asked_ns,
		.deadline_ns = service->asked_ns + settings.timeout_ms * NS_PER_MS,
		.owner = query->client->uid,
		.client = flag_of(query->request, "detach") ? NULL : query->client,
	};
	forget_run(service->run);
	service->run = run;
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
	} else if (query->client == NULL || create_run(service, query, check, &err) < 0) {
		query_finish(query, reply_bad_request(&err));
	} else {
		advance(service->run);
		query_finish(query, describe_run(service->run));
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
	    (service->run != NULL && service->run->state == RUN_RUNNING))
		return reply_error("busy", "this node is already leading a matrix; follow it with "
					   "sonde matrix --attach, or end it with --cancel");
	refusal = fabric_survey(service->daemon, query->request, CHECK_WATCH_MS, finish_starting,
				service);
	service->starting = refusal == NULL ? query : NULL;
	service->asked_ns = daemon_now(service->daemon);
	return refusal;
}

/* NULL if the request means the run that is kept. */
static json_t *
refuse_unknown_run(const struct run *run, const json_t *request)
{
	const json_t *id = json_object_get(request, "run");

	if (run == NULL)
		return reply_error("no_matrix", "no matrix has been started on this node");
	if (json_is_string(id) && !json_equal(id, run->id))
		return reply_error("no_matrix", "a later matrix has taken that one's place");
	return NULL;
}

static json_t *
answer_status(void *state, struct query *query)
{
	const struct run *run = ((struct matrix_service *)state)->run;
	json_t *reply = refuse_unknown_run(run, query->request), *cells;
	int64_t cursor = -1;
	struct error err;

	if (run == NULL || reply != NULL)
		return reply;
	if (request_integer(query->request, "cursor", 0, MATRIX_PAIRS_MAX, &cursor, &err) < 0)
		return reply_bad_request(&err);
	reply = cursor > 0 ? reply_success() : describe_run(run);
	if (cursor == 0)
		matrix_describe_ports(run->matrix, reply);
	if (cursor >= 0) {
		cells = json_array();
		cursor = matrix_list_cells(run->matrix, cursor, CELLS_PER_PAGE, cells);
		json_object_set_new(reply, "cells", cells);
		json_object_set_new(reply, "cursor", integer_if(cursor > 0, cursor));
	}
	return reply;
}

static json_t *
answer_cancel(void *state, struct query *query)
{
	struct run *run = ((struct matrix_service *)state)->run;
	json_t *refusal = refuse_unknown_run(run, query->request);

	if (run == NULL || refusal != NULL)
		return refusal;
	if (query->client->uid != run->owner && query->client->uid != 0)
		return reply_error("forbidden", "another user started this matrix");
	end_run(run, RUN_CANCELLED);
	return describe_run(run);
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
	struct run *run = ((struct matrix_service *)state)->run;

	if (run != NULL && run->client == client && client->lasting)
		end_run(run, RUN_CANCELLED);
	else if (run != NULL && run->client == client)
		run->client = NULL;
}

static void
tick(void *state, int64_t now_ns)
{
	struct run *run = ((struct matrix_service *)state)->run;

	if (run != NULL && now_ns >= run->deadline_ns)
		end_run(run, RUN_TIMED_OUT);
}

static void
stop(void *state)
{
	end_run(((struct matrix_service *)state)->run, RUN_CANCELLED);
	forget_run(((struct matrix_service *)state)->run);
	free(state);
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	struct matrix_service *service = calloc(1, sizeof(*service));
	int rc;

	if (service == NULL)
		return error_no_memory(err);
	service->daemon = daemon;
	rc = query_register(daemon, types, service, on_close, err);
	if (rc < 0)
		free(service);
	else
		*state = service;
	return rc;
}

const struct feature matrix_service_feature = {.start = start, .stop = stop, .tick = tick};
