/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/query.h"

#include <string.h>
#include <unistd.h>

#include "base/vector.h"

/* The text of unanswered queries. Parsed, it can take 80 times as much. */
#define CHARGED_BYTES_PER_USER (1 << 20)
#define CHARGED_BYTES_MAX (4 << 20)

struct query_table {
	const struct query_type *types;
	void *state;
	void (*on_close)(void *state, struct query_client *client);
};

void
query_register(struct queries *queries, const struct query_type *types, void *state,
	       void (*on_close)(void *state, struct query_client *client))
{
	*APPEND(queries->tables, queries->table_count) =
		(struct query_table){types, state, on_close};
}

void
queries_free(struct queries *queries)
{
	g_clear_pointer(&queries->tables, g_free);
	queries->table_count = 0;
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
	struct queries *queries = query->queries;
	size_t total_bytes = queries->charged_bytes + bytes, own_bytes = bytes;
	const struct query *other;

	if (total_bytes > CHARGED_BYTES_PER_USER)
		LIST_FOREACH(other, &queries->charged, charged_entry)
			own_bytes += other->uid == query->uid ? other->charged_bytes : 0;
	if (own_bytes > CHARGED_BYTES_PER_USER || total_bytes > CHARGED_BYTES_MAX)
		return false;
	LIST_INSERT_HEAD(&queries->charged, query, charged_entry);
	query->charged_bytes = bytes;
	queries->charged_bytes = total_bytes;
	return true;
}

static bool
reads_field(const struct query_type *type, const char *key)
{
	return (type->table != NULL && fields_have(type->table, key)) || strcmp(key, "type") == 0 ||
	       strcmp(key, "id") == 0 || strcmp(key, "node") == 0;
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
	query->queries->charged_bytes -= query->charged_bytes;
	json_decref(query->request);
	g_free(query);
}

struct addressee {
	const char *node;
};

static const struct field addressee_fields[] = {
	{FIELD_OF("node", TEXT, struct addressee, node), .least = 1, .most = NODE_NAME_SIZE - 1},
	{0},
};

static json_t *
answer(struct query *query)
{
	struct queries *queries = query->queries;
	struct addressee to = {queries->setup->config.name};
	const struct members *members = &queries->setup->plan.members;
	struct error err;
	uint32_t number;

	if (query->client->member && !query->type->fleet_wide)
		return reply_error("forbidden", "%s is for a node's own clients",
				   query->type->name);
	if (!query->client->member && query->type->daemons_only)
		return reply_error("forbidden", "%s is for daemons", query->type->name);
	if (fields_read(query->request, addressee_fields, &to, &err) < 0)
		return reply_bad_request(&err);
	number = members_find(members, to.node);
	if (number != MEMBER_NONE)
		to.node = members->list[number].name;
	if (query->client->member || strcmp(to.node, queries->setup->config.name) == 0)
		return query->type->answer(query->state, query);
	if (!query->type->fleet_wide)
		return reply_error("bad_request",
				   "%s cannot be sent on to another \"node\", and this is %s: ask "
				   "the daemon on %s itself%s",
				   query->type->name, queries->setup->config.name, to.node,
				   reads_field(query->type, "nodes")
					   ? ", or choose hosts with \"nodes\""
					   : "");
	if (number == MEMBER_NONE)
		return reply_error("unknown_node",
				   "%s is not in the member list, or is short for several members",
				   to.node);
	query->forwarded = true;
	return queries->forward(queries->forwarder, query, to.node);
}

static json_t *
dispatch(struct query *query)
{
	const char *name = json_string_value(json_object_get(query->request, "type"));
	const struct query_table *tables = query->queries->tables,
				 *end = tables + query->queries->table_count;

	if (name == NULL)
		return reply_error("bad_request", "a query is an object with a `type`, such as "
						  "{\"type\": \"health_check\"}");
	for (const struct query_table *table = tables; table < end; table++)
		for (const struct query_type *type = table->types; type->name != NULL; type++)
			if (strcmp(type->name, name) == 0) {
				query->type = type;
				query->state = table->state;
				return answer(query);
			}

	json_t *refusal =
		reply_error("unknown_type", "there is no query \"%.60s\"; see `types`", name);
	json_t *names = json_array();

	for (const struct query_table *table = tables; table < end; table++)
		for (const struct query_type *type = table->types; type->name != NULL; type++)
			if (!type->daemons_only)
				json_array_append_new(names, json_string(type->name));
	json_object_set_new(refusal, "types", names);
	return refusal;
}

static void
submit(struct queries *queries, struct query_client *client, json_t *request, size_t charged_bytes)
{
	struct query *query = g_new(struct query, 1);
	json_t *reply;

	*query = (struct query){.queries = queries,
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
query_submit(struct queries *queries, struct query_client *client, json_t *request)
{
	submit(queries, client, request, 0);
}

void
query_submit_text(struct queries *queries, struct query_client *client, const char *text,
		  size_t bytes)
{
	json_error_t failure;
	json_t *request;

	if (bytes > QUERY_BYTES_MAX) {
		client->send(client, reply_error("too_large",
						 "a query has at most %d bytes: write a long list "
						 "of hosts as ranges, such as gpu[001-512]",
						 QUERY_BYTES_MAX));
		return;
	}
	request = json_loadb(text, bytes, JSON_DECODE_ANY, &failure);
	if (request != NULL)
		submit(queries, client, request, query_trusts(client->uid) ? 0 : bytes);
	else if (json_error_code(&failure) == json_error_stack_overflow)
		client->send(client, reply_error("too_large", "a query nests at most %d deep",
						 JSON_PARSER_MAX_DEPTH));
	else
		client->send(client, reply_error("bad_json", "byte %d: %s", failure.position,
						 failure.text));
	json_decref(request);
}

void
query_client_gone(struct queries *queries, struct query_client *client)
{
	FOR_EACH(table, queries->tables, queries->table_count)
		if (table->on_close != NULL)
			table->on_close(table->state, client);
}

void
query_client_close(struct queries *queries, struct query_client *client)
{
	struct query *query;

	query_client_gone(queries, client);
	LIST_FOREACH(query, &client->pending, entry)
		query->client = NULL;
	LIST_INIT(&client->pending);
}
