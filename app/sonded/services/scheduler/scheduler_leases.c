/* SPDX-License-Identifier: BSD-3-Clause */
/* Allocations and tokens: their queries, their timer, and the wait for the lease store. */
#include <stdlib.h>

#include "sonded/services/scheduler/scheduler_state.h"

/* How long a reply waits for its change to be stored. */
#define ALLOCATION_WAIT_NS (2 * NS_PER_S)
#define STORE_WAIT_NS (250 * NS_PER_MS)
#define TIMER_ACCURACY_US 1000

struct held_reply {
	TAILQ_ENTRY(held_reply) link;
	struct scheduler *scheduler;
	struct query *query;
	json_t *reply;
	uint64_t serial;
	int64_t deadline_ns;
	bool allocates, is_retry;
};

static struct store_time
store_time_now(const struct scheduler *scheduler)
{
	return (struct store_time){scheduler_now(), scheduler->setup->boot_id};
}

static void
on_lease(void *context, const struct lease *lease, enum lease_event event)
{
	struct scheduler *scheduler = context;
	/* A daemon that stops closes every connection, but the operations go on. */
	bool outlives_us = event == LEASE_DISCONNECTED &&
			   sd_event_get_state(scheduler->setup->loop) == SD_EVENT_FINISHED;

	allocator_note_lease(&scheduler->allocator, lease, event);
	/* There is no store yet while it restores its own leases. */
	if (scheduler->store != NULL && !outlives_us)
		scheduler->store_serial =
			lease_store_put(scheduler->store, lease, event, store_time_now(scheduler));
	if (LIST_EMPTY(&scheduler->subscribers))
		return;

	json_t *change = lease_describe(lease, scheduler_now());

	json_object_set_new(change, "event", json_string(lease_event_names[event]));
	scheduler_announce_change(scheduler, "lease", change);
}

/* A restart would forget the lease and grant its channels again, so it must not be given out. */
static void
withdraw_unstored(struct held_reply *held)
{
	struct leases *leases = held->scheduler->allocator.leases;
	json_t *found;

	if (!held->is_retry)
		json_decref(leases_answer_release(leases, held->reply, 0));
	found = leases_answer_list(leases, held->reply, 0);
	if (json_array_size(json_object_get(found, "leases")) == 0) {
		json_decref(held->reply);
		held->reply = reply_error("not_stored",
					  "no lease is granted while the disk under %s is full, "
					  "failing or stalled; a dry run still answers",
					  held->scheduler->setup->config.state_dir);
	}
	json_decref(found);
}

/* Returns when the next one must go. */
static int64_t
send_held_replies(struct scheduler *scheduler, int64_t now_ns)
{
	struct store_progress progress = lease_store_progress(scheduler->store);
	int64_t next_ns = TIME_NEVER;

	for (struct held_reply *held = TAILQ_FIRST(&scheduler->held_replies), *next; held;
	     held = next) {
		bool is_tried = held->serial <= progress.tried;
		/* A stalled disk holds up one heavy operation, and not each in turn. */
		bool is_in_vain = !held->allocates && scheduler->overdue_serial > progress.tried;

		next = TAILQ_NEXT(held, link);
		if (!is_tried && !is_in_vain && held->deadline_ns > now_ns) {
			next_ns = MIN(next_ns, held->deadline_ns);
			continue;
		}
		if (!is_tried && !is_in_vain)
			scheduler->overdue_serial = held->serial;
		TAILQ_REMOVE(&scheduler->held_replies, held, link);
		json_object_set_new(held->reply, "stored",
				    json_boolean(held->serial <= progress.written));
		if (held->allocates && held->serial > progress.written)
			withdraw_unstored(held);
		query_finish(held->query, held->reply);
		free(held);
	}
	return next_ns;
}

static void
settle_by(struct scheduler *scheduler, int64_t when_ns)
{
	sd_event_source_set_time(scheduler->lease_timer,
				 when_ns == TIME_NEVER ? UINT64_MAX
						       : (uint64_t)when_ns / NS_PER_US + 1);
}

