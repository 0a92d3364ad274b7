/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/alloc/host_summary.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>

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
	{ARRAY_OF("ports", port_fields, struct host_summary, ports, port_count)},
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

struct ranked_host {
	const char *node;
	size_t position; /* in the member list */
	bool answered;
	struct host_summary summary;
	const char *error;
};

/* Less is better, and each key decides only where those before it are equal. */
struct rank {
	double keys[5];
};

static struct rank
rank_of(const struct ranked_host *host)
{
	static const int places[] = {
		[PORT_HEALTHY] = 0, [PORT_UNKNOWN] = 1, [PORT_DEGRADED] = 2, [PORT_DOWN] = 3};
	const struct host_summary *summary = &host->summary;

	if (!host->answered)
		return (struct rank){{INFINITY, (double)host->position}};
	/* Load is rounded to tenths, so idle hosts keep the list's order, often that of racks. */
	return (struct rank){{places[summary->health], summary->action,
			      (double)-MAX(summary->free_channels, 0),
			      round(10 * fmax(summary->utilization, 0)), (double)host->position}};
}

static int
by_rank(const void *left, const void *right)
{
	struct rank a = rank_of(left), b = rank_of(right);

	for (size_t i = 0; i < ARRAY_SIZE(a.keys); i++)
		if (a.keys[i] != b.keys[i])
			return a.keys[i] < b.keys[i] ? -1 : 1;
	return 0;
}

json_t *
rank_hosts(json_t *replies, int64_t waited_ms)
{
	static const struct field reply_fields[] = {
		{FIELD_OF("error", TEXT, struct ranked_host, error)},
		{FIELD_OF("host", OBJECT, struct ranked_host, summary),
		 .table = host_summary_fields, .required = true},
		{0},
	};
	g_autofree struct ranked_host *ranked =
		g_new(struct ranked_host, json_object_size(replies) + 1);
	json_t *hosts = json_array(), *reply;
	const char *node;
	struct error err;
	size_t count = 0;

	json_object_foreach(replies, node, reply) {
		struct ranked_host *host = &ranked[count];

		*host = (struct ranked_host){node, count++, .summary.utilization = NAN,
					     .error = "its reply cannot be read"};
		host->answered = fields_read(reply, reply_fields, host, &err) == 0;
	}
	qsort(ranked, count, sizeof(*ranked), by_rank);

	for (struct ranked_host *host = ranked; host < ranked + count; host++) {
		json_t *entry;

		for (size_t i = 0; i < host->summary.port_count; i++) {
			struct port_summary *port = &host->summary.ports[i];

			port->health_age_ms += port->health_age_ms >= 0 ? waited_ms : 0;
			port->load_age_ms += port->load_age_ms >= 0 ? waited_ms : 0;
		}
		if (host->answered)
			entry = fields_write(json_pack("{ss sI}", "node", host->node, "age_ms",
						       (json_int_t)waited_ms),
					     host_summary_fields, &host->summary);
		else
			entry = json_pack("{ss ss ss? sn sn sn sn sn s[]}", "node", host->node,
					  "health", "unreachable", "reason", host->error, "age_ms",
					  "action", "utilization", "gpus", "free_channels",
					  "ports");
		json_array_append_new(hosts, entry);
		fields_free(reply_fields, host);
	}
	return json_pack("{ss so}", "status", "success", "hosts", hosts);
}
