/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/nic_fitness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char *const nic_fitness_names[] = {[NIC_UNPROBED] = "unknown",
					 [NIC_UNKNOWN] = "unknown",
					 [NIC_HEALTHY] = "healthy",
					 [NIC_DEGRADED] = "degraded",
					 [NIC_DOWN] = "down"};

static bool
is_same(const char *a, const char *b)
{
	return a[0] != '\0' && strcmp(a, b) == 0;
}

static bool
lies_on(const struct probed_port *port, const struct topology_device *device, const struct nic *nic)
{
	const struct nic *probed = port->nic;
	char with_port[TOPOLOGY_NAME_SIZE + 16];

	/* A NIC that has gone missing is still known by the name that the port gives it. */
	if (probed == NULL) {
		snprintf(with_port, sizeof(with_port), "%s:%d", device->rdma, device->rdma_port);
		return topology_device_matches(device, port->device) ||
		       strcmp(port->device, with_port) == 0;
	}
	if (nic == NULL)
		return false;
	/* A port may lie on a VLAN or bond above the NIC, on another plane, or on an IPoIB child.
	 */
	return probed == nic || is_same(probed->netdev, nic->upper) ||
	       (probed->fabric && nic->fabric && is_same(probed->rdma, nic->rdma)) ||
	       (is_same(probed->pci, nic->pci) && probed->rdma_port == 0 && nic->rdma_port > 0);
}

/* A port that is closed for a reason of the daemon's own says nothing of its NIC. */
static enum nic_fitness
fitness_of(const struct probed_port *port)
{
	static const enum nic_fitness of_health[] = {[PORT_UNKNOWN] = NIC_UNKNOWN,
						     [PORT_HEALTHY] = NIC_HEALTHY,
						     [PORT_DEGRADED] = NIC_DEGRADED,
						     [PORT_DOWN] = NIC_DOWN};

	switch (-port->failure) {
	case EACCES:
	case EADDRINUSE:
	case EBUSY:
	case EINPROGRESS:
	case EMSGSIZE:
	case ENOMEM:
	case ENOTSUP:
	case EPERM:
		return NIC_UNPROBED;
	default:
		return of_health[port->health];
	}
}

void
nic_states_assess(const struct topology *topology, const struct nic_list *host,
		  struct probed_port *ports, size_t port_count, struct nic_state *states)
{
	const struct nic *found[TOPOLOGY_NICS_MAX];
	bool any_is_probed = false, any_is_here = false;

	for (size_t i = 0; i < port_count; i++)
		ports[i].fabric_nic = NO_NIC;
	for (size_t n = 0; n < topology->nic_count; n++) {
		struct nic_state *state = &states[n];

		found[n] =
			host != NULL ? topology_find_nic(topology, topology->nics[n], host) : NULL;
		any_is_here |= found[n] != NULL;
		*state = (struct nic_state){
			.evidence = ports != NULL ? "no port of the daemon probes there"
						  : "no daemon was asked",
			.leased_channels = state->leased_channels};
		for (size_t i = 0; i < port_count; i++) {
			struct probed_port *port = &ports[i];

			if (!lies_on(port, topology->nics[n], found[n]))
				continue;
			any_is_probed = true;
			port->fabric_nic = (int)n;
			state->utilization = fmax(state->utilization, port->utilization);
			if (fitness_of(port) > state->fitness) {
				state->fitness = fitness_of(port);
				state->evidence = port->reason[0] != '\0'
							  ? port->reason
							  : "its port has no verdict yet";
			}
		}
	}

	/* Another host's file may share a name such as eth1 with this host by chance. */
	bool is_this_host = topology->is_this_host || any_is_probed;

	/* Where no port gives a verdict, the host's list of NICs may. */
	for (size_t n = 0; host != NULL && n < topology->nic_count; n++) {
		struct nic_state *state = &states[n];

		if (state->fitness != NIC_UNPROBED || (!is_this_host && ports == NULL))
			continue;
		if (!is_this_host) {
			*state = (struct nic_state){
				.evidence = "the topology matches none of the daemon's ports, and "
					    "none of this host's GPUs",
				.is_absent = true,
				.leased_channels = state->leased_channels};
		} else if (!any_is_here && !any_is_probed) {
			state->evidence = "this host has none of the topology's NICs";
			state->is_absent = true;
		} else if (found[n] == NULL || !found[n]->link_up) {
			state->fitness = NIC_DOWN;
			state->evidence = found[n] == NULL ? "it is missing from this host"
							   : "it has no link";
		}
	}
}
