/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/query.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sonded/control/remote.h"

#define FORWARD_TIMEOUT_NS (3 * NS_PER_S)
/* The text of unanswered queries. Parsed, it can take 80 times as much. */
#define CHARGED_BYTES_PER_USER (1 << 20)
#define CHARGED_BYTES_MAX (4 << 20)

struct query_table {
	const struct query_type *types;
	void *state;
	void (*on_close)(void *state, struct query_client *client);
	struct query_table *next;
};

int
query_register(struct daemon *daemon, const struct query_type *types, void *state,
	       void (*on_close)(void *state, struct query_client *client), struct error *err)
{
	struct query_table *table = malloc(sizeof(*table)), **last = &daemon->queries;

	if (table == NULL)
		return error_no_memory(err);
	*table = (struct query_table){types, state, on_close, NULL};
	while (*last != NULL)
		last = &(*last)->next;
	*last = table;
	return 0;
}

void
query_table_free(struct query_table *table)
{
	for (struct query_table *next; table != NULL; table = next) {
		next = table->next;
		free(table);
	}
}

bool
query_trusts(uid_t uid)
{
	return uid == 0 || uid == geteuid();
}

/* False if that would exceed its user's share, or that of all users. */
static bool
charge(struct query *query, size_t bytes)
{
	struct daemon *daemon = query->daemon;
	size_t total_bytes = daemon->charged_bytes + bytes, own_bytes = bytes;
	const struct query *other;

	if (total_bytes > CHARGED_BYTES_PER_USER)
		LIST_FOREACH(other, &daemon->charged_queries, charged_entry)
			own_bytes += other->uid == query->uid ? other->charged_bytes : 0;
	if (own_bytes > CHARGED_BYTES_PER_USER || total_bytes > CHARGED_BYTES_MAX)
		return false;
	LIST_INSERT_HEAD(&daemon->charged_queries, query, charged_entry);
	query->charged_bytes = bytes;
	daemon->charged_bytes = total_bytes;
	return true;
}

static bool
reads_field(const struct query_type *type, const char *key)
{
	for (const char *const *field = type->fields; field != NULL && *field != NULL; field++)
		if (strcmp(*field, key) == 0)
			return true;
	return strcmp(key, "type") == 0 || strcmp(key, "id") == 0 || strcmp(key, "node") == 0;
}

static void
list_ignored_fields(const struct query *query, json_t *reply)
{
	json_t *ignored = NULL, *value;
	const char *key;

	json_object_foreach(query->request, key, value) {
		if (reads_field(query->type, key))
			continue;
		if (ignored == NULL)
			ignored = json_array();
		json_array_append_new(ignored, json_string(key));
	}
	if (ignored != NULL)
		json_object_set_new(reply, "ignored_fields", ignored);
}

void
query_finish(struct query *query, json_t *reply)
{
	struct query_client *client = query->client;
	json_t *id = json_object_get(query->request, "id");

	if (id != NULL)
		json_object_set(reply, "id", id);
	if (query->type != NULL && !query->forwarded)
		list_ignored_fields(query, reply);
	if (client != NULL) {
		LIST_REMOVE(query, entry);
		client->send(client, reply);
	} else {
		json_decref(reply);
	}
	if (query->charged_bytes > 0)
		LIST_REMOVE(query, charged_entry);
	query->daemon->charged_bytes -= query->charged_bytes;
	json_decref(query->request);
	free(query);
}

static json_t *
refuse_type(const struct daemon *daemon, const char *name)
{
	json_t *reply =
		reply_error("unknown_type", "there is no query \"%.60s\"; see `types`", name);
	json_t *names = json_array();

	for (const struct query_table *table = daemon->queries; table != NULL; table = table->next)
		for (const struct query_type *type = table->types; type->name != NULL; type++)
			json_array_append_new(names, json_string(type->name));
	json_object_set_new(reply, "types", names);
	return reply;
}

static void
relay(void *query, UNUSED const char *node, json_t *reply)
{
	query_finish(query, reply);
}

