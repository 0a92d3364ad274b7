/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/lease/lender.h"

#include <glib.h>

#include "base/reply.h"

/* How long a reply waits for its change to be stored. */
#define ALLOCATION_WAIT_NS (2 * NS_PER_S)
#define STORE_WAIT_NS (250 * NS_PER_MS)

struct change {
	uint64_t serial;
	size_t lease; /* its number */
	enum lease_event event;
};

struct held_reply {
	void *ticket;
	json_t *reply;
	struct change change; /* the last that it tells of */
	bool allocates;
	int64_t deadline_ns;
};

struct lender {
	const char *state_dir;
	struct allocator *allocator;
	const struct lender_actions *actions;
	void *context;
	struct tokens *tokens;
	GQueue held_replies;
	struct change latest;
	uint64_t overdue_serial; /* of the latest change that a reply gave up waiting for */
	int64_t tick_ns;
};

static void
on_lease(void *context, const struct lease *lease, enum lease_event event)
{
	struct lender *lender = context;
	uint64_t serial;

	allocator_note_lease(lender->allocator, lease, event);
	serial = lender->actions->store(lender->context, lease, event);
	if (serial > 0)
		lender->latest = (struct change){serial, lease->number, event};
}

static void
hold(struct lender *lender, void *ticket, json_t *reply, bool allocates, int64_t now_ns)
{
	struct held_reply held = {ticket, reply, lender->latest, allocates,
				  now_ns + (allocates ? ALLOCATION_WAIT_NS : STORE_WAIT_NS)};

	g_queue_push_tail(&lender->held_replies, g_memdup2(&held, sizeof(held)));
}

static void
answer_waiter(void *context, void *ticket, json_t *reply, bool granted)
{
	struct lender *lender = context;

	if (granted)
		hold(lender, ticket, reply, false, lender->tick_ns);
	else
		lender->actions->reply(
			lender->context, ticket,
			reply ?: reply_error("stopping", "the daemon is closing the connection"));
}

struct lender *
lender_create(const struct lender_settings *settings, struct allocator *allocator,
	      const struct lender_actions *actions, void *context)
{
	struct lender *lender = g_new(struct lender, 1);

	*lender = (struct lender){settings->state_dir, allocator, actions, context};
	allocator->leases = leases_create(settings->seed, on_lease, lender);
	lender->tokens =
		tokens_create(settings->throttle, allocator->leases, answer_waiter, lender);
	return lender;
}

json_t *
lender_allocate(struct lender *lender, const json_t *request, const struct job_share *job,
		uid_t uid, void *ticket, int64_t now_ns)
{
	uint64_t serial = lender->latest.serial;
	json_t *reply = allocator_answer(lender->allocator, request, job, uid, now_ns);

	if (lender->latest.serial == serial)
		return reply;
	hold(lender, ticket, reply, true, now_ns);
	return NULL;
}

json_t *
lender_answer(struct lender *lender, enum lender_query query, const json_t *request,
	      struct caller caller, void *ticket, int64_t now_ns)
{
	struct leases *leases = lender->allocator->leases;
	uint64_t serial = lender->latest.serial;
	json_t *reply;

	if (query == LENDER_ALLOCATE)
		return lender_allocate(lender, request, NULL, caller.uid, ticket, now_ns);
	if (query == LENDER_ACQUIRE)
		reply = tokens_acquire(lender->tokens, request, caller, ticket, now_ns);
	else if (query == LENDER_RENEW)
		reply = leases_answer_renew(leases, request, caller.uid, now_ns);
	else if (query == LENDER_RELEASE)
		reply = leases_answer_release(leases, request, caller.uid);
	else
		reply = leases_answer_list(leases, request, now_ns);
	if (lender->latest.serial == serial)
		return reply;
	hold(lender, ticket, reply, false, now_ns);
	return NULL;
}

const struct tokens *
lender_tokens(const struct lender *lender)
{
	return lender->tokens;
}

bool
lender_disconnect(struct lender *lender, uint64_t connection)
{
	struct leases *leases = lender->allocator->leases;
	size_t tokens_before = leases_count(leases, LEASE_TOKEN);

	tokens_disconnect(lender->tokens, connection);
	leases_disconnect(leases, connection);
	return leases_count(leases, LEASE_TOKEN) < tokens_before;
}

/* Returns when the next one must go. */
static int64_t
send_due_replies(struct lender *lender, struct store_progress progress, int64_t now_ns)
{
	struct leases *leases = lender->allocator->leases;
	int64_t next_ns = TIME_NEVER;

	for (GList *link = lender->held_replies.head, *next; link != NULL; link = next) {
		struct held_reply *held = link->data;
		bool is_stored = held->change.serial <= progress.written;
		/* Once a reply has timed out on a stalled disk, only allocations wait for it. */
		bool is_in_vain = !held->allocates && lender->overdue_serial > progress.tried;

		next = link->next;
		if (held->change.serial > progress.tried && !is_in_vain) {
			if (held->deadline_ns > now_ns) {
				next_ns = MIN(next_ns, held->deadline_ns);
				continue;
			}
			lender->overdue_serial = held->change.serial;
		}
		g_queue_delete_link(&lender->held_replies, link);
		json_object_set_new(held->reply, "stored", json_boolean(is_stored));

		/*
		 * A restart would forget an allocation that is not stored, and grant its channels
		 * again. So it is withdrawn, and any retry that renewed it is refused with it.
		 */
		if (held->allocates && !is_stored && held->change.event == LEASE_GRANTED)
			leases_withdraw(leases, held->change.lease);
		if (held->allocates && !is_stored &&
		    leases_find_number(leases, held->change.lease) == NULL) {
			json_decref(held->reply);
			held->reply =
				reply_error("not_stored",
					    "no lease is granted while the disk under %s is full, "
					    "failing or stalled; a dry run still answers",
					    lender->state_dir);
		}
		lender->actions->reply(lender->context, held->ticket, held->reply);
		g_free(held);
	}
	return next_ns;
}

int64_t
lender_tick(struct lender *lender, struct store_progress progress, int64_t now_ns)
{
	struct leases *leases = lender->allocator->leases;
	int64_t waiter_ns, expiry_ns, reply_ns;

	lender->tick_ns = now_ns;
	leases_expire(leases, now_ns);
	waiter_ns = tokens_serve(lender->tokens, now_ns);
	expiry_ns = leases_expire(leases, now_ns); /* now with the tokens just granted */
	reply_ns = send_due_replies(lender, progress, now_ns);
	return MIN(MIN(waiter_ns, expiry_ns), reply_ns);
}

void
lender_destroy(struct lender *lender, struct store_progress progress)
{
	send_due_replies(lender, progress, TIME_NEVER);
	tokens_destroy(lender->tokens);
	g_clear_pointer(&lender->allocator->leases, leases_destroy);
	g_free(lender);
}
