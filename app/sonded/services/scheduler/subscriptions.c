/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/subscriptions.h"

#include <glib.h>

#include "base/phrase.h"
#include "journal/journal_types.h"

#define TYPES_MAX 64
/* Each subscriber is told of every lease, and one query can change thousands. */
#define SUBSCRIBERS_PER_USER 64
#define SUBSCRIBERS_MAX 256

struct subscriber {
	LIST_ENTRY(subscriber) link;
	struct query_client *client;
	char **types; /* NULL: all */
};

struct subscriptions {
	const struct setup *setup;
	LIST_HEAD(, subscriber) all;
};

struct subscribe_request {
	char *types[TYPES_MAX + 1]; /* ends with NULL */
	size_t count;
	bool narrows;
};

static const struct field type_fields[] = {{ELEMENT_OF(TEXT, char *)}, {0}};
static const struct field request_fields[] = {
	{ARRAY_OF("types", type_fields, struct subscribe_request, types, count), .most = TYPES_MAX,
	 KNOWN_IF(struct subscribe_request, narrows)},
	{0},
};

static bool
wants(const struct subscriber *subscriber, const char *type)
{
	return subscriber->types == NULL || g_strv_contains((const char **)subscriber->types, type);
}

bool
subscriptions_want(const struct subscriptions *subscriptions, const char *type)
{
	const struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &subscriptions->all, link)
		if (wants(subscriber, type))
			return true;
	return false;
}

static void
pass_on(void *state, json_t *record)
{
	const struct subscriptions *subscriptions = state;
	const char *type = text_of(record, "type");
	struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &subscriptions->all, link)
		if (wants(subscriber, type))
			subscriber->client->send(subscriber->client, json_incref(record));
}

void
subscriptions_announce(struct subscriptions *subscriptions, const char *type, json_t *fields)
{
	json_auto_t *change = json_pack("{ss si ss sI}", "type", type, "v", RECORD_VERSION, "node",
					subscriptions->setup->config.name, "t_ns",
					(json_int_t)local_now(subscriptions->setup));

	json_object_update_new(change, fields);
	pass_on(subscriptions, change);
}

static void
unsubscribe(void *state, struct query_client *client)
{
	struct subscriptions *subscriptions = state;
	struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &subscriptions->all, link)
		if (subscriber->client == client)
			break;
	if (subscriber == NULL)
		return;
	LIST_REMOVE(subscriber, link);
	g_strfreev(subscriber->types);
	g_free(subscriber);
}

static bool
has_room(const struct subscriptions *subscriptions, uid_t uid)
{
	const struct subscriber *subscriber;
	size_t own = 0, all = 0;

	LIST_FOREACH(subscriber, &subscriptions->all, link) {
		own += subscriber->client->uid == uid;
		all++;
	}
	return query_trusts(uid) || (own < SUBSCRIBERS_PER_USER && all < SUBSCRIBERS_MAX);
}

static json_t *
subscribe(void *state, struct query *query)
{
	static const char *const changes[] = {"throttle", "lease", NULL};
	struct subscriptions *subscriptions = state;
	struct subscribe_request asked = {0};
	struct subscriber *subscriber;
	struct error err;

	if (!query->client->lasting)
		return reply_error("bad_request", "subscribe needs the Unix socket");
	if (fields_read(query->request, request_fields, &asked, &err) < 0 ||
	    (asked.narrows && asked.count == 0))
		return reply_error(
			"bad_request",
			"\"types\" must list 1 to %d names, such as [\"throttle\", \"edge\"]; "
			"leave it out for all",
			TYPES_MAX);
	for (size_t i = 0; i < asked.count; i++)
		if (record_type_check(asked.types[i], changes, &err) < 0)
			return reply_bad_request(&err);
	if (!query->client->streams && !has_room(subscriptions, query->client->uid))
		return reply_error("busy", "a user may have %d subscriptions, and all users %d",
				   SUBSCRIBERS_PER_USER, SUBSCRIBERS_MAX);
	unsubscribe(subscriptions, query->client);
	subscriber = g_new(struct subscriber, 1);
	subscriber->client = query->client;
	subscriber->types = asked.narrows ? g_strdupv(asked.types) : NULL;
	LIST_INSERT_HEAD(&subscriptions->all, subscriber, link);
	query->client->streams = true;
	return reply_success();
}

struct subscriptions *
subscriptions_start(struct services *services)
{
	static const struct query_type types[] = {{"subscribe", request_fields, false, subscribe},
						  {0}};
	struct subscriptions *subscriptions = g_new0(struct subscriptions, 1);

	subscriptions->setup = services->setup;
	services_add(services, &(struct service){subscriptions, g_free, .on_record = pass_on});
	query_register(&services->queries, types, subscriptions, unsubscribe);
	return subscriptions;
}
