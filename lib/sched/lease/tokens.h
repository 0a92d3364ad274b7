/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/lease/lease.h"
#include "sched/throttle/throttle_settings.h"

/*
 * A token is permission to run a heavy operation. It is a lease, and ends as leases do. Those who
 * must wait for one are served in order.
 */
struct tokens;

#define TOKEN_WAITERS_MAX 4096

/* Gives a waiter its reply, or NULL if its connection has gone. It must not call back in. */
typedef void token_answer(void *context, void *ticket, json_t *reply, bool granted);

/* The settings and the leases must outlive it. */
struct tokens *tokens_create(const struct throttle_settings *settings, struct leases *leases,
			     token_answer *answer, void *context);

/* Answers NULL to all who still wait. */
void tokens_destroy(struct tokens *tokens);

/* The query `acquire`. NULL means that the caller waits, and will be answered by its ticket. */
extern const struct field acquire_fields[];
json_t *tokens_acquire(struct tokens *tokens, const json_t *request, struct caller caller,
		       void *ticket, int64_t now_ns);

/*
 * Grants what is free and refuses those whose wait_ms has run out. Call it whenever a token
 * has ended, and by the time that it returns (TIME_NEVER if nobody waits).
 */
int64_t tokens_serve(struct tokens *tokens, int64_t now_ns);

void tokens_disconnect(struct tokens *tokens, uint64_t connection);

/* Whether a token is free, or is held under this id (which may be NULL) or by this connection. */
bool tokens_let_run(const struct tokens *tokens, const char *lease_id, uint64_t connection);

/* The `tokens` of get_bandwidth_stats. */
json_t *tokens_describe(const struct tokens *tokens);
