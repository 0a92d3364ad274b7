/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sonded/services/remote.h"
#include "sonded/services/scheduler/load_watch.h"

/* The queries of schedulers: allocation, tokens, the throttle, `fleet` and subscriptions. */
struct scheduler;

int scheduler_start(struct services *services, const struct dataplane *plane,
		    const struct port_watch *watch, struct remote *remote,
		    struct publisher *publisher, struct scheduler **started, struct error *err);

const struct load_watch *scheduler_load(const struct scheduler *scheduler);
