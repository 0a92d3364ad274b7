/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/monitor.h"
#include "sonded/dataplane/dataplane.h"

/* Reads the counts of drops and errors of the ports' NICs on a worker, for the health monitor. */
struct link_counters;

/* `started` is set even on failure. */
int link_counters_start(const struct dataplane *plane, struct health_monitor *monitor,
			struct link_counters **started, struct error *err);

/* NULL is allowed. */
void link_counters_stop(struct link_counters *all);

void link_counters_tick(struct link_counters *all, int64_t now_ns);
