/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/demand.h"
#include "sched/alloc/nic_fitness.h"

/* Which NICs a job's GPUs should use. A pure function of the demand and the state of the host. */

/* How many channels a NIC carries well. With TCPX, accept() has stalled at 12. */
#define CHANNELS_PER_NIC_ADVISED 8

/* A job's share of one NIC. It has all the NIC's names, since a lease may outlast any of them. */
struct granted_nic {
	char name[TOPOLOGY_NAME_SIZE], pci[TOPOLOGY_PCI_SIZE];
	char netdev[TOPOLOGY_NAME_SIZE], rdma[TOPOLOGY_NAME_SIZE];
	int channels;
};

/* GPUs and NICs have their indexes in the topology. Those that the job does not use have 0. */
struct grant {
	const struct topology *topology;
	struct demand demand;
	struct nic_state states[TOPOLOGY_NICS_MAX]; /* as they were before it */
	struct granted_nic nics[TOPOLOGY_NICS_MAX];
	uint16_t channels[TOPOLOGY_GPUS_MAX][TOPOLOGY_NICS_MAX];
};

/* `states` has an entry for each fabric NIC. -ENOSPC, with the arithmetic, if there is no room. */
int allocate(const struct topology *topology, const struct demand *demand,
	     const struct nic_state *states, struct grant *grant, struct error *err);

/* Whether the job's settings name the NIC. Each of a job's rails is named, with channels or not. */
static inline bool
grant_has_nic(const struct grant *grant, size_t nic)
{
	return grant->nics[nic].channels > 0 || grant->states[nic].use == USE_ALWAYS;
}

/* The least distance from a GPU to any fabric NIC, fit or not. */
enum distance nearest_distance(const struct topology *topology, size_t gpu);

/* How much a usable NIC is to be avoided: 0 not at all. */
int nic_penalty(const struct demand *demand, const struct nic_state *state);
