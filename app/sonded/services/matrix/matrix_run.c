/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/matrix/matrix_run.h"

#include <stdlib.h>

#include "base/phrase.h"
#include "sonded/services/remote.h"

#define REPLY_GRACE_NS NS_PER_S

static const char *const run_state_names[] = {"running", "completed", "timed_out", "cancelled"};

/*
 * A round, or as much of one as may run at once. Batches that are under way have no host in common.
 */
struct batch {
	struct matrix_task *tasks;
	size_t awaited; /* hosts; 0 while the batch is not under way */
};

/* One host's part in a batch. Its tasks are none if it only answers probes. */
struct share {
	struct matrix_run *run;
	struct batch *batch; /* NULL while the host is free */
	const struct matrix_task *tasks;
	size_t task_count;
	bool awaited;
	json_t *reply; /* kept until the batch ends, for its clock */
};

struct matrix_run {
	const struct setup *setup;
	struct remote *remote;
	json_t *id;
	struct matrix *matrix;
	int64_t exchanges, cadence_ns;
	enum run_state state;
	int64_t started_ns, deadline_ns, ended_ns;
	bool forgotten; /* it lives on only for the answers that are still due */
	size_t awaited;
	const struct matrix_task *next_tasks; /* they wait for their hosts */
	size_t next_count, batch_count;
	struct batch *batches;
	struct share shares[];
};

#define FOR_EACH_SHARE(each, run)                                                                  \
	for (struct share * (each) = (run)->shares;                                                \
	     (each) < (run)->shares + matrix_host_count((run)->matrix); (each)++)

/* Two hosts that probe each other need one connection, and a handshake costs as much as a burst. */
static bool
peer_calls(const struct matrix_run *run, const struct matrix_task *task)
{
	const struct share *peer = &run->shares[task->peer_host];

	for (size_t i = 0; task->peer_host < task->host && i < peer->task_count; i++)
		if (peer->tasks[i].peer_host == task->host)
			return true;
	return false;
}

static bool
order(struct matrix_run *run, const struct share *share, size_t task_count, remote_reply_sink *sink)
{
	json_t *pairs = json_array();
	json_t *request = OBJECT({"type", json_string("measure")}, {"run", json_incref(run->id)},
				 {"exchanges", json_integer(run->exchanges)},
				 {"cadence_ns", json_integer(run->cadence_ns)}, {"pairs", pairs});
	bool asked;

	for (const struct matrix_task *task = share->tasks; task_count-- > 0; task++)
		json_array_append_new(pairs,
				      json_pack("[sssbb]", task->port, task->peer, task->peer_port,
						peer_calls(run, task), task->hasty));
	asked = remote_ask(run->remote, matrix_host_name(run->matrix, share - run->shares), request,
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

	*timescale_id = id_from_json(json_object_get(clock, "timescale_id"));
	return offset_from_json(json_object_get(clock, "cluster"), cluster);
}

static void
take_result(struct matrix_run *run, const struct matrix_task *task, const json_t *result)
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
					     run->setup->config.fit.max_wander_ppb_per_s);
	matrix_fill(run->matrix, task->cell, &cell);
}

static void
take_results(struct matrix_run *run, const struct share *share)
{
	const json_t *error = json_object_get(share->reply, "error");
	const json_t *results = json_object_get(share->reply, "results");

	/* Its pairs stay unmeasured, and so get further attempts. */
	if (share->reply == NULL || text_is(share->reply, "code", "busy"))
		return;
	if (json_is_string(error))
		matrix_lose_host(run->matrix, share - run->shares, json_string_value(error));
	for (size_t i = 0; i < share->task_count; i++)
		take_result(run, &share->tasks[i], error ?: json_array_get(results, i));
}

static void
close_batch(struct matrix_run *run, struct batch *batch)
{
	FOR_EACH_SHARE(share, run)
		if (share->batch == batch)
			take_results(run, share);
	FOR_EACH_SHARE(share, run)
		if (share->batch == batch) {
			json_decref(share->reply);
			*share = (struct share){.run = run};
		}
	free(batch->tasks);
	batch->tasks = NULL;
}

void
matrix_run_end(struct matrix_run *run, enum run_state state)
{
	if (run->state != RUN_RUNNING)
		return;
	run->state = state;
	run->ended_ns = local_now(run->setup);
	FOR_EACH_SHARE(share, run)
		if (share->awaited)
			order(run, share, 0, ignore_answer);
	for (size_t i = 0; i < run->batch_count; i++)
		close_batch(run, &run->batches[i]);
}

void
matrix_run_tick(struct matrix_run *run, int64_t now_ns)
{
	if (now_ns >= run->deadline_ns)
		matrix_run_end(run, RUN_TIMED_OUT);
}

void
matrix_run_forget(struct matrix_run *run)
{
	if (run == NULL)
		return;
	matrix_run_end(run, RUN_CANCELLED);
	run->forgotten = true;
	if (run->awaited > 0)
		return;
	matrix_destroy(run->matrix);
	json_decref(run->id);
	free(run->batches);
	free(run);
}

static void advance(struct matrix_run *run);

