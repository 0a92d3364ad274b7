/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"
#include "sonded/services/scheduler/load_watch.h"

/* The queries of schedulers: allocation, tokens and the throttle. */
struct scheduler;
struct leases;

int scheduler_start(struct services *services, struct node *node, const struct dataplane *plane,
		    const struct port_watch *watch, struct subscriptions *subscriptions,
		    struct publisher *publisher, struct remote *remote, struct scheduler **started,
		    struct error *err);

const struct load_watch *scheduler_load(const struct scheduler *scheduler);
const struct leases *scheduler_leases(const struct scheduler *scheduler);