/* Does all that is due after a change, or at a deadline. */
static void
settle(struct scheduler *scheduler)
{
	struct leases *leases = scheduler->allocator.leases;
	int64_t now_ns = scheduler_now(), waiter_ns, expiry_ns, reply_ns;

	leases_expire(leases, now_ns);
	waiter_ns = tokens_serve(scheduler->tokens, now_ns);
	expiry_ns = leases_expire(leases, now_ns); /* now with the tokens just granted */
	reply_ns = send_held_replies(scheduler, now_ns);
	settle_by(scheduler, MIN(MIN(waiter_ns, expiry_ns), reply_ns));
}

static int
on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *scheduler)
{
	settle(scheduler);
	return 0;
}

static int
on_stored(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *scheduler)
{
	settle(scheduler);
	return 0;
}

static struct held_reply *
held_reply_create(struct scheduler *scheduler, struct query *query)
{
	struct held_reply *held = malloc(sizeof(*held));

	if (held != NULL)
		*held = (struct held_reply){
			.scheduler = scheduler, .query = query, .serial = scheduler->store_serial};
	return held;
}

/* Sends the reply once its change would survive the daemon's death. */
static void
hold(struct held_reply *held, json_t *reply)
{
	held->reply = reply;
	held->serial = held->scheduler->store_serial;
	held->deadline_ns =
		scheduler_now() + (held->allocates ? ALLOCATION_WAIT_NS : STORE_WAIT_NS);
	TAILQ_INSERT_TAIL(&held->scheduler->held_replies, held, link);
}

/* Returns the reply if it need not wait. */
static json_t *
hold_if_changed(struct held_reply *held, json_t *reply)
{
	struct scheduler *scheduler = held->scheduler;
	bool changed = scheduler->store_serial > held->serial;

	if (changed)
		hold(held, reply);
	else
		free(held);
	settle(scheduler);
	return changed ? NULL : reply;
}

static json_t *
out_of_memory(void)
{
	return reply_error("busy", "out of memory");
}

static json_t *
answer_allocate(void *state, struct query *query)
{
	struct scheduler *scheduler = state;
	size_t before = leases_count(scheduler->allocator.leases, LEASE_ALLOCATION);
	struct held_reply *held = held_reply_create(scheduler, query);
	json_t *reply;

	if (held == NULL)
		return out_of_memory();
	scheduler_assess_nics(scheduler);
	reply = allocator_answer(&scheduler->allocator, query->request, query->client->uid,
				 scheduler_now());
	held->allocates = true;
	held->is_retry = leases_count(scheduler->allocator.leases, LEASE_ALLOCATION) == before;
	return hold_if_changed(held, reply);
}

static json_t *
answer_renew(void *state, struct query *query)
{
	struct scheduler *scheduler = state;
	struct held_reply *held = held_reply_create(scheduler, query);

	if (held == NULL)
		return out_of_memory();
	return hold_if_changed(held,
			       leases_answer_renew(scheduler->allocator.leases, query->request,
						   query->client->uid, scheduler_now()));
}

static json_t *
answer_release(void *state, struct query *query)
{
	struct scheduler *scheduler = state;
	struct held_reply *held = held_reply_create(scheduler, query);

	if (held == NULL)
		return out_of_memory();
	return hold_if_changed(held, leases_answer_release(scheduler->allocator.leases,
							   query->request, query->client->uid));
}

static json_t *
answer_leases(void *state, struct query *query)
{
	const struct scheduler *scheduler = state;

	return leases_answer_list(scheduler->allocator.leases, query->request, scheduler_now());
}

static uint64_t
connection_of(const struct query_client *client)
{
	return client->lasting ? (uintptr_t)client : 0;
}

static json_t *
answer_acquire(void *state, struct query *query)
{
	struct scheduler *scheduler = state;
	struct caller caller = {query->client->uid, connection_of(query->client)};
	struct held_reply *held = held_reply_create(scheduler, query);
	json_t *reply;

	if (held == NULL)
		return out_of_memory();
	reply = tokens_acquire(scheduler->tokens, query->request, caller, held, scheduler_now());
	if (reply != NULL)
		return hold_if_changed(held, reply);
	/* It waits in the queue for tokens, which now owns `held`. */
	settle(scheduler);
	return NULL;
}