static json_t *
answer(struct query *query, void *state)
{
	struct daemon *daemon = query->daemon;
	const char *node = daemon->config.name;
	struct error err;

	if (query->client->member && !query->type->fleet_wide)
		return reply_error("forbidden", "%s is for a node's own clients",
				   query->type->name);
	if (request_text(query->request, "node", NODE_NAME_SIZE, &node, &err) < 0)
		return reply_bad_request(&err);
	if (query->client->member || strcmp(node, daemon->config.name) == 0)
		return query->type->answer(state, query);
	if (!query->type->fleet_wide)
		return reply_error("bad_request",
				   "%s cannot be sent on to another \"node\", and this is %s: ask "
				   "the daemon on %s itself%s",
				   query->type->name, daemon->config.name, node,
				   reads_field(query->type, "nodes")
					   ? ", or choose hosts with \"nodes\""
					   : "");
	if (members_find(&daemon->plan.members, node) == MEMBER_NONE)
		return reply_error("unknown_node", "%s is not in the member list", node);
	query->forwarded = true;
	if (remote_is_crowded(daemon) ||
	    !remote_ask(daemon, node, query->request, FORWARD_TIMEOUT_NS, relay, query))
		return reply_error("busy", "too many queries to other nodes are under way");
	return NULL;
}

static json_t *
dispatch(struct query *query)
{
	const char *name = json_string_value(json_object_get(query->request, "type"));

	if (name == NULL)
		return reply_error("bad_request", "a query is an object with a `type`, such as "
						  "{\"type\": \"health_check\"}");
	for (struct query_table *table = query->daemon->queries; table != NULL; table = table->next)
		for (const struct query_type *type = table->types; type->name != NULL; type++)
			if (strcmp(type->name, name) == 0) {
				query->type = type;
				return answer(query, table->state);
			}
	return refuse_type(query->daemon, name);
}

static void
submit(struct daemon *daemon, struct query_client *client, json_t *request, size_t charged_bytes)
{
	struct query *query = malloc(sizeof(*query));
	json_t *reply;

	if (query == NULL) {
		client->send(client, reply_error("busy", "out of memory"));
		return;
	}
	*query = (struct query){.daemon = daemon,
				.request = json_incref(request),
				.client = client,
				.uid = client->uid};
	LIST_INSERT_HEAD(&client->pending, query, entry);
	if (charged_bytes == 0 || charge(query, charged_bytes))
		reply = dispatch(query);
	else
		reply = reply_error("busy", "too many long queries wait for their answers");
	if (reply != NULL)
		query_finish(query, reply);
}

void
query_submit(struct daemon *daemon, struct query_client *client, json_t *request)
{
	submit(daemon, client, request, 0);
}

void
query_submit_text(struct daemon *daemon, struct query_client *client, const char *text,
		  size_t bytes)
{
	json_error_t failure;
	json_t *request;

	if (bytes > QUERY_BYTES_MAX) {
		client->send(client, reply_error("too_large", "a query has at most %d bytes",
						 QUERY_BYTES_MAX));
		return;
	}
	request = json_loadb(text, bytes, JSON_DECODE_ANY, &failure);
	if (request != NULL)
		submit(daemon, client, request, query_trusts(client->uid) ? 0 : bytes);
	else if (json_error_code(&failure) == json_error_stack_overflow)
		client->send(client, reply_error("too_large", "a query nests at most %d deep",
						 JSON_PARSER_MAX_DEPTH));
	else
		client->send(client, reply_error("bad_json", "byte %d: %s", failure.position,
						 failure.text));
	json_decref(request);
}

void
query_client_close(struct daemon *daemon, struct query_client *client)
{
	struct query *query;

	for (struct query_table *table = daemon->queries; table != NULL; table = table->next)
		if (table->on_close != NULL)
			table->on_close(table->state, client);
	LIST_FOREACH(query, &client->pending, entry)
		query->client = NULL;
	LIST_INIT(&client->pending);
}
