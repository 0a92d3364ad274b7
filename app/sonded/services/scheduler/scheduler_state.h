/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/publisher.h"
#include "sched/alloc/nic_fitness.h"
#include "sched/lease/lease_store.h"
#include "sched/throttle/load_sampler.h"
#include "sched/throttle/throttle.h"
#include "sched/throttle/tokens.h"
#include "sonded/services/health/port_watch.h"
#include "sonded/services/remote.h"

/*
 * The I/O around lib/sched. Private to scheduler*.c. Its times are on
 * CLOCK_MONOTONIC, like the event loop's timers.
 */

struct scheduler {
	const struct setup *setup;
	struct queries *queries;
	const struct dataplane *plane;
	const struct port_watch *watch;
	struct remote *remote;
	struct publisher *publisher;

	json_t *watched_ports; /* the ports and NICs that the next four were made for */
	struct resource_list *resources;
	struct load_sampler *sampler;
	sd_event_source *sampler_source;
	struct throttle *throttle;
	enum throttle_action announced_action;
	int64_t advice_wanted_until_ns;

	struct topology *topology; /* replaced when NICs come late */
	struct topology_reload *reload;
	struct nic_list followed_nics; /* a copy of the daemon's, as the topology last saw them */
	struct allocator allocator;
	struct tokens *tokens;
	struct lease_store *store;
	uint64_t store_serial;   /* of the latest change */
	uint64_t overdue_serial; /* of the latest that a reply gave up waiting for */
	sd_event_source *store_source, *lease_timer;
	TAILQ_HEAD(, held_reply) held_replies;

	LIST_HEAD(, subscriber) subscribers;

	/* For each of the daemon's ports. */
	struct port_view {
		int resource;
		int nic; /* among the topology's fabric NICs, or NO_NIC */
	} ports[PORTS_MAX];
};

static inline int64_t
scheduler_now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* Each part registers its own queries. A `stop` also undoes a `start` that failed or never ran. */

int scheduler_load_start(struct scheduler *scheduler, struct error *err);
void scheduler_load_tick(struct scheduler *scheduler);
void scheduler_load_follow_ports(struct scheduler *scheduler);
void scheduler_load_stop(struct scheduler *scheduler);

int scheduler_leases_start(struct scheduler *scheduler, struct error *err);
void scheduler_leases_stop(struct scheduler *scheduler);

void scheduler_topology_reload(struct scheduler *scheduler);
void scheduler_topology_stop(struct scheduler *scheduler);

int scheduler_fleet_start(struct scheduler *scheduler, struct error *err);

/* Brings the allocator's view of each NIC's health and load up to date. */
void scheduler_assess_nics(struct scheduler *scheduler);

int scheduler_subscribers_start(struct scheduler *scheduler, struct error *err);

bool scheduler_has_subscriber(const struct scheduler *scheduler, const char *type);

/* Sends a record or a change to those who asked for its `type`. */
void scheduler_announce(struct scheduler *scheduler, json_t *news);

/* Announces a change that is not journalled. Takes over `fields`. */
void scheduler_announce_change(struct scheduler *scheduler, const char *type, json_t *fields);