static void
answer_waiter(void *ticket, json_t *reply)
{
	struct held_reply *held = ticket;

	if (json_is_true(json_object_get(reply, "granted"))) {
		hold(held, reply);
		return;
	}
	query_finish(held->query,
		     reply ?: reply_error("stopping", "the daemon is closing the connection"));
	free(held);
}

static void
on_close(void *state, struct query_client *client)
{
	struct scheduler *scheduler = state;
	struct leases *leases = scheduler->allocator.leases;
	size_t tokens_before = leases_count(leases, LEASE_TOKEN);

	tokens_disconnect(scheduler->tokens, connection_of(client));
	leases_disconnect(leases, connection_of(client));
	/* Not at once: a daemon that is stopping must not pass on tokens that are still in use. */
	if (leases_count(leases, LEASE_TOKEN) < tokens_before)
		settle_by(scheduler, 0);
}

static int
open_leases(struct scheduler *scheduler, struct error *err)
{
	const struct config *config = &scheduler->setup->config;
	struct allocator *allocator = &scheduler->allocator;
	int rc = topology_load(&config->scheduler.allocator.topology, &scheduler->topology, err);

	if (rc < 0)
		return rc;
	allocator->settings = &config->scheduler.allocator;
	allocator->topology = scheduler->topology;
	allocator->leases = leases_create(on_lease, scheduler);
	scheduler->tokens =
		tokens_create(&config->scheduler.throttle, allocator->leases, answer_waiter);
	if (allocator->leases == NULL || scheduler->tokens == NULL)
		return error_no_memory(err);
	return lease_store_open(config->state_dir, allocator->leases, store_time_now(scheduler),
				&scheduler->store, err);
}

int
scheduler_leases_start(struct scheduler *scheduler, struct error *err)
{
	static const char *const allocate_fields[] = {
		"channels", "policy", "reach",   "max_per_nic",   "gpus",
		"owner",    "ttl_ms", "dry_run", "keep_degraded", NULL};
	static const char *const acquire_fields[] = {"operation", "wait_ms", "ttl_ms",
						     "detach",    "owner",   NULL};
	static const char *const renew_fields[] = {"lease", "owner", "ttl_ms", NULL};
	static const char *const lease_fields[] = {"lease", "owner", NULL};
	static const struct query_type types[] = {
		{"allocate", allocate_fields, false, answer_allocate},
		{"acquire", acquire_fields, false, answer_acquire},
		{"renew", renew_fields, false, answer_renew},
		{"release", lease_fields, false, answer_release},
		{"leases", lease_fields, true, answer_leases},
		{0},
	};
	sd_event *loop = scheduler->setup->loop;
	int rc = open_leases(scheduler, err);

	if (rc < 0)
		return rc;
	if (sd_event_add_io(loop, &scheduler->store_source, lease_store_fd(scheduler->store),
			    EPOLLIN, on_stored, scheduler) < 0 ||
	    sd_event_add_time(loop, &scheduler->lease_timer, CLOCK_MONOTONIC, 0, TIMER_ACCURACY_US,
			      on_timer, scheduler) < 0 ||
	    sd_event_source_set_enabled(scheduler->lease_timer, SD_EVENT_ON) < 0)
		return error_no_memory(err);
	query_register(scheduler->queries, types, scheduler, on_close);
	return 0;
}

void
scheduler_leases_stop(struct scheduler *scheduler)
{
	if (scheduler->store != NULL)
		send_held_replies(scheduler, TIME_NEVER);
	sd_event_source_disable_unref(scheduler->lease_timer);
	sd_event_source_disable_unref(scheduler->store_source);
	lease_store_close(scheduler->store);
	tokens_destroy(scheduler->tokens);
	leases_destroy(scheduler->allocator.leases);
	topology_destroy(scheduler->topology);
	nic_list_free(&scheduler->followed_nics);
}
