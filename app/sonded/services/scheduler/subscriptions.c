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
	const struct setup *setup;
	struct query_client *client;
	bool of_fleet;
	char **types; /* NULL: all */
};

struct subscriptions {
	const struct setup *setup;
	LIST_HEAD(, subscriber) all;
	void (*greet)(void *context, struct subscriber *subscriber);
	void *greeter;
};

struct subscribe_request {
	char *types[TYPES_MAX + 1]; /* ends with NULL */
	size_t count;
	bool narrows, of_fleet;
};

static const struct field type_fields[] = {{ELEMENT_OF(TEXT, char *)}, {0}};
static const struct field request_fields[] = {
	{ARRAY_OF("types", type_fields, struct subscribe_request, types, count), .most = TYPES_MAX,
	 KNOWN_IF(struct subscribe_request, narrows)},
	{FIELD_OF("fleet", FLAG, struct subscribe_request, of_fleet)},
	{0},
};

static bool
wants(const struct subscriber *subscriber, bool of_fleet, const char *type)
{
	return subscriber->of_fleet == of_fleet &&
	       (subscriber->types == NULL || (of_fleet && strcmp(type, "gap") == 0) ||
		g_strv_contains((const char **)subscriber->types, type));
}

static bool
anybody_wants(const struct subscriptions *subscriptions, bool of_fleet, const char *type)
{
	const struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &subscriptions->all, link)
		if (wants(subscriber, of_fleet, type))
			return true;
	return false;
}

bool
subscriptions_want(const struct subscriptions *subscriptions, const char *type)
{
	return anybody_wants(subscriptions, false, type);
}

bool
subscriptions_want_fleet(const struct subscriptions *subscriptions, const char *type)
{
	return anybody_wants(subscriptions, true, type);
}

static void
pass_on(const struct subscriptions *subscriptions, bool of_fleet, json_t *news)
{
	const char *type = text_of(news, "type");
	struct subscriber *subscriber;

	LIST_FOREACH(subscriber, &subscriptions->all, link)
		if (wants(subscriber, of_fleet, type))
			subscriber->client->send(subscriber->client, json_incref(news));
}

static void
on_record(void *subscriptions, json_t *record)
{
	pass_on(subscriptions, false, record);
}

/* Takes over `fields`, which may name another node. */
static json_t *
change_of(const struct setup *setup, const char *type, json_t *fields)
{
	json_t *change = json_pack("{ss si ss sI}", "type", type, "v", RECORD_VERSION, "node",
				   setup->config.name, "t_ns", (json_int_t)local_now(setup));

	json_object_update_new(change, fields);
	return change;
}

void
subscriptions_announce(struct subscriptions *subscriptions, const char *type, json_t *fields)
{
	json_auto_t *change = change_of(subscriptions->setup, type, fields);

	pass_on(subscriptions, false, change);
}

void
subscriptions_announce_fleet(struct subscriptions *subscriptions, const char *type, json_t *fields)
{
	json_auto_t *change = change_of(subscriptions->setup, type, fields);

	pass_on(subscriptions, true, change);
}

void
subscriber_tell(void *context, const char *type, json_t *fields)
{
	struct subscriber *subscriber = context;

	if (wants(subscriber, true, type))
		subscriber->client->send(subscriber->client,
					 change_of(subscriber->setup, type, fields));
	else
		json_decref(fields);
}

void
subscriptions_greet_with(struct subscriptions *subscriptions,
			 void (*greet)(void *context, struct subscriber *subscriber), void *context)
{
	subscriptions->greet = greet;
	subscriptions->greeter = context;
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

static int
check_type(const char *type, bool of_fleet, struct error *err)
{
	static const char *const own[] = {"throttle", "lease", NULL};
	static const char *const fleets[] = {"health", "fault", "member", "timescale", "gap", NULL};
	bool is_fleets = g_strv_contains(fleets, type);

	if (of_fleet && !is_fleets)
		return error_set(err, EINVAL,
				 "the fleet has no change \"%.60s\"; choose from health, fault, "
				 "member, timescale",
				 type);
	if (of_fleet || record_type_check(type, own, err) == 0)
		return 0;
	return is_fleets ? error_set(err, EINVAL,
				     "\"%s\" is a change of the fleet: add \"fleet\": true", type)
			 : -EINVAL;
}

static json_t *
subscribe(void *state, struct query *query)
{
	struct subscriptions *subscriptions = state;
	struct subscribe_request asked = {0};
	struct subscriber *subscriber;
	struct error err;

	if (!query->client->can_stream)
		return reply_error("bad_request", "subscribe needs the Unix socket, or a ZeroMQ "
						  "DEALER with no proxy in between");
	if (fields_read(query->request, request_fields, &asked, &err) < 0)
		return reply_bad_request(&err);
	if (asked.narrows && asked.count == 0)
		return reply_error(
			"bad_request",
			"\"types\" must list 1 to %d names, such as [\"throttle\", \"edge\"]; "
			"leave it out for all",
			TYPES_MAX);
	for (size_t i = 0; i < asked.count; i++)
		if (check_type(asked.types[i], asked.of_fleet, &err) < 0)
			return reply_bad_request(&err);
	if (!query->client->streams && !has_room(subscriptions, query->client->uid))
		return reply_error("busy", "a user may have %d subscriptions, and all users %d",
				   SUBSCRIBERS_PER_USER, SUBSCRIBERS_MAX);
	unsubscribe(subscriptions, query->client);
	subscriber = g_new(struct subscriber, 1);
	*subscriber = (struct subscriber){.setup = subscriptions->setup,
					  .client = query->client,
					  .of_fleet = asked.of_fleet,
					  .types = asked.narrows ? g_strdupv(asked.types) : NULL};
	LIST_INSERT_HEAD(&subscriptions->all, subscriber, link);
	query->client->streams = true;
	query_finish(query, reply_success());
	if (subscriber->of_fleet)
		subscriptions->greet(subscriptions->greeter, subscriber);
	return NULL;
}

struct subscriptions *
subscriptions_start(struct services *services)
{
	static const struct query_type types[] = {{"subscribe", request_fields, false, subscribe},
						  {0}};
	struct subscriptions *subscriptions = g_new0(struct subscriptions, 1);

	subscriptions->setup = services->setup;
	services_add(services, &(struct service){subscriptions, g_free, .on_record = on_record});
	query_register(&services->queries, types, subscriptions, unsubscribe);
	return subscriptions;
}
