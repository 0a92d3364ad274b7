/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/host_summary.h"

#include "base/map.h"
#include "base/vector.h"
#include "host/port_spec.h"

#define PORT(key, kind, member) FIELD_OF(key, kind, struct port_summary, member)
#define HOST(key, kind, member) FIELD_OF(key, kind, struct host_summary, member)

static const struct field port_fields[] = {
	{PORT("port", TEXT, name)},
	{PORT("nic", TEXT, nic)},
	{PORT("rail", TEXT, rail)},
	{PORT("health", CHOICE, health), .choices = port_state_names},
	{PORT("reason", TEXT, reason)},
	{PORT("health_age_ms", INTEGER, health_age_ms), .unset = UNSET_NEGATIVE},
	{PORT("action", CHOICE, action), .choices = throttle_action_names},
	{PORT("utilization", REAL, utilization), KNOWN_IF(struct port_summary, has_load)},
	{PORT("load_age_ms", INTEGER, load_age_ms), .unset = UNSET_NEGATIVE},
	{PORT("free_channels", INTEGER, free_channels), .unset = UNSET_NEGATIVE},
	{0},
};

static const struct field gpu_field[] = {{ELEMENT_OF(INTEGER, uint8_t)}, {0}};

static const struct field unprobed_fields[] = {
	{FIELD_OF("nic", TEXT, struct unprobed_nic, name), .required = true},
	{FIELD_OF("why_down", TEXT, struct unprobed_nic, why_down)},
	{0},
};

const struct field host_summary_fields[] = {
	{HOST("health", CHOICE, health), .choices = port_state_names, .required = true},
	{HOST("action", CHOICE, action), .choices = throttle_action_names, .required = true},
	{HOST("utilization", REAL, utilization)},
	{HOST("gpus", INTEGER, gpus)},
	{HOST("free_channels", INTEGER, free_channels), .unset = UNSET_NEGATIVE},
	{ARRAY_OF("ports", port_fields, struct host_summary, ports, port_count), .most = PORTS_MAX},
	{HOST("leases", INTEGER, leases)},
	{ARRAY_OF("leased_gpus", gpu_field, struct host_summary, leased_gpus, leased_count)},
	{ARRAY_OF("gpus_leased_twice", gpu_field, struct host_summary, shared_gpus, shared_count)},
	{ARRAY_OF("unprobed_nics", unprobed_fields, struct host_summary, unprobed, unprobed_count),
	 .most = TOPOLOGY_NICS_MAX, .unset = UNSET_OMITTED},
	{ARRAY_OF("jobs", job_pledge_fields, struct host_summary, pledges, pledge_count),
	 .most = PLEDGES_MAX, .unset = UNSET_OMITTED},
	{0},
};

static void
add_leases(struct host_summary *host, const struct allocator *allocator)
{
	const struct leases *leases = allocator->leases;

	for (size_t gpu = 0; gpu < allocator->topology->gpu_count; gpu++) {
		if (allocator->gpu_leases[gpu] > 0)
			host->leased_gpus[host->leased_count++] = gpu;
		if (allocator->gpu_leases[gpu] > 1)
			host->shared_gpus[host->shared_count++] = gpu;
	}
	host->leases = (int64_t)(leases_count(leases, LEASE_ALLOCATION) +
				 leases_count(leases, LEASE_TOKEN));
	for (size_t i = host->leases; i-- > 0 && host->pledge_count < PLEDGES_MAX;)
		if (leases_at(leases, i)->pledge.job != 0)
			*APPEND(host->pledges, host->pledge_count) = leases_at(leases, i)->pledge;
}

static void
add_unprobed_nics(struct host_summary *host, const struct allocator *allocator)
{
	for (size_t n = 0; host->gpus > 0 && n < allocator->topology->nic_count; n++) {
		const struct nic_state *state = &allocator->states[n];
		const char *name = allocator->topology->nics[n]->name;
		bool has_port = false;

		for (size_t i = 0; i < host->port_count; i++)
			has_port |= g_strcmp0(host->ports[i].nic, name) == 0;
		if (!has_port || state->fitness == NIC_UNPROBED)
			*APPEND(host->unprobed, host->unprobed_count) = (struct unprobed_nic){
				name, state->fitness == NIC_DOWN ? state->evidence : NULL};
	}
}

void
host_summary_complete(struct host_summary *host, const struct allocator *allocator)
{
	enum port_state least = PORT_DOWN, most = PORT_UNKNOWN;

	for (size_t i = 0; i < host->port_count; i++) {
		least = MIN(least, host->ports[i].health);
		most = MAX(most, host->ports[i].health);
	}
	/* A host is healthy, or down, only if all its ports are. */
	if (most == PORT_DOWN && least != PORT_DOWN)
		host->health = PORT_DEGRADED;
	else
		host->health = most == PORT_HEALTHY ? least : most;
	host->gpus = (int64_t)allocator->topology->gpu_count;
	host->free_channels = allocator->topology->nic_count > 0 ? 0 : -1;
	for (size_t n = 0; n < allocator->topology->nic_count; n++)
		host->free_channels += allocator_free_channels(allocator, n);
	add_unprobed_nics(host, allocator);
	if (allocator->leases != NULL)
		add_leases(host, allocator);
}

uint64_t
host_summary_digest(const struct host_summary *host)
{
	/* Tokens come and go too fast to be news. */
	int64_t values[3 * (PORTS_MAX + 2)] = {
		host->gpus,          host->action,
		host->free_channels, host->leased_count,
		host->shared_count,  host->pledge_count > 0 ? (int64_t)host->pledges[0].job : 0};
	size_t count = 6;

	for (size_t i = 0; i < host->port_count; i++) {
		values[count++] = host->ports[i].health;
		values[count++] = host->ports[i].action;
		values[count++] = host->ports[i].free_channels;
	}
	return keyed_digest(values, count * sizeof(*values));
}
