/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells the allocator what the daemon knows of the NICs. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "host/port_choice.h"
#include "sonded/services/scheduler/scheduler_state.h"

static const enum nic_fitness fitness_of_port[] = {[PORT_UNKNOWN] = NIC_UNKNOWN,
						   [PORT_HEALTHY] = NIC_HEALTHY,
						   [PORT_DEGRADED] = NIC_DEGRADED,
						   [PORT_DOWN] = NIC_DOWN};

/* A port that is closed for a reason of the daemon's own says nothing of its NIC. */
static enum nic_fitness
fitness_of(const struct daemon_port *port, const struct port_health *health)
{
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
		return fitness_of_port[health->state];
	}
}

/* Rails may come up, get an address or be renamed long after the start. */
static bool
follow_nics(struct scheduler *scheduler)
{
	const struct nic_list *nics = &scheduler->plane->nics;
	struct nic_list *followed = &scheduler->followed_nics;
	size_t bytes = nics->count * sizeof(*nics->nics);
	struct error err;

	if (bytes == 0 ||
	    (followed->count == nics->count && memcmp(followed->nics, nics->nics, bytes) == 0))
		return false;
	nic_list_free(followed);
	followed->nics = malloc(bytes);
	if (followed->nics != NULL) {
		memcpy(followed->nics, nics->nics, bytes);
		followed->count = nics->count;
	}
	if (topology_follow_host(scheduler->topology, nics, &err) < 0)
		log_warning("jobs may not get every rail: %s", err.text);
	allocator_note_topology(&scheduler->allocator);
	return true;
}

void
scheduler_assess_nics(struct scheduler *scheduler)
{
	struct nic_state *states = scheduler->allocator.states;
	struct probed_port ports[PORTS_MAX];

	for (unsigned int i = 0; i < scheduler->plane->port_count; i++) {
		const struct daemon_port *port = &scheduler->plane->ports[i];
		const struct port_health *health = port_watch_health(scheduler->watch, i);
		const char *reason = health->reason;

		ports[i] = (struct probed_port){
			.device = port->spec.device,
			.nic = port_spec_nic(&scheduler->plane->nics, &port->spec),
			.fitness = fitness_of(port, health),
			.evidence = reason[0] != '\0' ? reason : "its port has no verdict yet",
			.utilization =
				throttle_advice(scheduler->throttle, scheduler->ports[i].resource)
					.utilization,
		};
	}
	nic_states_assess(scheduler->topology, &scheduler->plane->nics, ports,
			  scheduler->plane->port_count, states);

	bool is_this_host = scheduler->topology->is_this_host;

	for (unsigned int i = 0; i < scheduler->plane->port_count; i++)
		is_this_host |= ports[i].fabric_nic != NO_NIC;
	if (is_this_host && follow_nics(scheduler))
		nic_states_assess(scheduler->topology, &scheduler->plane->nics, ports,
				  scheduler->plane->port_count, states);
	for (unsigned int i = 0; i < scheduler->plane->port_count; i++)
		scheduler->ports[i].nic = ports[i].fabric_nic;
}
