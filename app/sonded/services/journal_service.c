/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/journal_service.h"

#include "journal/journal_messages.h"
#include "journal/journal_types.h"
#include "sonded/control/loop_worker.h"

/* Escaped, a page still fits a control message. */
#define PAGE_BYTES (256 << 10)

struct journal_service {
	struct journal_io *io;
	struct loop_worker reader;
};

struct reading {
	struct query *query;
	struct page_request request;
	char owner[NODE_NAME_SIZE]; /* a copy, for the member may be renamed meanwhile */
	struct journal_query wanted;
	struct journal_page page;
	struct journal *journal; /* if the page is to tell what has not reached its files */
	struct journal_mark mark;
	int64_t pending_ns;
	int rc;
	struct error err;
};

struct time_search {
	struct query *query;
	struct wall_lookup lookup;
	struct wall_offset nearest;
	int rc;
	struct error err;
};

/* Returns as a query's `answer` does. The task's context is freed if it is refused. */
static json_t *
submit(struct journal_service *service, struct task task)
{
	if (worker_submit(service->reader.worker, &task))
		return NULL;
	g_free(task.context);
	return reply_error("busy", "too many are reading the journal; try again");
}

static void
read_page(void *context)
{
	struct reading *reading = context;
	struct journal_gap gap;
	bool lacks =
		reading->journal != NULL && journal_await(reading->journal, &reading->mark, &gap);

	reading->rc = journal_read_page(&reading->wanted, &reading->page, &reading->err);
	if (reading->rc == 0 && lacks)
		journal_page_add_gap(&reading->page, &reading->wanted, gap);
}

static void
send_page(void *context)
{
	g_autofree struct reading *reading = context;
	struct journal_page *page = &reading->page;
	json_t *reply;

	page->has_pending = reading->pending_ns != TIME_NEVER;
	page->pending_ns = reading->pending_ns;
	if (reading->rc == -EINVAL)
		reply = reply_bad_request(&reading->err);
	else if (reading->rc < 0)
		reply = reply_error("failed", "%s", reading->err.text);
	else
		reply = fields_write(reply_success(), page_fields, page);
	if (reading->rc == 0 && json_object_get(reply, "lines") == NULL) {
		json_decref(reply);
		reply = reply_error("failed", "the journal is not UTF-8");
	}
	query_finish(reading->query, reply);
	journal_page_clear(page);
}

static json_t *
answer_journal(void *state, struct query *query)
{
	struct journal_service *service = state;
	const struct config *config = &service->io->setup->config;
	const struct members *members = &service->io->setup->plan.members;
	struct page_request request = {INT64_MIN, INT64_MAX, .owner = config->name};
	struct reading *reading;
	struct error err;
	uint32_t owner;
	int rc = fields_read(query->request, page_request_fields, &request, &err);

	for (size_t i = 0; rc == 0 && i < request.type_count; i++)
		rc = record_type_check(request.types[i], NULL, &err);
	if (rc < 0)
		return reply_bad_request(&err);
	/* Records carry the member's own spelling. A name that is no member's may be a former
	 * one's. */
	owner = members_find(members, request.owner);
	if (owner != MEMBER_NONE)
		request.owner = members->list[owner].name;
	reading = g_new(struct reading, 1);
	*reading = (struct reading){
		.query = query,
		.request = request,
		.wanted = {.folder = config->state_dir,
			   .since_ns = request.since_ns,
			   .until_ns = request.until_ns,
			   .types = request.has_types ? reading->request.types : NULL,
			   .node = reading->owner,
			   .cursor = request.cursor,
			   .limit_bytes = PAGE_BYTES,
			   .lists_others = strcmp(request.owner, config->name) != 0},
		.mark = journal_mark(service->io->journal),
		.pending_ns = TIME_NEVER,
	};
	g_strlcpy(reading->owner, request.owner, sizeof(reading->owner));
	if (request.cursor == NULL && strcmp(request.owner, config->name) == 0) {
		int64_t end_ns = node_pending_window_ns(service->io->node);
		int64_t now_ns = local_now(service->io->setup);

		reading->journal = service->io->journal;
		/* A window that has ended may still wait for outcomes. Say how it will be dated. */
		if (end_ns <= now_ns && types_select_edges(reading->wanted.types))
			reading->pending_ns = journal_clock_now(service->io) - (now_ns - end_ns);
	}
	return submit(service, (struct task){read_page, send_page, reading});
}

static void
search_time(void *context)
{
	struct time_search *search = context;

	if (search->lookup.wall_ns < search->nearest.wall_ns)
		search->rc =
			journal_find_wall_offset(&search->lookup, &search->nearest, &search->err);
}

static void
send_time(void *context)
{
	g_autofree struct time_search *search = context;
	int64_t wall_ns = search->lookup.wall_ns;
	const struct time_reply time = {wall_ns, wall_ns + search->nearest.offset_ns};

	query_finish(search->query,
		     search->rc < 0 ? reply_error("failed", "%s", search->err.text)
				    : fields_write(reply_success(), time_reply_fields, &time));
}

static json_t *
answer_time(void *state, struct query *query)
{
	struct journal_service *service = state;
	struct wall_offset now = journal_clock_offset(service->io);
	struct time_reply asked = {now.wall_ns};
	struct time_search *search;
	struct error err;

	if (fields_read(query->request, time_request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	search = g_new(struct time_search, 1);
	*search =
		(struct time_search){query, journal_clock_lookup(service->io, asked.wall_ns), now};
	return submit(service, (struct task){search_time, send_time, search});
}

static void
stop(void *state)
{
	loop_worker_stop(&((struct journal_service *)state)->reader);
	g_free(state);
}

int
journal_service_start(struct services *services, struct journal_io *io, struct error *err)
{
	static const struct query_type types[] = {
		{"journal", page_request_fields, true, answer_journal},
		{"journal_time", time_request_fields, true, answer_time},
		{0},
	};
	struct journal_service *service = g_new0(struct journal_service, 1);

	service->io = io;
	services_add(services, &(struct service){service, stop});
	query_register(&services->queries, types, service, NULL);
	return loop_worker_start(&service->reader, services->setup->loop, "sonde-pages", NULL, err);
}
