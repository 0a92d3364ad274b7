/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/overview/overview.h"

#include "base/vector.h"
#include "sonded/control/loop_worker.h"

#define JOBS_WAITING_MAX 4096
/* A page may exceed this by one host's statuses, and still fits a message. */
#define PAGE_BYTES (2 << 20)
#ifndef JANSSON_THREAD_SAFE_REFCOUNT
#error "workers share lists of faults with the control core, and nobody changes those"
#endif

struct registration {
	const struct fleet_question *question;
	void *state;
};

struct job {
	struct lane *lane;
	struct registration registration;
	json_t *request, *reply;
	bool has_snapshot;
	struct snapshot snapshot;
	struct waiter {
		answer_sink *sink;
		void *context;
	} * waiters; /* a vector */
	size_t waiter_count;
};

/* Jobs wait here and not in the worker, since a snapshot would grow old and keep much memory. */
struct lane {
	struct overview *overview;
	struct loop_worker worker; /* started when it is first needed */
	GQueue waiting;
	bool is_working;
};

struct overview {
	const struct setup *setup;
	const struct node *node;
	const struct channel *channel;
	struct registration *registrations; /* a vector */
	size_t registration_count;
	struct lane lanes[3]; /* by lane_of() */
	bool is_draining;
	json_t *open_faults;
};

