/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/live_diagnosis.h"

#include "base/hostlist_fold.h"
#include "base/map.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "diagnose/diagnosis.h"
#include "diagnose/link_status.h"
#include "overview/link_outages.h"

#define HOSTLIST_BYTES 4096

struct collection {
	struct evidence evidence;
	struct byte_map hosts; /* the snapshot's, by name */
};

/* Without a roster, a host that merely never answered may yet be one that has died. */
static bool
may_have_died(const struct snapshot *snapshot, const struct snapshot_host *host)
{
	return snapshot->reference == NULL && host->attendance == ATTENDANCE_ABSENT &&
	       host->state == MEMBER_UNKNOWN;
}

static void
add_silence(struct evidence *evidence, const struct snapshot_host *host)
{
	enum host_presence presence = HOST_SILENT;

	if (host->attendance == ATTENDANCE_HUNG_UP)
		presence = HOST_HUNG_UP;
	else if (host->attendance == ATTENDANCE_REFUSES)
		presence = HOST_REFUSES;
	evidence_add_silence(evidence, host->name, presence,
			     host->attendance != ATTENDANCE_ABSENT ? host->reason
								   : "it does not answer");
}

/* False if its status is malformed. */
static bool
add_links(struct collection *collection, const struct snapshot *snapshot,
	  const struct snapshot_host *host)
{
	struct evidence *evidence = &collection->evidence;
	struct link_status status = {0};
	uint32_t ports[PORTS_MAX];
	bool valid = fields_unpack(blob_of(host->parts[STATUS_LINKS]), link_status_fields, &status);

	if (valid)
		evidence_add_answer(evidence, host->name, status.stalled_ratio);
	for (size_t i = 0; valid && i < status.port_count; i++) {
		evidence_add_port(evidence, host->name, &status.ports[i]);
		ports[i] = evidence_port(evidence, host->name, status.ports[i].name);
	}
	for (size_t i = 0; valid && i < status.edge_count; i++) {
		const struct probed_edge *probed = &status.edges[i];
		const struct snapshot_host *peer =
			byte_map_get(&collection->hosts, TEXT_KEY(probed->peer));
		struct evidence_edge edge = {0};

		valid = probed->port < status.port_count &&
			edge_figures_unpack(probed->figures, &edge.figures);
		if (!valid || peer == NULL)
			continue;
		if (may_have_died(snapshot, peer))
			add_silence(evidence, peer);
		else if (peer->attendance != ATTENDANCE_HEARD &&
			 !attendance_is_fault(peer->attendance))
			continue;
		edge.senders[FORWARD] = ports[probed->port];
		edge.senders[BACKWARD] = evidence_port(
			evidence, peer->name, probed->peer_port ?: status.ports[probed->port].name);
		evidence_add_edge(evidence, &edge);
	}
	fields_free(link_status_fields, &status);
	return valid;
}

/* Whether all that has been sent lies in the shortest span. */
static bool
is_young(const struct evidence *evidence)
{
	bool has_sent = false;

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *figures = evidence->edges[i].figures;

		for (unsigned int path = 0; path < figures->path_count; path++) {
			const struct flow_counts *spans = figures->paths[path].flows[FORWARD].spans;

			if (spans[SPANS - 1].sent > spans[SPAN_4S].sent)
				return false;
			has_sent |= spans[SPAN_4S].sent > 0;
		}
	}
	return has_sent;
}

static void
add_hosts_under(const struct fabric_map *map, const char *name, GHashTable *names)
{
	for (uint32_t at = 0; map != NULL && at < map->switch_count; at++) {
		if (map->switches[at].port_count == 0 || strcmp(map->switches[at].name, name) != 0)
			continue;
		for (size_t i = 0; i < map->port_count; i++)
			if (map->ports[i].leaf == at)
				g_hash_table_add(names, (void *)map->ports[i].node);
	}
}

static void
add_hosts(json_t *faults, const struct fabric_map *map)
{
	json_t *fault, *member;
	size_t i, j;

	json_array_foreach(faults, i, fault) {
		g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
		g_autofree void **array = NULL;
		g_autofree char *list = NULL;
		guint count;

		g_hash_table_add(names, (void *)text_of(fault, "node"));
		g_hash_table_add(names, (void *)text_of(fault, "peer"));
		g_hash_table_remove(names, "");
		json_array_foreach(json_object_get(fault, "members"), j, member)
			g_hash_table_add(names, (void *)text_of(member, "node"));
		if (text_is(fault, "scope", "link")) {
			add_hosts_under(map, text_of(fault, "from"), names);
			add_hosts_under(map, text_of(fault, "to"), names);
		}
		array = g_hash_table_get_keys_as_array(names, &count);
		list = hostlist_fold((const char *const *)array, count, HOSTLIST_BYTES);
		json_object_set_new(fault, "hosts",
				    text_or_null(g_str_has_suffix(list, "...") ? NULL : list));
	}
}

/* With the span SPANS, it looks for no outages. */
json_t *
live_round(const struct snapshot *snapshot, const struct health_limits *limits,
	   const struct fabric_map *map, enum span span)
{
	const struct snapshot_host *hosts = snapshot->hosts;
	struct collection collection = {.evidence.map = map};
	struct evidence *evidence = &collection.evidence;
	size_t heard = 0;
	json_t *reply;

	for (size_t i = 0; i < snapshot->count; i++) {
		byte_map_add(&collection.hosts, TEXT_KEY(hosts[i].name), (void *)&hosts[i]);
		heard += hosts[i].attendance == ATTENDANCE_HEARD;
	}
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct snapshot_host *host = &hosts[i];

		/* A host that hears nobody at all should learn of that. */
		if (attendance_is_fault(host->attendance) ||
		    (heard == 1 && may_have_died(snapshot, host)))
			add_silence(evidence, host);
		else if (host->attendance == ATTENDANCE_HEARD &&
			 !add_links(&collection, snapshot, host))
			evidence_add_silence(evidence, host->name, HOST_REFUSES,
					     "its status cannot be read");
	}
	evidence->is_young = is_young(evidence);
	reply = diagnosis_reply(evidence, limits);
	if (!reply_is_error(reply))
		snapshot_describe(snapshot, reply);
	if (!reply_is_error(reply) && span < SPANS)
		json_object_set_new(reply, "outages", link_outages(evidence, limits, span));
	add_hosts(json_object_get(reply, "faults"), map);
	add_hosts(json_object_get(reply, "outages"), map);
	evidence_free(evidence);
	byte_map_clear(&collection.hosts, NULL);
	return reply;
}

json_t *
live_diagnosis(const struct snapshot *snapshot, const struct health_limits *limits,
	       const struct fabric_map *map)
{
	return live_round(snapshot, limits, map, SPANS);
}
