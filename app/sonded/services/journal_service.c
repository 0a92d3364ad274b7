/* SPDX-License-Identifier: BSD-3-Clause */
/* The `journal` query, for this node's stored records a page at a time, and `journal_time`. */
#include "sonded/services/journal_service.h"

#include <glib.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "journal/journal_page.h"
#include "journal/journal_types.h"
#include "sonded/control/loop_worker.h"

/* Escaped, a page still fits a control message. */
#define PAGE_BYTES (256 << 10)
#define TYPES_MAX 16
#define WALL_MAX_NS INT64_C(9000000000000000000)

struct reading {
	struct query *query;
	const char *types[TYPES_MAX + 1];
	struct journal_query wanted;
	struct journal_page page;
	struct journal *journal; /* if the page is to tell what has not reached its files */
	struct journal_mark mark;
	int64_t pending_ns;
	int rc;
	struct error err;
};

static void
read_page(void *context)
{
	struct reading *reading = context;
	struct journal_gap gap;
	bool lacks =
		reading->journal != NULL && journal_await(reading->journal, &reading->mark, &gap);

	reading->rc = journal_read_page(&reading->wanted, &reading->page, &reading->err);
	if (reading->rc == 0 && lacks &&
	    journal_page_add_gap(&reading->page, &reading->wanted, gap) < 0)
		reading->rc = error_no_memory(&reading->err);
}

static json_t *
describe_gaps(const struct journal_page *page)
{
	json_t *gaps = json_array();

	for (size_t i = 0; i < page->gap_count; i++)
		json_array_append_new(gaps, journal_gap_to_json(&page->gaps[i]));
	return gaps;
}

static void
send_page(void *context)
{
	struct reading *reading = context;
	const struct journal_page *page = &reading->page;
	json_t *reply = NULL;

	if (reading->rc == -EINVAL)
		reply = reply_bad_request(&reading->err);
	else if (reading->rc < 0)
		reply = reply_error("failed", "%s", reading->err.text);
	else
		reply = json_pack(
			"{ss ss% sb ss so so}", "status", "success", "lines", page->lines ?: "",
			page->bytes, "done", page->done, "cursor", page->cursor, "gaps",
			describe_gaps(page), "pending_ns",
			integer_if(reading->pending_ns != TIME_NEVER, reading->pending_ns));
	query_finish(reading->query, reply ?: reply_error("failed", "the journal is not UTF-8"));
	journal_page_clear(&reading->page);
	free(reading);
}

static int
read_request(const json_t *request, struct reading *reading, struct error *err)
{
	const json_t *types = json_object_get(request, "types");
	struct journal_query *wanted = &reading->wanted;

	if (types != NULL && (!json_is_array(types) || json_array_size(types) > TYPES_MAX))
		return error_set(err, EINVAL, "`types` must be an array of at most %d names",
				 TYPES_MAX);
	for (size_t i = 0; i < json_array_size(types); i++) {
		if ((reading->types[i] = json_string_value(json_array_get(types, i))) == NULL)
			return error_set(err, EINVAL, "`types` must hold text");
		if (record_type_check(reading->types[i], NULL, err) < 0)
			return -EINVAL;
	}
	wanted->types = types != NULL ? reading->types : NULL;
	if (request_integer(request, "since_ns", INT64_MIN, INT64_MAX, &wanted->since_ns, err) <
		    0 ||
	    request_integer(request, "until_ns", INT64_MIN, INT64_MAX, &wanted->until_ns, err) <
		    0 ||
	    request_text(request, "of", NODE_NAME_SIZE, &wanted->node, err) < 0)
		return -EINVAL;
	return request_text(request, "cursor", JOURNAL_CURSOR_SIZE, &wanted->cursor, err);
}

struct journal_service {
	struct journal_io *io;
	struct loop_worker reader;
};

/* The `logged_ns` that the oldest record still to come will have, if that is already past. */
static int64_t
find_pending_ns(struct journal_io *io, const struct journal_query *wanted)
{
	int64_t end_ns = node_pending_window_ns(io->node), now_ns = local_now(io->setup);

	if (end_ns > now_ns || !types_select_edges(wanted->types))
		return TIME_NEVER;
	return journal_clock_now(io) - (now_ns - end_ns);
}

static json_t *
answer(void *state, struct query *query)
{
	struct journal_service *service = state;
	const struct config *config = &service->io->setup->config;
	struct reading *reading = calloc(1, sizeof(*reading));
	json_t *reply = NULL;

	if (reading == NULL)
		return reply_error("busy", "out of memory");
	reading->query = query;
	reading->wanted = (struct journal_query){.folder = config->state_dir,
						 .since_ns = INT64_MIN,
						 .until_ns = INT64_MAX,
						 .node = config->name,
						 .limit_bytes = PAGE_BYTES};
	reading->mark = journal_mark(service->io->journal);
	if (read_request(query->request, reading, &reading->err) < 0)
		reply = reply_bad_request(&reading->err);
	reading->pending_ns = TIME_NEVER;
	if (reading->wanted.cursor == NULL && strcmp(reading->wanted.node, config->name) == 0) {
		reading->journal = service->io->journal;
		reading->pending_ns = find_pending_ns(service->io, &reading->wanted);
	}
	if (reply == NULL &&
	    !worker_submit(service->reader.worker, &(struct task){read_page, send_page, reading}))
		reply = reply_error("busy", "too many are reading the journal; try again");
	if (reply != NULL)
		free(reading);
	return reply;
}

struct time_search {
	struct query *query;
	struct wall_lookup lookup;
	struct wall_offset nearest;
	int rc;
	struct error err;
};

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
	struct time_search *search = context;
	int64_t wall_ns = search->lookup.wall_ns, offset_ns = search->nearest.offset_ns;

	query_finish(search->query,
		     search->rc < 0 ? reply_error("failed", "%s", search->err.text)
				    : OBJECT({"status", json_string("success")},
					     {"wall_ns", json_integer(wall_ns)},
					     {"cluster_ns", json_integer(wall_ns + offset_ns)}));
	free(search);
}

static json_t *
answer_time(void *state, struct query *query)
{
	struct journal_service *service = state;
	struct wall_offset now = journal_clock_offset(service->io);
	int64_t wall_ns = now.wall_ns;
	struct time_search *search;
	struct error err;

	if (request_integer(query->request, "wall_ns", -WALL_MAX_NS, WALL_MAX_NS, &wall_ns, &err) <
	    0)
		return reply_bad_request(&err);
	if ((search = malloc(sizeof(*search))) == NULL)
		return reply_error("busy", "out of memory");
	*search = (struct time_search){query, journal_clock_lookup(service->io, wall_ns), now};
	if (worker_submit(service->reader.worker, &(struct task){search_time, send_time, search}))
		return NULL;
	free(search);
	return reply_error("busy", "too many are reading the journal; try again");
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
	static const char *const fields[] = {"since_ns", "until_ns", "types", "of", "cursor", NULL};
	static const char *const time_fields[] = {"wall_ns", NULL};
	static const struct query_type types[] = {{"journal", fields, true, answer},
						  {"journal_time", time_fields, true, answer_time},
						  {0}};
	struct journal_service *service = g_new0(struct journal_service, 1);

	service->io = io;
	services_add(services, &(struct service){service, stop});
	query_register(&services->queries, types, service, NULL);
	return loop_worker_start(&service->reader, services->setup->loop, "sonde-pages", NULL, err);
}
