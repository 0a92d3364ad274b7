/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/rail_inquiry.h"

#include "base/phrase.h"
#include "sched/alloc/allocator.h"
#include "sonded/services/scheduler/place_service.h"

/* Then it looks again at who the reference is. */
#define ATTEMPT_NS (2 * NS_PER_S)
/* Root may have twice as many. */
#define INQUIRIES_MAX 256

struct inquiry {
	struct rail_inquiries *inquiries;
	struct query *query;
	job_allocator *lend;
	struct job_share job;
	json_t *request;
	int64_t deadline_ns;
	bool is_asking;
	struct error obstacle; /* the latest */
};

struct rail_inquiries {
	const struct setup *setup;
	const struct node *node;
	struct remote *remote;
	GQueue all;
};

/* Takes over the refusal. Without one, the job is allocated. */
static void
finish(struct inquiry *inquiry, json_t *refusal)
{
	json_t *reply = refusal;

	if (reply == NULL && inquiry->query->client == NULL)
		reply = reply_error("stopping", "the client has gone");
	reply = reply ?: inquiry->lend(inquiry->query, &inquiry->job);
	if (reply != NULL)
		query_finish(inquiry->query, reply);
	g_queue_remove(&inquiry->inquiries->all, inquiry);
	fields_free(job_rails_fields, &inquiry->job.rails);
	json_decref(inquiry->request);
	g_free(inquiry);
}

static void
take_reply(void *context, const char *node, json_t *reply)
{
	struct inquiry *inquiry = context;
	struct job_rails rails = {0};
	struct error err;

	inquiry->is_asking = false;
	if (text_is(reply, "code", "no_common_rail")) {
		finish(inquiry, json_copy(reply));
	} else if (!reply_is_error(reply) &&
		   fields_read(reply, job_rails_fields, &rails, &err) == 0) {
		inquiry->job.rails = rails;
		finish(inquiry, NULL);
	} else {
		fields_free(job_rails_fields, &rails);
		error_set(&inquiry->obstacle, EAGAIN, "the reference %s has not fixed them: %s",
			  node, reply_is_error(reply) ? text_of(reply, "error") : err.text);
	}
	json_decref(reply);
}

static void
ask(struct inquiry *inquiry, int64_t now_ns)
{
	const struct rail_inquiries *inquiries = inquiry->inquiries;
	uint32_t reference = node_reference(inquiries->node);

	if (reference == MEMBER_NONE) {
		error_set(&inquiry->obstacle, EAGAIN, "there is no reference to fix them");
		return;
	}
	error_set(&inquiry->obstacle, EAGAIN,
		  "too many queries are under way to ask the reference");
	inquiry->is_asking =
		remote_ask(inquiries->remote, inquiries->setup->plan.members.list[reference].name,
			   inquiry->request, MIN(inquiry->deadline_ns - now_ns, ATTEMPT_NS),
			   take_reply, inquiry);
}

json_t *
rail_inquire(struct rail_inquiries *inquiries, struct query *query, bool needs_rails,
	     job_allocator *lend)
{
	const struct plan *plan = &inquiries->setup->plan;
	int64_t now_ns = local_now(inquiries->setup);
	g_autofree uint32_t *chosen = NULL;
	struct job_share job = {0};
	struct job_request asked;
	bool has_self = false;
	struct error err;
	size_t count;
	int rc = job_request_read(query->request, &asked, &err);

	if (rc == 0 && asked.nodes == NULL)
		return lend(query, NULL);
	if (rc < 0 || (rc = members_choose(&plan->members, asked.nodes, &chosen, &count, &err)) < 0)
		return remote_refusal(rc, &err);
	for (size_t i = 0; i < count; i++) {
		job.nodes_id += plan->members.list[chosen[i]].id;
		has_self |= chosen[i] == plan->self;
	}
	if (!has_self)
		return reply_error(
			"bad_request",
			"this host, %s, is not among the job's \"nodes\"; ask on each of those",
			inquiries->setup->config.name);
	/* A dry run without a name belongs to no job, and shows the rails as they are now. */
	job.id = job_id(asked.name ?: "",
			job.nodes_id + (asked.name == NULL && asked.dry_run ? now_ns : 0),
			query->uid == 0);
	if (count == 1 || !needs_rails)
		return lend(query, count > 1 ? &job : NULL);
	if (inquiries->all.length >= (query_trusts(query->uid) ? 2 : 1) * INQUIRIES_MAX)
		return reply_error("busy", "too many allocations wait for the reference");

	g_autofree char *nodes = members_as_hostlist(&plan->members, chosen, count);
	struct inquiry *inquiry = g_new(struct inquiry, 1);

	*inquiry = (struct inquiry){
		inquiries,
		query,
		lend,
		job,
		fields_write(OBJECT({"type", json_string("job_rails")}), job_rails_request_fields,
			     &(struct job_rails_request){job.id, nodes, (int64_t)count,
							 asked.keep_degraded}),
		now_ns + asked.timeout_ms * NS_PER_MS};
	g_queue_push_tail(&inquiries->all, inquiry);
	ask(inquiry, now_ns);
	return NULL;
}

static void
tick(void *state, int64_t now_ns)
{
	struct rail_inquiries *inquiries = state;

	for (GList *link = inquiries->all.head, *next; link != NULL; link = next) {
		struct inquiry *inquiry = link->data;

		next = link->next;
		if (inquiry->is_asking)
			continue;
		if (now_ns < inquiry->deadline_ns) {
			ask(inquiry, now_ns);
		} else {
			inquiry->job.rails.obstacle = inquiry->obstacle.text;
			finish(inquiry, NULL);
		}
	}
}

/* The reference's replies have all come by now. */
static void
stop(void *state)
{
	struct rail_inquiries *inquiries = state;

	while (inquiries->all.length > 0)
		finish(g_queue_pop_head(&inquiries->all),
		       reply_error("stopping", "the daemon is stopping"));
	g_free(inquiries);
}

struct rail_inquiries *
rail_inquiries_start(struct services *services, const struct node *node, struct remote *remote)
{
	struct rail_inquiries *inquiries = g_new(struct rail_inquiries, 1);

	*inquiries = (struct rail_inquiries){services->setup, node, remote};
	services_add(services, &(struct service){inquiries, stop, tick});
	return inquiries;
}
