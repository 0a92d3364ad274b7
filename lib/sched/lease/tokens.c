/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/tokens.h"

#include <glib.h>

#include "base/phrase.h"
#include "base/reply.h"

#define WAIT_MAX_MS (86400 * 1000)

struct waiter {
	void *ticket;
	uint64_t connection;
	int64_t deadline_ns;
	struct lease lease;
	int64_t wait_ms, ttl_ms;
	bool detach; /* the token outlives the connection */
};

const struct field acquire_fields[] = {
	{FIELD_OF("operation", TEXT, struct waiter, lease.operation), .least = 1},
	{FIELD_OF("wait_ms", INTEGER, struct waiter, wait_ms), .most = WAIT_MAX_MS},
	{FIELD_OF("detach", FLAG, struct waiter, detach)},
	{FIELD_OF("owner", TEXT, struct waiter, lease.owner), .least = 1},
	{TTL_FIELD(struct waiter, TOKEN_TTL_MAX_NS)},
	{0},
};

struct tokens {
	const struct throttle_settings *settings;
	struct leases *leases;
	token_answer *answer;
	void *context;
	GQueue waiters;
};

struct tokens *
tokens_create(const struct throttle_settings *settings, struct leases *leases, token_answer *answer,
	      void *context)
{
	return g_memdup2(&(struct tokens){settings, leases, answer, context},
			 sizeof(struct tokens));
}

static void
dismiss(struct tokens *tokens, GList *link, json_t *reply, bool granted)
{
	g_autofree struct waiter *waiter = link->data;

	g_queue_delete_link(&tokens->waiters, link);
	tokens->answer(tokens->context, waiter->ticket, reply, granted);
}

void
tokens_destroy(struct tokens *tokens)
{
	while (tokens->waiters.head != NULL)
		dismiss(tokens, tokens->waiters.head, NULL, false);
	g_free(tokens);
}

static bool
one_is_free(const struct tokens *tokens)
{
	return (int64_t)leases_count(tokens->leases, LEASE_TOKEN) < tokens->settings->tokens;
}

static json_t *
grant(struct tokens *tokens, struct lease *lease, int64_t now_ns)
{
	const struct lease *kept;

	lease->expires_ns = now_ns + lease->ttl_ns;
	kept = leases_add(tokens->leases, lease);
	if (kept == NULL)
		return reply_error("busy", "the last %d tokens are kept for root", LEASES_FOR_ROOT);
	return json_pack("{ss sb sb ss sI}", "status", "success", "granted", true, "heavy", true,
			 "lease", kept->id, "expires_in_ms",
			 (json_int_t)(kept->ttl_ns / NS_PER_MS));
}

static json_t *
deny(const char *reason)
{
	return json_pack("{ss sb sb ss}", "status", "success", "granted", false, "heavy", true,
			 "reason", reason);
}

json_t *
tokens_acquire(struct tokens *tokens, const json_t *request, struct caller caller, void *ticket,
	       int64_t now_ns)
{
	struct waiter asker = {ticket, caller.connection,
			       .lease = {.kind = LEASE_TOKEN, .holder = caller}};
	struct error err;

	if (fields_read(request, acquire_fields, &asker, &err) < 0)
		return reply_bad_request(&err);
	if (asker.lease.operation[0] == '\0')
		return reply_error("bad_request", "give the \"operation\" that is to run");
	if (!operation_is_heavy(tokens->settings, asker.lease.operation))
		return json_pack("{ss sb sb}", "status", "success", "granted", true, "heavy",
				 false);
	asker.deadline_ns = now_ns + asker.wait_ms * NS_PER_MS;
	asker.lease.ttl_ns = asker.ttl_ms * NS_PER_MS ?: tokens->settings->token_ttl_ns;
	if (asker.detach || caller.detached)
		asker.lease.holder.connection = 0;
	if (tokens->waiters.length == 0 && one_is_free(tokens))
		return grant(tokens, &asker.lease, now_ns);
	if (asker.wait_ms == 0)
		return deny("every token is held");
	if (tokens->waiters.length == TOKEN_WAITERS_MAX)
		return reply_error("busy", "%d requests wait for a token already; try again later",
				   TOKEN_WAITERS_MAX);
	g_queue_push_tail(&tokens->waiters, g_memdup2(&asker, sizeof(asker)));
	return NULL;
}

int64_t
tokens_serve(struct tokens *tokens, int64_t now_ns)
{
	int64_t next_ns = TIME_NEVER;

	for (GList *link = tokens->waiters.head, *next; link != NULL; link = next) {
		struct waiter *waiter = link->data;

		next = link->next;
		if (one_is_free(tokens)) {
			json_t *reply = grant(tokens, &waiter->lease, now_ns);

			dismiss(tokens, link, reply, !reply_is_error(reply));
		} else if (waiter->deadline_ns <= now_ns) {
			dismiss(tokens, link, deny("no token came free within wait_ms"), false);
		} else {
			next_ns = MIN(next_ns, waiter->deadline_ns);
		}
	}
	return next_ns;
}

void
tokens_disconnect(struct tokens *tokens, uint64_t connection)
{
	for (GList *link = tokens->waiters.head, *next; link != NULL; link = next) {
		const struct waiter *waiter = link->data;

		next = link->next;
		if (connection != 0 && waiter->connection == connection)
			dismiss(tokens, link, NULL, false);
	}
}

bool
tokens_let_run(const struct tokens *tokens, const char *lease_id, uint64_t connection)
{
	const struct lease *lease;

	if (tokens->waiters.length == 0 && one_is_free(tokens))
		return true;
	for (size_t i = 0; (lease = leases_at(tokens->leases, i)) != NULL; i++)
		if (lease->kind == LEASE_TOKEN &&
		    (g_strcmp0(lease->id, lease_id) == 0 ||
		     (connection != 0 && lease->holder.connection == connection)))
			return true;
	return false;
}

json_t *
tokens_describe(const struct tokens *tokens)
{
	return OBJECT({"total", json_integer(tokens->settings->tokens)},
		      {"held", json_integer(leases_count(tokens->leases, LEASE_TOKEN))},
		      {"waiting", json_integer(tokens->waiters.length)});
}
