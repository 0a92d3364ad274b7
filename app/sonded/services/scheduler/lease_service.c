/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/services/scheduler/lease_service.h"

#include "fleet/random_id.h"
#include "sched/lease/lease_store.h"
#include "sched/lease/lender.h"

#define TIMER_ACCURACY_US 1000

/* Its times are on CLOCK_MONOTONIC, like the event loop's timers. */
struct lease_service {
	const struct setup *setup;
	struct rail_watch *rails;
	struct subscriptions *subscriptions;
	const struct allocator *allocator;
	struct rail_inquiries *inquiries;
	struct lender *lender;
	struct lease_store *store; /* NULL while it restores its own leases */
	sd_event_source *store_source, *timer;
};

static uint64_t
on_change(void *context, const struct lease *lease, enum lease_event event)
{
	struct lease_service *service = context;
	/* A stopping daemon closes every connection. The operations go on, so keep their tokens. */
	bool outlives_us = event == LEASE_DISCONNECTED &&
			   sd_event_get_state(service->setup->loop) == SD_EVENT_FINISHED;

	if (lease->kind == LEASE_ALLOCATION)
		rail_watch_note_lease(service->rails);
	if (subscriptions_want(service->subscriptions, "lease")) {
		json_t *change = lease_describe(lease, clock_ns(CLOCK_MONOTONIC));

		json_object_set_new(change, "event", json_string(lease_event_names[event]));
		subscriptions_announce(service->subscriptions, "lease", change);
	}
	return service->store != NULL && !outlives_us
		       ? lease_store_put(service->store, lease, event)
		       : 0;
}

static void
on_reply(UNUSED void *context, void *query, json_t *reply)
{
	query_finish(query, reply);
}

static void
tick_by(struct lease_service *service, int64_t when_ns)
{
	sd_event_source_set_time(service->timer, when_ns == TIME_NEVER
							 ? UINT64_MAX
							 : (uint64_t)when_ns / NS_PER_US + 1);
}

static void
tick(struct lease_service *service)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t next_ns =
		lender_tick(service->lender, lease_store_progress(service->store), now_ns);
	int64_t retry_ns = lease_store_flush(service->store, now_ns);

	tick_by(service, MIN(next_ns, retry_ns));
}

static int
on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *service)
{
	tick(service);
	return 0;
}

static int
on_stored(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *service)
{
	tick(service);
	return 0;
}

static json_t *
allocate_job(struct query *query, struct job_share *job)
{
	struct lease_service *service = query->state;
	json_t *reply;

	rail_watch_assess(service->rails);
	if (job != NULL)
		rail_watch_lend_ports(service->rails, job);
	reply = lender_allocate(service->lender, query->request, job, query->uid, query,
				clock_ns(CLOCK_MONOTONIC));
	if (reply == NULL)
		tick(service);
	return reply;
}

static json_t *
answer_allocate(void *state, struct query *query)
{
	const struct lease_service *service = state;

	return rail_inquire(service->inquiries, query,
			    allocator_needs_rails(service->allocator, query->request, query->uid),
			    allocate_job);
}

static json_t *answer(void *state, struct query *query);

static const struct query_type types[] = {
	[LENDER_ALLOCATE] = {"allocate", allocate_fields, false, answer_allocate},
	[LENDER_ACQUIRE] = {"acquire", acquire_fields, false, answer},
	[LENDER_RENEW] = {"renew", lease_renewal_fields, false, answer},
	[LENDER_RELEASE] = {"release", lease_selection_fields, false, answer},
	[LENDER_LEASES] = {"leases", lease_selection_fields, true, answer},
	{0},
};

static json_t *
answer(void *state, struct query *query)
{
	struct lease_service *service = state;
	struct caller caller = {query->client->uid, (uintptr_t)query->client,
				!query->client->lasting};
	enum lender_query kind = query->type - types;
	json_t *reply;

	reply = lender_answer(service->lender, kind, query->request, caller, query,
			      clock_ns(CLOCK_MONOTONIC));
	if (reply == NULL)
		tick(service);
	return reply;
}

static void
on_close(void *state, struct query_client *client)
{
	struct lease_service *service = state;

	/* Not at once: a daemon that is stopping must not pass on tokens that are still in use. */
	if (lender_disconnect(service->lender, (uintptr_t)client))
		tick_by(service, 0);
}

static void
stop(void *state)
{
	struct lease_service *service = state;

	lender_destroy(service->lender, service->store != NULL
						? lease_store_progress(service->store)
						: (struct store_progress){0});
	sd_event_source_disable_unref(service->timer);
	sd_event_source_disable_unref(service->store_source);
	lease_store_close(service->store);
	g_free(service);
}

int
lease_service_start(struct services *services, struct allocator *allocator,
		    struct rail_watch *rails, struct rail_inquiries *inquiries,
		    struct subscriptions *subscriptions, struct load_watch *load, struct error *err)
{
	static const struct lender_actions actions = {on_change, on_reply};
	const struct setup *setup = services->setup;
	struct lender_settings settings = {&setup->config.scheduler.throttle,
					   setup->config.state_dir, random_id()};
	struct store_time now = {clock_ns(CLOCK_MONOTONIC), setup->boot_id};
	struct lease_service *service = g_new(struct lease_service, 1);
	int rc;

	*service = (struct lease_service){setup, rails, subscriptions, allocator, inquiries};
	service->lender = lender_create(&settings, allocator, &actions, service);
	load_watch_set_tokens(load, lender_tokens(service->lender));
	services_add(services, &(struct service){service, stop});
	rc = lease_store_open(settings.state_dir, allocator->leases, now, &service->store, err);
	if (rc < 0)
		return rc;

	rc = sd_event_add_io(setup->loop, &service->store_source, lease_store_fd(service->store),
			     EPOLLIN, on_stored, service);
	if (rc >= 0)
		rc = sd_event_add_time(setup->loop, &service->timer, CLOCK_MONOTONIC, 0,
				       TIMER_ACCURACY_US, on_timer, service);
	if (rc >= 0)
		rc = sd_event_source_set_enabled(service->timer, SD_EVENT_ON);
	if (rc < 0)
		return error_errno(err, -rc, "cannot watch the leases");
	query_register(&services->queries, types, service, on_close);
	return 0;
}
