/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <math.h>

#include "counter_rate.h"
#include "probe_evidence.h"
#include "throttle.h"

/* What is known of each resource. Private to throttle.c, which keeps it, and throttle_reply.c. */

/* The counters of load and of congestion are the first of enum nic_counter. */
#define WATCHED_COUNTERS (NIC_ALLOWANCE_EXCEEDED + 1)
#define NO_COUNTER (-1)

struct load {
	struct counter_rate rates[WATCHED_COUNTERS];
	double gbps;
	int64_t sampled_ns;
	struct edge_tally tally;
	struct probe_evidence probes;

	/* As of the last judgement. */
	double per_s[WATCHED_COUNTERS];
	double utilization;
	int congested_counter;
	enum throttle_action by_load, action;
};

/* In bytes a second; NAN only if neither is known. */
static inline double
busier_direction(const struct load *load)
{
	return fmax(load->per_s[NIC_RX_BYTES], load->per_s[NIC_TX_BYTES]);
}

struct throttle {
	const struct throttle_settings *settings;
	const struct resource_list *resources;
	int worst; /* -1 if there is no resource */
	struct load loads[];
};
