/* SPDX-License-Identifier: BSD-3-Clause */
/* The `journal` query: this node's stored records, a page at a time. */
#include <stdlib.h>

#include "feature.h"
#include "journal_page.h"
#include "query.h"
#include "worker.h"

/* Escaped, a page still fits a control message. */
#define PAGE_BYTES (256 << 10)
#define TYPES_MAX 16

struct reading {
	struct query *query;
	const char *types[TYPES_MAX + 1];
	struct journal_query wanted;
	struct journal_page page;
	int rc;
	struct error err;
};

static void
read_page(void *context)
{
	struct reading *reading = context;

	reading->rc = journal_read_page(&reading->wanted, &reading->page, &reading->err);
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
		reply = json_pack("{ss ss% sb ss}", "status", "success", "lines", page->lines ?: "",
				  page->bytes, "done", page->done, "cursor", page->cursor);
	query_finish(reading->query, reply ?: reply_error("failed", "the journal is not UTF-8"));
	free(page->lines);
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
	for (size_t i = 0; i < json_array_size(types); i++)
		if ((reading->types[i] = json_string_value(json_array_get(types, i))) == NULL)
			return error_set(err, EINVAL, "`types` must hold text");
	wanted->types = types != NULL ? reading->types : NULL;
	if (request_integer(request, "since_ns", INT64_MIN, INT64_MAX, &wanted->since_ns, err) <
		    0 ||
	    request_integer(request, "until_ns", INT64_MIN, INT64_MAX, &wanted->until_ns, err) <
		    0 ||
	    request_text(request, "of", NODE_NAME_SIZE, &wanted->node, err) < 0)
		return -EINVAL;
	return request_text(request, "cursor", JOURNAL_CURSOR_SIZE, &wanted->cursor, err);
}

static json_t *
answer(void *worker, struct query *query)
{
	const struct config *config = &query->daemon->config;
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
	if (read_request(query->request, reading, &reading->err) < 0)
		reply = reply_bad_request(&reading->err);
	else if (!worker_submit(worker, &(struct task){read_page, send_page, reading}))
		reply = reply_error("busy", "too many are reading the journal; try again");
	if (reply != NULL)
		free(reading);
	return reply;
}

static int
start(struct daemon *daemon, void **state, struct error *err)
{
	static const char *const fields[] = {"since_ns", "until_ns", "types", "of", "cursor", NULL};
	static const struct query_type types[] = {{"journal", fields, true, answer}, {0}};
	struct worker *worker;
	int rc = worker_start(daemon->loop, "sonde-pages", &worker, err);

	if (rc < 0)
		return rc;
	*state = worker;
	if ((rc = query_register(daemon, types, worker, NULL, err)) < 0)
		worker_stop(worker);
	return rc;
}

static void
stop(void *worker)
{
	worker_stop(worker);
}

const struct feature journal_service_feature = {.start = start, .stop = stop};
