/* SPDX-License-Identifier: BSD-3-Clause */
/* The `subscribe` query. The service that carries a stream hangs up on a client that lags. */
#include <stdlib.h>

#include "scheduler.h"

#define TYPES_MAX 64

struct subscriber {
	LIST_ENTRY(subscriber) link;
	struct query_client *client;
	json_t *types; /* an array; NULL means all */
};

static bool
wants(const struct subscriber *subscriber, const json_t *type)
{
	for (size_t i = 0; i < json_array_size(subscriber->types); i++)
		if (json_equal(json_array_get(subscriber->types, i), type))
			return true;
	return subscriber->types == NULL;
}

void
scheduler_announce(struct scheduler *scheduler, json_t *news)
{
	const json_t *type = json_object_get(news, "type");
	struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &scheduler->subscribers, link)
		if (wants(subscriber, type))
			subscriber->client->send(subscriber->client, json_incref(news));
}

void
scheduler_announce_change(struct scheduler *scheduler, const char *type, json_t *fields)
{
	const struct daemon *daemon = scheduler->daemon;
	json_t *change = json_pack("{ss si ss sI}", "type", type, "v", RECORD_VERSION, "node",
				   daemon->config.name, "t_ns", (json_int_t)daemon_now(daemon));

	json_object_update_new(change, fields);
	if (change != NULL)
		scheduler_announce(scheduler, change);
	json_decref(change);
}

static void
unsubscribe(void *state, struct query_client *client)
{
	struct scheduler *scheduler = state;
	struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &scheduler->subscribers, link)
		if (subscriber->client == client)
			break;
	if (subscriber == NULL)
		return;
	LIST_REMOVE(subscriber, link);
	json_decref(subscriber->types);
	free(subscriber);
}

static bool
is_list_of_types(const json_t *types)
{
	for (size_t i = 0; i < json_array_size(types); i++)
		if (!json_is_string(json_array_get(types, i)))
			return false;
	return json_array_size(types) > 0 && json_array_size(types) <= TYPES_MAX;
}

static json_t *
subscribe(void *state, struct query *query)
{
	struct scheduler *scheduler = state;
	json_t *types = json_object_get(query->request, "types");
	struct subscriber *subscriber;

	if (!query->client->lasting)
		return reply_error("bad_request", "subscribe needs the Unix socket");
	if (json_is_null(types))
		types = NULL;
	if (types != NULL && !is_list_of_types(types))
		return reply_error(
			"bad_request",
			"\"types\" must list 1 to %d names, such as [\"throttle\", \"edge\"]; "
			"leave it out for all",
			TYPES_MAX);
	subscriber = malloc(sizeof(*subscriber));
	if (subscriber == NULL)
		return reply_error("busy", "out of memory");
	unsubscribe(scheduler, query->client);
	*subscriber = (struct subscriber){.client = query->client, .types = json_incref(types)};
	LIST_INSERT_HEAD(&scheduler->subscribers, subscriber, link);
	query->client->streams = true;
	return reply_success();
}

int
scheduler_subscribers_start(struct scheduler *scheduler, struct error *err)
{
	static const char *const fields[] = {"types", NULL};
	static const struct query_type types[] = {{"subscribe", fields, false, subscribe}, {0}};

	return query_register(scheduler->daemon, types, scheduler, unsubscribe, err);
}
