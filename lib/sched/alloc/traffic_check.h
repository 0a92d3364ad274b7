/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocate.h"

/* Whether a job's traffic goes where its allocation says, by this host's counters. */

struct traffic_settings {
	int64_t duration_ns;
	double idle_gbps; /* 0: a thousandth of the link's speed */
};

extern const struct field traffic_options[];

/*
 * Watches for the duration, and replies with a verdict on each planned NIC, and on any other
 * NIC that carries traffic. A NIC may be in the plan several times. `root` is as in host/nic.h.
 */
json_t *traffic_check(const char *root, const struct granted_nic *plan, size_t plan_count,
		      const struct traffic_settings *settings);
