/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells the allocator what the daemon knows of the NICs. */
#include "port_choice.h"
#include "scheduler.h"

static const enum nic_fitness fitness_of_port[] = {[PORT_UNKNOWN] = NIC_UNKNOWN,
						   [PORT_HEALTHY] = NIC_HEALTHY,
						   [PORT_DEGRADED] = NIC_DEGRADED,
						   [PORT_DOWN] = NIC_DOWN};

void
scheduler_assess_nics(struct scheduler *scheduler)
{
	const struct daemon *daemon = scheduler->daemon;
	struct probed_port ports[PORTS_MAX];

	for (unsigned int i = 0; i < daemon->port_count; i++) {
		const struct daemon_port *port = &daemon->ports[i];
		const char *reason = port->health.reason;

		ports[i] = (struct probed_port){
			.device = port->spec.device,
			.nic = port_spec_nic(&daemon->nics, &port->spec),
			.fitness = fitness_of_port[port->health.state],
			.evidence = reason[0] != '\0' ? reason : "its port has no verdict yet",
			.utilization =
				throttle_advice(scheduler->throttle, scheduler->ports[i].resource)
					.utilization,
		};
	}
	nic_states_assess(scheduler->topology, &daemon->nics, ports, daemon->port_count,
			  scheduler->allocator.states);
	for (unsigned int i = 0; i < daemon->port_count; i++)
		scheduler->ports[i].nic = ports[i].fabric_nic;
}
