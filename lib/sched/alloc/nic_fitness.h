/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/alloc/allocate.h"

/* What is known of the health of a topology's fabric NICs, and how a reply says it. */

#define NO_NIC (-1)

/* One of a daemon's ports. */
struct probed_port {
	const char *device;    /* as the port names it */
	const struct nic *nic; /* of the host's list; NULL if it is missing */
	enum nic_fitness fitness;
	const char *evidence;
	double utilization;
	int fabric_nic; /* the result: the one under it, or NO_NIC */
};

/*
 * Sets all but leased_channels in `states`, which has an entry for each fabric NIC. `ports` is NULL
 * where there is no daemon. The evidence lives as long as that of the ports.
 */
void nic_states_assess(const struct topology *topology, const struct nic_list *host,
		       struct probed_port *ports, size_t port_count, struct nic_state *states);

/*
 * Gives a reply to `allocate` the present `health` of its NICs, and `warnings` on those that are
 * not healthy. A lease may be older than a fault, so this is not part of what is stored.
 */
void allocation_add_health(json_t *reply, const struct topology *topology,
			   const struct nic_state *states);
