/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <math.h>

#include "sched/throttle/load_meter.h"
#include "sched/throttle/probe_evidence.h"

/* What is known of each resource. Private to throttle.c, which keeps it, and throttle_reply.c. */

#define NO_COUNTER (-1)

struct load {
	struct load_meter meter;
	struct probe_tally tally;
	struct probe_evidence probes;

	/* As of the last judgement. */
	double bytes_per_s[FLOWS];
	double congestion_per_s[NIC_ALLOWANCE_EXCEEDED + 1]; /* from NIC_RX_PAUSE_FRAMES on */
	double utilization;
	int congested_counter;
	enum throttle_action by_load, action;
};

/* In bytes a second; NAN only if neither is known. */
static inline double
busier_direction(const struct load *load)
{
	return fmax(load->bytes_per_s[FLOW_RX], load->bytes_per_s[FLOW_TX]);
}

/* The share of time that a counter's rate stands for, or NAN if it counts events. */
static inline double
paused_share(const struct load *load, int counter)
{
	if (counter == NIC_RX_PAUSE_US)
		return load->congestion_per_s[counter] / 1e6;
	/* The length of InfiniBand's tick is the card's choice: about a nanosecond at 400 Gb/s. */
	return counter == NIC_TX_WAIT_TICKS ? load->congestion_per_s[counter] / 1e9 : NAN;
}

struct throttle {
	const struct throttle_settings *settings;
	const struct resource_list *resources;
	int worst; /* -1 if there is no resource */
	struct load loads[];
};
