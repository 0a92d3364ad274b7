/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/publisher.h"
#include "sched/throttle/throttle.h"
#include "sonded/services/health/port_watch.h"
#include "sonded/services/scheduler/subscriptions.h"

/* Feeds the throttle with samples and probe statistics, and gives out its advice. */
struct load_watch;

int load_watch_start(struct services *services, const struct dataplane *plane,
		     const struct port_watch *ports, struct publisher *publisher,
		     struct subscriptions *subscriptions, struct load_watch **started,
		     struct error *err);

/* Call it before the first query. The leases start later, since they need the load. */
void load_watch_set_tokens(struct load_watch *watch, const struct tokens *tokens);

/* Its times are on CLOCK_MONOTONIC. Unlike a query, these do not quicken the sampling. */
struct advice load_watch_advice(const struct load_watch *watch, int resource);
struct advice load_watch_port_advice(const struct load_watch *watch, const char *port);
