/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocator.h"
#include "sched/lease/tokens.h"

/*
 * A daemon's decisions on leases: what to grant, when each ends, and when a reply may go. A reply
 * that tells of a change waits until the change is stored. It does no I/O and reads no clock.
 * Events come in with the time, and actions go out through callbacks, none of which may call back
 * in. Call lender_tick() after every event that leaves a query open or ends a token,
 * and whenever the store has got further.
 */
struct lender;

enum lender_query {
	LENDER_ALLOCATE,
	LENDER_ACQUIRE,
	LENDER_RENEW,
	LENDER_RELEASE,
	LENDER_LEASES,
};

struct lender_settings {
	const struct throttle_settings *throttle;
	const char *state_dir; /* for messages */
	uint64_t seed;         /* as for leases_create() */
};

struct lender_actions {
	/* Returns the change's serial number in the store, or 0 if it is not to be stored. */
	uint64_t (*store)(void *context, const struct lease *lease, enum lease_event event);
	/* Takes over the reply to a query that lender_answer() left open. */
	void (*reply)(void *context, void *ticket, json_t *reply);
};

/* It creates allocator->leases, to which stored leases may be added, and destroys them too. */
struct lender *lender_create(const struct lender_settings *settings, struct allocator *allocator,
			     const struct lender_actions *actions, void *context);

/* Answers every query that is open. */
void lender_destroy(struct lender *lender, struct store_progress progress);

/* Returns the reply, or NULL if that will come later, with the ticket. */
json_t *lender_answer(struct lender *lender, enum lender_query query, const json_t *request,
		      struct caller caller, void *ticket, int64_t now_ns);

/* The same for LENDER_ALLOCATE, with a job as for allocator_answer(). */
json_t *lender_allocate(struct lender *lender, const json_t *request, const struct job_share *job,
			uid_t uid, void *ticket, int64_t now_ns);

const struct tokens *lender_tokens(const struct lender *lender);

/* Ends a connection's waits and tokens. Returns false if it held none, and needs no tick. */
bool lender_disconnect(struct lender *lender, uint64_t connection);

/* Does what is due, and returns when it must be called again. */
int64_t lender_tick(struct lender *lender, struct store_progress progress, int64_t now_ns);