#define FIELD(member, kind)                                                                        \
	FIELD_OF(#member, kind, struct status_request, member), .unset = UNSET_OMITTED

const struct field status_request_fields[] = {
	{FIELD(parts, INTEGER), .most = PART(STATUS_PARTS) - 1},
	{FIELD(nodes, JSON)},
	{FIELD(cursor, INTEGER), .most = MEMBERS_MAX},
	{FIELD(question, TEXT)},
	{FIELD(request, JSON)},
	{0},
};

static size_t
lane_of(const struct fleet_question *question)
{
	return question->is_urgent ? 2 : question->at_reference;
}

void
overview_register(struct overview *overview, const struct fleet_question *question, void *state)
{
	*APPEND(overview->registrations, overview->registration_count) =
		(struct registration){question, state};
}

static struct registration
registration_of(const struct overview *overview, const char *name)
{
	for (size_t i = 0; i < overview->registration_count; i++)
		if (g_strcmp0(overview->registrations[i].question->name, name) == 0)
			return overview->registrations[i];
	return (struct registration){0};
}

const struct fleet_question *
overview_find(const struct overview *overview, const char *name)
{
	return registration_of(overview, name).question;
}

struct snapshot_source
overview_source(const struct overview *overview)
{
	return (struct snapshot_source){overview->node, &overview->setup->plan,
					channel_complaints(overview->channel),
					local_now(overview->setup)};
}

bool
overview_is_reference(const struct overview *overview)
{
	return node_reference(overview->node) == overview->setup->plan.self;
}

json_t *
overview_open_faults(const struct overview *overview)
{
	return overview_is_reference(overview) ? overview->open_faults : NULL;
}

void
overview_set_open_faults(struct overview *overview, json_t *faults)
{
	json_decref(overview->open_faults);
	overview->open_faults = faults;
}

/*
 * Adds the members from number `first` on, until it has `most_bytes`. Returns the number to go on
 * from, or 0 at the end. Names in `nodes` that only the asker knows are passed over.
 */
static uint32_t
add_held(const struct overview *overview, struct snapshot *snapshot, const json_t *nodes,
	 uint32_t first, size_t most_bytes)
{
	struct snapshot_source source = overview_source(overview);
	const struct members *members = &source.plan->members;
	g_autofree bool *named = NULL;
	size_t bytes = 0;

	if (nodes != NULL && !json_is_null(nodes)) {
		g_autofree uint32_t *chosen = NULL;
		struct error ignored;
		size_t count;

		members_choose(members, nodes, &chosen, &count, &ignored);
		named = g_new0(bool, members->count);
		for (size_t i = 0; i < count; i++)
			named[chosen[i]] = true;
	}
	snapshot_set_reference(snapshot, overview->setup->config.name);
	for (uint32_t i = first; i < members->count; i++) {
		if (named != NULL ? !named[i] : !member_is_shown(&members->list[i]))
			continue;
		if (bytes >= most_bytes)
			return i;
		snapshot_add_held(snapshot, &source, i);
		bytes += snapshot_host_bytes(&snapshot->hosts[snapshot->count - 1]);
	}
	return 0;
}

static json_t *
not_reference(void)
{
	return reply_error("not_reference", "this node is not the reference");
}

static void
work(void *context)
{
	struct job *job = context;

	snapshot_settle(&job->snapshot);
	job->reply = job->registration.question->answer(job->registration.state, &job->snapshot,
							job->request);
	snapshot_free(&job->snapshot);
}

static void
finish(struct job *job, json_t *reply)
{
	for (size_t i = 0; i < job->waiter_count; i++)
		job->waiters[i].sink(job->waiters[i].context, json_copy(reply));
	json_decref(reply);
	json_decref(job->request);
	snapshot_free(&job->snapshot);
	g_free(job->waiters);
	g_free(job);
}

static void start_next(struct lane *lane);

static void
on_worked(void *context)
{
	struct job *job = context;
	struct lane *lane = job->lane;

	lane->is_working = false;
	finish(job, job->reply);
	start_next(lane);
}

/* NULL, or an error reply. */
static json_t *
start(struct job *job)
{
	struct lane *lane = job->lane;
	const struct overview *overview = lane->overview;
	static const char *const threads[] = {"sonde-fleet", "sonde-diagnose", "sonde-place"};
	const char *thread = threads[lane_of(job->registration.question)];
	struct error err;

	if (overview->is_draining)
		return reply_error("stopping", "the daemon is stopping");
	if (!job->has_snapshot && !overview_is_reference(overview))
		return not_reference();
	if (lane->worker.worker == NULL &&
	    loop_worker_start(&lane->worker, overview->setup->loop, thread, NULL, &err) < 0)
		return reply_error("busy", "%s", err.text);
	if (!job->has_snapshot)
		add_held(overview, &job->snapshot, json_object_get(job->request, "nodes"), 0,
			 SIZE_MAX);
	job->snapshot.open_faults = json_incref(overview_open_faults(overview));
	job->snapshot.now_ns = local_now(overview->setup);
	lane->is_working = worker_submit(lane->worker.worker, &(struct task){work, on_worked, job});
	return lane->is_working ? NULL : reply_error("busy", "the worker takes no task");
}

static void
start_next(struct lane *lane)
{
	while (!lane->is_working && lane->waiting.length > 0) {
		struct job *job = g_queue_pop_head(&lane->waiting);
		json_t *refusal = start(job);

		if (refusal != NULL)
			finish(job, refusal);
	}
}

static struct job *
equal_job(const struct lane *lane, const struct fleet_question *question, const json_t *request)
{
	for (const GList *each = lane->waiting.head; each != NULL; each = each->next) {
		struct job *job = each->data;

		if (!job->has_snapshot && job->registration.question == question &&
		    json_equal(job->request, request))
			return job;
	}
	return NULL;
}

void
overview_answer(struct overview *overview, const struct fleet_question *question,
		const json_t *request, struct snapshot *snapshot, answer_sink *sink, void *context)
{
	struct lane *lane = &overview->lanes[lane_of(question)];
	struct job *job = snapshot == NULL ? equal_job(lane, question, request) : NULL;

	if (job == NULL && snapshot == NULL && lane->waiting.length >= JOBS_WAITING_MAX) {
		sink(context,
		     reply_error("busy",
				 "too many questions about the fleet wait for their answers"));
		return;
	}
	if (job == NULL) {
		job = g_new(struct job, 1);
		*job = (struct job){lane, registration_of(overview, question->name),
				    json_deep_copy(request), .has_snapshot = snapshot != NULL,
				    .snapshot.parts = question->parts};
		if (snapshot != NULL) {
			job->snapshot = *snapshot;
			*snapshot = (struct snapshot){snapshot->parts};
		}
		g_queue_push_tail(&lane->waiting, job);
	}
	*APPEND(job->waiters, job->waiter_count) = (struct waiter){sink, context};
	start_next(lane);
}

/* Frees the snapshot. */
static json_t *
reply_with(const struct overview *overview, struct snapshot *snapshot)
{
	g_autoptr(GBytes) packed = snapshot_pack(snapshot, local_now(overview->setup));
	json_t *reply = reply_success();

	payload_set(reply, blob_of(packed));
	snapshot_free(snapshot);
	return reply;
}

static json_t *
answer_own_status(void *overview, struct query *query)
{
	struct snapshot_source source = overview_source(overview);
	struct status_request asked = {0};
	struct snapshot snapshot = {0};
	struct error err;

	if (fields_read(query->request, status_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	snapshot.parts = asked.parts;
	snapshot_add_held(&snapshot, &source, source.plan->self);
	return reply_with(overview, &snapshot);
}

static json_t *
answer_held_statuses(void *overview, struct query *query)
{
	struct status_request asked = {0}, next = {0};
	struct snapshot snapshot = {0};
	struct error err;

	if (fields_read(query->request, status_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	if (!overview_is_reference(overview))
		return not_reference();
	snapshot.parts = asked.parts;
	next.cursor = add_held(overview, &snapshot, asked.nodes, asked.cursor, PAGE_BYTES);
	return fields_write(reply_with(overview, &snapshot), status_request_fields, &next);
}

static void
send_answer(void *query, json_t *reply)
{
	query_finish(query, reply);
}

static json_t *
answer_held_answer(void *overview, struct query *query)
{
	const struct fleet_question *question;
	struct status_request asked = {0};
	struct error err;

	if (fields_read(query->request, status_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	question = overview_find(overview, asked.question);
	if (question == NULL || !question->at_reference || !json_is_object(asked.request))
		return reply_error("bad_request", "the reference answers no such question");
	overview_answer(overview, question, asked.request, NULL, send_answer, query);
	return NULL;
}

void
overview_drain(struct overview *overview)
{
	overview->is_draining = true;
	for (size_t i = 0; i < ARRAY_SIZE(overview->lanes); i++)
		loop_worker_stop(&overview->lanes[i].worker);
}

static void
stop(void *state)
{
	struct overview *overview = state;

	overview_drain(overview);
	for (size_t i = 0; i < overview->registration_count; i++)
		if (overview->registrations[i].question->free_state != NULL)
			overview->registrations[i].question->free_state(
				overview->registrations[i].state);
	json_decref(overview->open_faults);
	g_free(overview->registrations);
	g_free(overview);
}

struct overview *
overview_start(struct services *services, const struct node *node, const struct channel *channel)
{
	static const struct query_type types[] = {
		{"own_status", status_request_fields, true, answer_own_status,
		 .daemons_only = true},
		{"held_statuses", status_request_fields, true, answer_held_statuses,
		 .daemons_only = true},
		{"held_answer", status_request_fields, true, answer_held_answer,
		 .daemons_only = true},
		{0},
	};
	struct overview *overview = g_new(struct overview, 1);

	*overview = (struct overview){services->setup, node, channel,
				      .lanes = {{overview}, {overview}, {overview}}};
	services_add(services, &(struct service){overview, stop});
	query_register(&services->queries, types, overview, NULL);
	return overview;
}
