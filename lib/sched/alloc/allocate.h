/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "host/topology.h"

/* Which NICs a job's GPUs should use. A pure function of the request and the state of the host. */

#define CHANNELS_MAX 256 /* for one GPU */
#define CHANNELS_PER_NIC_MAX 65536
/* What a NIC carries well. With TCPX, accepts have stalled at 12. */
#define CHANNELS_PER_NIC_ADVISED 8

enum policy {
	POLICY_NEAREST,
	POLICY_ROUND_ROBIN,
};

enum reach {
	REACH_NEAREST, /* the least distance that the GPU has to any fabric NIC */
	REACH_NUMA,
	REACH_ANY,
};

extern const char *const policy_names[];
extern const char *const reach_names[];

struct demand {
	uint64_t gpus; /* a bit for each of the topology's */
	int64_t channels;
	int64_t max_per_nic; /* with those of other leases; 0: no cap */
	enum policy policy;
	enum reach reach;
	bool keep_degraded; /* avoid only NICs that are down */
};

/* Where several ports lie on one NIC, the verdict that comes last here holds. */
enum nic_fitness {
	NIC_UNPROBED, /* no port lies on it, so nothing speaks for or against it */
	NIC_UNKNOWN,  /* its port has had no good exchanges of late, through no known fault */
	NIC_HEALTHY,
	NIC_DEGRADED,
	NIC_DOWN,
};

/* As a port's health is called. The first two are both "unknown". */
extern const char *const nic_fitness_names[];

/* All zeroes is a NIC that is free, and of which nothing else is known. */
struct nic_state {
	enum nic_fitness fitness;
	const char *evidence; /* for its not being healthy */
	bool is_absent;       /* the topology is evidently another host's */
	int64_t leased_channels;
	double utilization;
};

/* Reads "gpus", "channels", "policy", "reach", "max_per_nic" and "keep_degraded" from a query. */
int demand_read(const json_t *request, const struct topology *topology, struct demand *demand,
		struct error *err);

/* In a form that demand_read() takes, and that is equal for equal demands. */
json_t *demand_to_json(const struct demand *demand, const struct topology *topology);

/*
 * The reply to `allocate`, without a lease. `states` has an entry for each fabric NIC. A demand
 * that cannot be met gets the error "no_capacity", with the arithmetic.
 */
json_t *allocate(const struct topology *topology, const struct demand *demand,
		 const struct nic_state *states);

/* The reply of `sonde topo`: every GPU and NIC, and the distances between them. */
json_t *describe_topology(const struct topology *topology);
