/* SPDX-License-Identifier: BSD-3-Clause */
/* The `subscribe` query. The service that carries a stream hangs up on a client that lags. */
#include <stdlib.h>

#include "journal/journal_types.h"
#include "sonded/services/scheduler/scheduler_state.h"

#define TYPES_MAX 64
/* Each is told of every lease, and one query can change thousands. */
#define SUBSCRIBERS_PER_USER 64
#define SUBSCRIBERS_MAX 256

struct subscriber {
	LIST_ENTRY(subscriber) link;
	struct query_client *client;
	json_t *types; /* as the keys of an object; an empty one means all */
};

bool
scheduler_has_subscriber(const struct scheduler *scheduler, const char *type)
{
	const struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &scheduler->subscribers, link)
		if (json_object_size(subscriber->types) == 0 ||
		    json_object_get(subscriber->types, type) != NULL)
			return true;
	return false;
}

void
scheduler_announce(struct scheduler *scheduler, json_t *news)
{
	const char *type = json_string_value(json_object_get(news, "type"));
	struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &scheduler->subscribers, link)
		if (json_object_size(subscriber->types) == 0 ||
		    json_object_get(subscriber->types, type) != NULL)
			subscriber->client->send(subscriber->client, json_incref(news));
}

void
scheduler_announce_change(struct scheduler *scheduler, const char *type, json_t *fields)
{
	json_t *change = json_pack("{ss si ss sI}", "type", type, "v", RECORD_VERSION, "node",
				   scheduler->setup->config.name, "t_ns",
				   (json_int_t)local_now(scheduler->setup));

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

static bool
has_room(const struct scheduler *scheduler, uid_t uid)
{
	const struct subscriber *subscriber;
	size_t own = 0, all = 0;

	LIST_FOREACH(subscriber, &scheduler->subscribers, link) {
		own += subscriber->client->uid == uid;
		all++;
	}
	return query_trusts(uid) || (own < SUBSCRIBERS_PER_USER && all < SUBSCRIBERS_MAX);
}

static json_t *
subscribe(void *state, struct query *query)
{
	struct scheduler *scheduler = state;
	json_t *types = json_object_get(query->request, "types");
	static const char *const changes[] = {"throttle", "lease", NULL};
	struct subscriber *subscriber;
	struct error err;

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
	for (size_t i = 0; i < json_array_size(types); i++)
		if (record_type_check(json_string_value(json_array_get(types, i)), changes, &err) <
		    0)
			return reply_bad_request(&err);
	if (!query->client->streams && !has_room(scheduler, query->client->uid))
		return reply_error("busy", "a user may have %d subscriptions, and all users %d",
				   SUBSCRIBERS_PER_USER, SUBSCRIBERS_MAX);
	subscriber = malloc(sizeof(*subscriber));
	if (subscriber == NULL)
		return reply_error("busy", "out of memory");
	unsubscribe(scheduler, query->client);
	*subscriber = (struct subscriber){.client = query->client, .types = json_object()};
	for (size_t i = 0; i < json_array_size(types); i++)
		json_object_set_new(subscriber->types, json_string_value(json_array_get(types, i)),
				    json_true());
	LIST_INSERT_HEAD(&scheduler->subscribers, subscriber, link);
	query->client->streams = true;
	return reply_success();
}

int
scheduler_subscribers_start(struct scheduler *scheduler, UNUSED struct error *err)
{
	static const char *const fields[] = {"types", NULL};
	static const struct query_type types[] = {{"subscribe", fields, false, subscribe}, {0}};

	query_register(scheduler->queries, types, scheduler, unsubscribe);
	return 0;
}
