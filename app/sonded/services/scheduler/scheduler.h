/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/publisher.h"
#include "sonded/services/health/port_watch.h"
#include "sonded/services/remote.h"
#include "sonded/services/service.h"

/* The queries of schedulers: allocation, tokens, the throttle, `fleet` and subscriptions. */
struct scheduler;

int scheduler_start(struct services *services, const struct dataplane *plane,
		    const struct port_watch *watch, struct remote *remote,
		    struct publisher *publisher, struct scheduler **started, struct error *err);

/* As in a reply to get_bandwidth_stats. Unlike that query, it does not quicken the sampling. */
json_t *scheduler_bandwidth_stats(const struct scheduler *scheduler);
