/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/port_health.h"
#include "host/topology.h"

/* What a daemon's ports say of the health of a topology's fabric NICs. */

#define NO_NIC (-1)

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

/* A job of several hosts has its rails fixed, whatever has become of their health since. */
enum nic_use {
	USE_IF_FIT,
	USE_ALWAYS,
	USE_NEVER,
};

/* All zeroes is a NIC that is free, and of which nothing else is known. */
struct nic_state {
	enum nic_fitness fitness;
	const char *evidence; /* for its not being healthy */
	bool is_absent;       /* the topology is evidently another host's */
	int64_t leased_channels;
	double utilization;
	enum nic_use use;
};

static inline bool
nic_is_usable(const struct nic_state *state)
{
	return state->use == USE_IF_FIT ? state->fitness != NIC_DOWN : state->use == USE_ALWAYS;
}

/* One of a daemon's ports. */
struct probed_port {
	const char *device;    /* as the port names it */
	const struct nic *nic; /* of the host's list; NULL if it is missing */
	enum port_state health;
	const char *reason; /* for that health; may be empty */
	int failure;        /* the negative errno that keeps it closed, or 0 */
	double utilization;
	int fabric_nic; /* the result: the one under it, or NO_NIC */
	const char *rail;
};

/*
 * Sets all but leased_channels in `states`, which has an entry for each fabric NIC. `ports` is NULL
 * where there is no daemon. A NULL `host` has just the topology's NICs, all with a link. The
 * evidence lives as long as the ports' reasons.
 */
void nic_states_assess(const struct topology *topology, const struct nic_list *host,
		       struct probed_port *ports, size_t port_count, struct nic_state *states);
