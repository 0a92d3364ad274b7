/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/trouble_report.h"

#include "base/map.h"
#include "base/phrase.h"
#include "base/vector.h"

/* Of reasons and ports, so that a report fits a message even if the whole fleet is in trouble. */
#define DETAIL_BYTES_MAX (1 << 20)

const char *const host_health_names[] = {"unknown",     "healthy", "degraded", "down",
					 "unreachable", "no_news", NULL};

#define PORT(key, kind, member) FIELD_OF(key, kind, struct ailing_port, member)
#define HOST(member, kind) FIELD_OF(#member, kind, struct listed_host, member)

const struct field ailing_port_fields[] = {
	{PORT("port", TEXT, name)},
	{PORT("health", CHOICE, health), .choices = port_state_names},
	{PORT("reason", TEXT, reason)},
	{0},
};

static const struct field host_fields[] = {
	{HOST(name, TEXT), .required = true, .most = NODE_NAME_SIZE - 1},
	{HOST(reason, TEXT)},
	{HOST(health, CHOICE), .choices = host_health_names},
	{HOST(ports_digest, ID)},
	{ARRAY_OF("ports", ailing_port_fields, struct listed_host, ports, port_count),
	 .most = PORTS_MAX},
	{0},
};

const struct field host_list_fields[] = {
	{ARRAY_OF("hosts", host_fields, struct host_list, hosts, count), .most = MEMBERS_MAX},
	{0},
};

char *
fault_identity(const json_t *fault)
{
	/* A link, a switch or a group has no node, and its summary may change. */
	bool has_node = text_of(fault, "node")[0] != '\0';

	return g_strjoin("\n", text_of(fault, "kind"), text_of(fault, "scope"),
			 text_of(fault, has_node ? "node" : "id"), text_of(fault, "port"),
			 text_of(fault, "peer"), text_of(fault, "peer_port"), NULL);
}

/* Digests of ports outlive a reference, so this hash is the same on every node. */
static uint64_t
digest_of(const char *name, uint64_t value)
{
	return member_id_of(name) * (2 * value + 1);
}

/* The entry borrows from the host's status. */
static void
list_host(struct listed_host *listed, const struct snapshot_host *host, size_t *detail_bytes)
{
	bool has_room = *detail_bytes < DETAIL_BYTES_MAX;
	struct host_summary summary = {0};

	*listed = (struct listed_host){host->name, .health = HEALTH_NO_NEWS};
	if (attendance_is_fault(host->attendance)) {
		listed->health = HEALTH_UNREACHABLE;
		listed->reason = has_room ? host->reason : NULL;
		*detail_bytes += strlen(host->reason);
	} else if (host->attendance == ATTENDANCE_HEARD &&
		   fields_unpack(blob_of(host->parts[STATUS_HOST]), host_summary_fields,
				 &summary)) {
		listed->health = summary.health;
	}
	for (size_t i = 0; listed->health <= PORT_DOWN && i < summary.port_count; i++) {
		const struct port_summary *port = &summary.ports[i];

		if (port->health == PORT_HEALTHY)
			continue;
		listed->ports_digest += digest_of(port->name ?: "", port->health);
		*detail_bytes += sizeof(*listed->ports) + strlen(port->name ?: "") +
				 strlen(port->reason ?: "");
		if (has_room)
			*APPEND(listed->ports, listed->port_count) =
				(struct ailing_port){port->name, port->reason, port->health};
	}
	fields_free(host_summary_fields, &summary);
}

json_t *
trouble_report(const struct snapshot *snapshot, const json_t *diagnosis)
{
	json_t *report = OBJECT({"status", json_string("success")},
				{"faults", field_of(diagnosis, "faults")},
				{"partial", field_of(diagnosis, "partial")});
	g_autoptr(GBytes) packed = NULL;
	struct host_list list = {0};
	size_t detail_bytes = 0, i;
	uint64_t digest = 0;
	const json_t *fault;

	for (i = 0; i < snapshot->count; i++) {
		struct listed_host *listed;

		if (snapshot->hosts[i].attendance >= ATTENDANCE_LEFT)
			continue;
		listed = APPEND(list.hosts, list.count);
		list_host(listed, &snapshot->hosts[i], &detail_bytes);
		digest += digest_of(listed->name, listed->ports_digest + listed->health);
	}
	json_array_foreach(json_object_get(report, "faults"), i, fault) {
		g_autofree char *identity = fault_identity(fault);

		digest += keyed_digest(identity, strlen(identity));
	}
	packed = fields_pack(host_list_fields, &list);
	payload_set(report, blob_of(packed));
	json_object_set_new(report, "digest", id_to_json(digest));
	fields_free(host_list_fields, &list);
	return report;
}
