/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/option.h"

/* Whether a job's traffic goes where its allocation says, by this host's counters. */

struct traffic_settings {
	int64_t duration_ns;
	double idle_gbps; /* 0: a thousandth of the link's speed */
};

extern const struct field traffic_options[];

/* Adds the "nics" of an allocation or lease to `plan`, an object of channels by NIC name. */
void traffic_plan_add(json_t *plan, const json_t *nics);

/*
 * Watches for the duration, and replies with a verdict on each planned NIC, and on any other
 * NIC that carries traffic. `root` is as in nic.h.
 */
json_t *traffic_check(const char *root, json_t *plan, const struct traffic_settings *settings);
