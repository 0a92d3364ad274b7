/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/nic_fitness.h"

#include <math.h>
#include <string.h>

#include "base/phrase.h"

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

/* A port may lie on a VLAN or bond above the NIC, on another of its planes, or on an IPoIB child.
 */
static bool
share_a_link(const struct nic *probed, const struct nic *nic)
{
	return probed == nic || is_same(probed->netdev, nic->upper) ||
	       (probed->fabric && nic->fabric && is_same(probed->rdma, nic->rdma)) ||
	       (is_same(probed->pci, nic->pci) && probed->rdma_port == 0 && nic->rdma_port > 0);
}

static bool
lies_on(const struct probed_port *port, const struct topology_device *device, const struct nic *nic)
{
	char with_port[TOPOLOGY_NAME_SIZE + 16];

	if (port->nic != NULL)
		return nic != NULL && share_a_link(port->nic, nic);
	/* A NIC that has gone missing is still known by the name that the port gives it. */
	snprintf(with_port, sizeof(with_port), "%s:%d", device->rdma, device->rdma_port);
	return topology_device_matches(device, port->device) ||
	       strcmp(port->device, with_port) == 0;
}

static void
judge_unprobed(struct nic_state *state, const struct nic *nic, bool others_are_here)
{
	if (nic == NULL && !others_are_here) {
		state->evidence = "this host has none of the topology's NICs";
		state->is_absent = true;
	} else if (nic == NULL || !nic->link_up) {
		state->fitness = NIC_DOWN;
		state->evidence = nic == NULL ? "it is missing from this host" : "it has no link";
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

		found[n] = topology_find_nic(topology, topology->nics[n], host);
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
			if (port->fitness > state->fitness) {
				state->fitness = port->fitness;
				state->evidence = port->evidence;
			}
		}
	}
	/* Another host's file may share a name such as eth1 with this host by chance. */
	bool is_this_host = topology->is_this_host || any_is_probed;

	for (size_t n = 0; n < topology->nic_count; n++) {
		if (states[n].fitness != NIC_UNPROBED)
			continue;
		if (is_this_host)
			judge_unprobed(&states[n], found[n], any_is_here || any_is_probed);
		else if (ports != NULL)
			states[n] = (struct nic_state){
				.evidence = "the topology matches none of the daemon's ports, and "
					    "none of this host's GPUs",
				.is_absent = true,
				.leased_channels = states[n].leased_channels};
	}
}

static struct nic_state
state_of(const char *name, const struct topology *topology, const struct nic_state *states)
{
	for (size_t n = 0; n < topology->nic_count; n++)
		if (topology_device_is_called(topology->nics[n], name))
			return states[n];
	return (struct nic_state){.evidence = "it is no longer among the fabric NICs"};
}

/* Variables that name only missing NICs would stop the job at its start. */
static void
withhold_settings(json_t *reply)
{
	json_t *gpu;
	size_t i;

	json_object_set_new(reply, "env", json_object());
	json_array_foreach(json_object_get(reply, "gpus"), i, gpu)
		json_object_set_new(gpu, "env", json_object());
	json_object_set_new(reply, "not_steered",
			    json_string("no variable is set: this host has none of these NICs"));
}

void
allocation_add_health(json_t *reply, const struct topology *topology,
		      const struct nic_state *states)
{
	json_t *health = json_object(), *names_by_verdict = json_object(), *warnings = json_array();
	json_t *entry;
	const char *verdict;
	bool is_here = true;
	size_t i;

	json_array_foreach(json_object_get(reply, "nics"), i, entry) {
		const char *name = text_of(entry, "nic");
		struct nic_state state = state_of(name, topology, states);
		const char *word = nic_fitness_names[state.fitness];

		json_object_set_new(health, name, json_string(word));
		is_here &= !state.is_absent;
		if (state.fitness == NIC_HEALTHY)
			continue;

		json_t *key = phrase("%s (%s)", word, state.evidence ?: "nothing is known");
		const char *earlier = text_of(names_by_verdict, json_string_value(key));

		json_object_set_new(
			names_by_verdict, json_string_value(key),
			phrase("%s%s%s", earlier, earlier[0] != '\0' ? ", " : "", name));
		json_decref(key);
	}
	json_object_foreach(names_by_verdict, verdict, entry)
		json_array_append_new(warnings, json_sprintf("the health of %s is %s",
							     json_string_value(entry), verdict));
	json_decref(names_by_verdict);
	json_object_set_new(reply, "health", health);
	json_object_set_new(reply, "warnings", warnings);
	json_object_set_new(reply, "nics_absent", json_boolean(!is_here));
	if (!is_here && topology->is_this_host)
		withhold_settings(reply);
}
