/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/evidence.h"

#include <stdlib.h>
#include <string.h>

#include "base/phrase.h"
#include "host/sysfs.h"

void
evidence_free(struct evidence *evidence)
{
	free(evidence->hosts);
	free(evidence->ports);
	free(evidence->edges);
	json_decref(evidence->numbers);
	*evidence = (struct evidence){0};
}

/* An array's capacity is the power of two at or above its count. */
static void *
with_room(struct evidence *evidence, void *items, size_t count, size_t item_bytes)
{
	if ((count & (count - 1)) == 0)
		items = reallocarray(items, MAX(2 * count, 1), item_bytes);
	evidence->out_of_memory |= items == NULL;
	return items;
}

static uint32_t
look_up(struct evidence *evidence, const char *key)
{
	const json_t *number = json_object_get(evidence->numbers, key);

	return number != NULL ? json_integer_value(number) : EVIDENCE_NONE;
}

static uint32_t
enter(struct evidence *evidence, const char *key, size_t number)
{
	evidence->numbers = evidence->numbers ?: json_object();
	if (json_object_set_new_nocheck(evidence->numbers, key, json_integer(number)) < 0)
		evidence->out_of_memory = true;
	return number;
}

uint32_t
evidence_host(struct evidence *evidence, const char *node)
{
	char key[NODE_NAME_SIZE + 1];
	struct evidence_host *hosts;

	snprintf(key, sizeof(key), " %.*s", NODE_NAME_SIZE - 1, node);
	if (look_up(evidence, key) != EVIDENCE_NONE)
		return look_up(evidence, key);
	hosts = with_room(evidence, evidence->hosts, evidence->host_count, sizeof(*hosts));
	if (hosts == NULL)
		return EVIDENCE_NONE;
	evidence->hosts = hosts;
	hosts[evidence->host_count] = (struct evidence_host){0};
	TEXT_COPY(hosts[evidence->host_count].name, node);
	return enter(evidence, key, evidence->host_count++);
}

uint32_t
evidence_port(struct evidence *evidence, const char *node, const char *port)
{
	uint32_t host = evidence_host(evidence, node);
	char key[PORT_NAME_SIZE + 16];
	struct evidence_port *ports;

	snprintf(key, sizeof(key), "%u %.*s", host, PORT_NAME_SIZE - 1, port);
	if (host == EVIDENCE_NONE || look_up(evidence, key) != EVIDENCE_NONE)
		return look_up(evidence, key);
	ports = with_room(evidence, evidence->ports, evidence->port_count, sizeof(*ports));
	if (ports == NULL)
		return EVIDENCE_NONE;
	evidence->ports = ports;
	ports[evidence->port_count] = (struct evidence_port){.host = host};
	TEXT_COPY(ports[evidence->port_count].name, port);
	return enter(evidence, key, evidence->port_count++);
}

void
evidence_add_edge(struct evidence *evidence, const struct evidence_edge *edge)
{
	uint32_t src = edge->senders[FORWARD], dst = edge->senders[BACKWARD];
	struct evidence_edge *edges;

	if (src == EVIDENCE_NONE || dst == EVIDENCE_NONE || src == dst)
		return;
	edges = with_room(evidence, evidence->edges, evidence->edge_count, sizeof(*edges));
	if (edges == NULL)
		return;
	evidence->edges = edges;
	edges[evidence->edge_count++] = *edge;
	evidence->hosts[evidence->ports[src].host].reported = true;
}

void
evidence_add_record(struct evidence *evidence, const struct edge_record *record,
		    int64_t usual_rtt_ns)
{
	struct evidence_edge edge = {.figures = edge_figures_of(record, usual_rtt_ns)};

	edge.senders[FORWARD] = evidence_port(evidence, record->src, record->src_port);
	edge.senders[BACKWARD] = evidence_port(evidence, record->dst, record->dst_port);
	evidence_add_edge(evidence, &edge);
}

void
evidence_add_answer(struct evidence *evidence, const char *node, double stalled_ratio)
{
	uint32_t host = evidence_host(evidence, node);

	if (host == EVIDENCE_NONE)
		return;
	evidence->hosts[host].presence = HOST_ANSWERS;
	evidence->hosts[host].stalled_ratio = stalled_ratio;
}

void
evidence_add_silence(struct evidence *evidence, const char *node, enum host_presence presence,
		     const char *reason)
{
	uint32_t host = evidence_host(evidence, node);

	if (host == EVIDENCE_NONE)
		return;
	evidence->hosts[host].presence = presence;
	TEXT_COPY(evidence->hosts[host].silence, reason[0] != '\0' ? reason : "no answer");
}

void
evidence_add_port(struct evidence *evidence, const char *node, const struct port_facts *facts)
{
	uint32_t number = evidence_port(evidence, node, facts->name);
	struct evidence_port *port;

	if (number == EVIDENCE_NONE)
		return;
	port = &evidence->ports[number];
	evidence->hosts[port->host].reported = true;
	if (facts->link == PORT_LINK_CLOSED)
		snprintf(port->outage, sizeof(port->outage), OUTAGE_CLOSED "%.*s",
			 (int)(sizeof(port->outage) - sizeof(OUTAGE_CLOSED)), facts->trouble.text);
	else if (facts->link == PORT_LINK_DOWN)
		TEXT_COPY(port->outage, OUTAGE_LINK_DOWN);
}
