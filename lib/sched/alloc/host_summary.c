/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/host_summary.h"

#include "base/map.h"
#include "host/port_spec.h"

#define PORT(key, kind, member) FIELD_OF(key, kind, struct port_summary, member)
#define HOST(key, kind, member) FIELD_OF(key, kind, struct host_summary, member)

static const struct field port_fields[] = {
	{PORT("port", TEXT, name)},
	{PORT("nic", TEXT, nic)},
	{PORT("health", CHOICE, health), .choices = port_state_names},
	{PORT("reason", TEXT, reason)},
	{PORT("health_age_ms", INTEGER, health_age_ms), .unset = UNSET_NEGATIVE},
	{PORT("action", CHOICE, action), .choices = throttle_action_names},
	{PORT("utilization", REAL, utilization), KNOWN_IF(struct port_summary, has_load)},
	{PORT("load_age_ms", INTEGER, load_age_ms), .unset = UNSET_NEGATIVE},
	{PORT("free_channels", INTEGER, free_channels), .unset = UNSET_NEGATIVE},
	{0},
};

const struct field host_summary_fields[] = {
	{HOST("health", CHOICE, health), .choices = port_state_names, .required = true},
	{HOST("action", CHOICE, action), .choices = throttle_action_names, .required = true},
	{HOST("utilization", REAL, utilization)},
	{HOST("gpus", INTEGER, gpus)},
	{HOST("free_channels", INTEGER, free_channels), .unset = UNSET_NEGATIVE},
	{ARRAY_OF("ports", port_fields, struct host_summary, ports, port_count), .most = PORTS_MAX},
	{0},
};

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
}

uint64_t
host_summary_digest(const struct host_summary *host)
{
	int64_t values[3 * (PORTS_MAX + 1)] = {host->gpus, host->action, host->free_channels};
	size_t count = 3;

	for (size_t i = 0; i < host->port_count; i++) {
		values[count++] = host->ports[i].health;
		values[count++] = host->ports[i].action;
		values[count++] = host->ports[i].free_channels;
	}
	return keyed_digest(values, count * sizeof(*values));
}