static void
take_answer(void *context, UNUSED const char *node, json_t *reply)
{
	struct share *share = context;
	struct matrix_run *run = share->run;

	run->awaited--;
	if (run->state != RUN_RUNNING) {
		json_decref(reply);
		if (run->forgotten)
			matrix_run_forget(run);
		return;
	}
	share->awaited = false;
	share->reply = reply;
	if (--share->batch->awaited > 0)
		return;
	close_batch(run, share->batch);
	advance(run);
}

/* Hosts that only answer probes are asked too, so that one which has stalled is found out. */
static void
start_batch(struct matrix_run *run, struct batch *batch)
{
	size_t count = run->next_count;

	run->next_count = 0;
	batch->tasks = calloc(count, sizeof(*batch->tasks));
	for (size_t i = 0; batch->tasks != NULL && i < count; i++) {
		struct share *share = &run->shares[run->next_tasks[i].host];

		batch->tasks[i] = run->next_tasks[i];
		if (share->task_count++ == 0)
			share->tasks = &batch->tasks[i];
		share->batch = run->shares[batch->tasks[i].peer_host].batch = batch;
	}
	FOR_EACH_SHARE(share, run) {
		if (share->batch != batch)
			continue;
		share->awaited = order(run, share, share->task_count, take_answer);
		batch->awaited += share->awaited;
		for (size_t i = 0; !share->awaited && i < share->task_count; i++)
			matrix_fail(run->matrix, share->tasks[i].cell,
				    "the leading node is too busy");
	}
	run->awaited += batch->awaited;
	/* Nobody can be asked while the daemon stops, and later rounds would fare no better. */
	if (batch->awaited == 0)
		matrix_run_end(run, RUN_CANCELLED);
}

static struct batch *
vacant_batch(struct matrix_run *run)
{
	for (size_t i = 0; i < run->batch_count; i++)
		if (run->batches[i].awaited == 0)
			return &run->batches[i];
	return NULL;
}

static bool
next_hosts_are_free(const struct matrix_run *run)
{
	for (size_t i = 0; i < run->next_count; i++)
		if (run->shares[run->next_tasks[i].host].batch != NULL ||
		    run->shares[run->next_tasks[i].peer_host].batch != NULL)
			return false;
	return true;
}

static void
advance(struct matrix_run *run)
{
	struct batch *batch;

	while (run->state == RUN_RUNNING && (batch = vacant_batch(run)) != NULL) {
		if (run->next_count == 0)
			run->next_count =
				matrix_next_round(run->matrix, run->awaited > 0, &run->next_tasks);
		if (run->next_count == 0 && run->awaited == 0)
			matrix_run_end(run, RUN_COMPLETED);
		else if (run->next_count == 0 || !next_hosts_are_free(run))
			return;
		else if (local_now(run->setup) >= run->deadline_ns)
			matrix_run_end(run, RUN_TIMED_OUT);
		else
			start_batch(run, batch);
	}
}

int
matrix_run_start(const struct setup *setup, struct remote *remote,
		 const struct matrix_settings *settings, json_t *check, int64_t asked_ns,
		 struct matrix_run **started, struct error *err)
{
	struct matrix_run *run;
	struct matrix *matrix;
	struct batch *batches;
	int rc = matrix_create(settings, check, &matrix, err);

	if (rc < 0)
		return rc;
	run = calloc(1, sizeof(*run) + matrix_host_count(matrix) * sizeof(run->shares[0]));
	batches = calloc(matrix_rounds_at_once(matrix), sizeof(*batches));
	if (run == NULL || batches == NULL) {
		free(run);
		free(batches);
		matrix_destroy(matrix);
		return error_no_memory(err);
	}
	*run = (struct matrix_run){
		.setup = setup,
		.remote = remote,
		.id = id_to_json(setup->boot_id ^ clock_ns(CLOCK_REALTIME)),
		.matrix = matrix,
		.exchanges = settings->exchanges,
		.cadence_ns = settings->cadence_ns,
		.started_ns = asked_ns,
		.deadline_ns = asked_ns + settings->timeout_ms * NS_PER_MS,
		.batch_count = matrix_rounds_at_once(matrix),
		.batches = batches,
	};
	FOR_EACH_SHARE(share, run)
		share->run = run;
	advance(run);
	*started = run;
	return 0;
}

bool
matrix_run_is_running(const struct matrix_run *run)
{
	return run->state == RUN_RUNNING;
}

const json_t *
matrix_run_id(const struct matrix_run *run)
{
	return run->id;
}

const struct matrix *
matrix_run_matrix(const struct matrix_run *run)
{
	return run->matrix;
}

json_t *
matrix_run_describe(const struct matrix_run *run)
{
	bool running = run->state == RUN_RUNNING;
	int64_t until_ns = running ? local_now(run->setup) : run->ended_ns;
	json_t *reply = OBJECT({"status", json_string("success")}, {"run", json_incref(run->id)},
			       {"state", json_string(run_state_names[run->state])},
			       {"elapsed_ns", json_integer(until_ns - run->started_ns)});

	matrix_describe_progress(run->matrix, running, reply);
	return reply;
}
