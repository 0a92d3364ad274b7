/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/tokens.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/request.h"

#define WAIT_MAX_MS (86400 * 1000)

struct waiter {
	TAILQ_ENTRY(waiter) link;
	void *ticket;
	uint64_t connection;
	int64_t deadline_ns;
	struct lease lease;
	char operation[OPERATION_SIZE];
};

struct tokens {
	const struct throttle_settings *settings;
	struct leases *leases;
	token_answer *answer;
	TAILQ_HEAD(, waiter) waiters;
	size_t waiter_count;
};

struct tokens *
tokens_create(const struct throttle_settings *settings, struct leases *leases, token_answer *answer)
{
	struct tokens *tokens = malloc(sizeof(*tokens));

	if (tokens == NULL)
		return NULL;
	*tokens = (struct tokens){.settings = settings, .leases = leases, .answer = answer};
	TAILQ_INIT(&tokens->waiters);
	return tokens;
}

static void
dismiss(struct tokens *tokens, struct waiter *waiter, json_t *reply)
{
	TAILQ_REMOVE(&tokens->waiters, waiter, link);
	tokens->waiter_count--;
	tokens->answer(waiter->ticket, reply);
	free(waiter);
}

void
tokens_destroy(struct tokens *tokens)
{
	if (tokens == NULL)
		return;
	for (struct waiter *waiter = TAILQ_FIRST(&tokens->waiters), *next; waiter; waiter = next) {
		next = TAILQ_NEXT(waiter, link);
		dismiss(tokens, waiter, NULL);
	}
	free(tokens);
}

static bool
one_is_free(const struct tokens *tokens)
{
	return (int64_t)leases_count(tokens->leases, LEASE_TOKEN) < tokens->settings->tokens;
}

static json_t *
grant(struct tokens *tokens, struct waiter *waiter, int64_t now_ns)
{
	const struct lease *kept;

	waiter->lease.expires_ns = now_ns + waiter->lease.ttl_ns;
	waiter->lease.summary = json_pack("{ss}", "operation", waiter->operation);
	kept = leases_add(tokens->leases, &waiter->lease);
	if (kept == NULL)
		return reply_error("busy", "out of memory");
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

static int
read_request(const json_t *request, int64_t now_ns, struct waiter *waiter, struct error *err)
{
	const char *operation = NULL;
	int64_t wait_ms = 0;
	bool detach = false;

	if (request_text(request, "operation", OPERATION_SIZE, &operation, err) < 0 ||
	    request_integer(request, "wait_ms", 0, WAIT_MAX_MS, &wait_ms, err) < 0 ||
	    request_flag(request, "detach", &detach, err) < 0 ||
	    lease_read_request(request, &waiter->lease, err) < 0)
		return -EINVAL;
	if (operation == NULL)
		return error_set(err, EINVAL, "give the \"operation\" that is to run");
	snprintf(waiter->operation, sizeof(waiter->operation), "%s", operation);
	waiter->deadline_ns = now_ns + wait_ms * NS_PER_MS;
	if (detach)
		waiter->lease.holder.connection = 0;
	return 0;
}

static json_t *
enqueue(struct tokens *tokens, const struct waiter *asker)
{
	struct waiter *waiter =
		tokens->waiter_count < TOKEN_WAITERS_MAX ? malloc(sizeof(*waiter)) : NULL;

	if (waiter == NULL)
		return reply_error("busy", "%zu requests wait for a token already; try again later",
				   tokens->waiter_count);
	*waiter = *asker;
	TAILQ_INSERT_TAIL(&tokens->waiters, waiter, link);
	tokens->waiter_count++;
	return NULL;
}

json_t *
tokens_acquire(struct tokens *tokens, const json_t *request, struct caller caller, void *ticket,
	       int64_t now_ns)
{
	struct waiter asker = {
		.ticket = ticket,
		.connection = caller.connection,
		.lease = {.kind = LEASE_TOKEN,
			  .holder = caller,
			  .ttl_ns = tokens->settings->token_ttl_ns},
	};
	struct error err;

	if (read_request(request, now_ns, &asker, &err) < 0)
		return reply_bad_request(&err);
	if (!operation_is_heavy(tokens->settings, asker.operation))
		return json_pack("{ss sb sb}", "status", "success", "granted", true, "heavy",
				 false);
	if (tokens->waiter_count == 0 && one_is_free(tokens))
		return grant(tokens, &asker, now_ns);
	return asker.deadline_ns > now_ns ? enqueue(tokens, &asker) : deny("every token is held");
}

int64_t
tokens_serve(struct tokens *tokens, int64_t now_ns)
{
	int64_t next_ns = TIME_NEVER;

	for (struct waiter *waiter = TAILQ_FIRST(&tokens->waiters), *next; waiter; waiter = next) {
		next = TAILQ_NEXT(waiter, link);
		if (one_is_free(tokens))
			dismiss(tokens, waiter, grant(tokens, waiter, now_ns));
		else if (waiter->deadline_ns <= now_ns)
			dismiss(tokens, waiter, deny("no token came free within wait_ms"));
		else
			next_ns = MIN(next_ns, waiter->deadline_ns);
	}
	return next_ns;
}

void
tokens_disconnect(struct tokens *tokens, uint64_t connection)
{
	for (struct waiter *waiter = TAILQ_FIRST(&tokens->waiters), *next; waiter; waiter = next) {
		next = TAILQ_NEXT(waiter, link);
		if (connection != 0 && waiter->connection == connection)
			dismiss(tokens, waiter, NULL);
	}
}
