/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocator.h"
#include "sched/throttle/throttle_settings.h"

/* How fit and how busy a host is: the reply to `host`, and, packed, its STATUS_HOST. */

/* An integer that is unknown is -1. */
struct port_summary {
	const char *name, *nic, *reason;
	enum port_state health;
	enum throttle_action action;
	bool has_load;
	double utilization;
	int64_t health_age_ms, load_age_ms, free_channels;
	const char *rail;
};

/* A fabric NIC of which no port can tell. */
struct unprobed_nic {
	const char *name, *why_down;
};

#define PLEDGES_MAX 64

struct host_summary {
	enum port_state health;
	enum throttle_action action;
	double utilization; /* NAN: unknown */
	int64_t gpus;
	int64_t free_channels; /* -1 if it has no fabric NIC */
	struct port_summary *ports;
	size_t port_count;
	int64_t leases; /* allocations and tokens */
	uint8_t leased_gpus[TOPOLOGY_GPUS_MAX], shared_gpus[TOPOLOGY_GPUS_MAX];
	uint8_t leased_count, shared_count;
	struct unprobed_nic *unprobed;
	struct job_pledge *pledges; /* of the latest leases */
	size_t unprobed_count, pledge_count;
};

extern const struct field host_summary_fields[];

/*
 * Sets the health from that of the ports, and what follows from the allocator. `unprobed` and
 * `pledges` become vectors.
 */
void host_summary_complete(struct host_summary *host, const struct allocator *allocator);

/* It changes with whatever a scheduler should learn at once, and not with ages or loads. */
uint64_t host_summary_digest(const struct host_summary *host);
