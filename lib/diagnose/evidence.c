/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/evidence.h"

#include "base/vector.h"

void
evidence_clear_edges(struct evidence *evidence)
{
	for (; evidence->edge_count > 0; evidence->edge_count--)
		g_free(evidence->edges[evidence->edge_count - 1].figures);
}

void
evidence_free(struct evidence *evidence)
{
	evidence_clear_edges(evidence);
	g_free(evidence->hosts);
	g_free(evidence->ports);
	g_free(evidence->edges);
	name_numbers_free(&evidence->host_numbers);
	name_numbers_free(&evidence->port_numbers);
	*evidence = (struct evidence){0};
}

uint32_t
evidence_host(struct evidence *evidence, const char *node)
{
	size_t host = name_number(&evidence->host_numbers, NAME_PARTS(node));

	if (host == evidence->host_count)
		g_strlcpy(APPEND(evidence->hosts, evidence->host_count)->name, node,
			  NODE_NAME_SIZE);
	return host;
}

uint32_t
evidence_port(struct evidence *evidence, const char *node, const char *port)
{
	size_t number = name_number(&evidence->port_numbers, NAME_PARTS(node, port));

	if (number == evidence->port_count) {
		struct evidence_port *added = APPEND(evidence->ports, evidence->port_count);

		added->host = evidence_host(evidence, node);
		g_strlcpy(added->name, port, sizeof(added->name));
	}
	return number;
}

void
evidence_add_edge(struct evidence *evidence, const struct evidence_edge *edge)
{
	uint32_t src = edge->senders[FORWARD];
	size_t bytes = edge_figures_bytes(&edge->figures);
	struct edge_figures *figures;

	if (src == edge->senders[BACKWARD])
		return;
	/* The edges of a large matrix take hundreds of megabytes. */
	figures = g_try_malloc(bytes);
	if (figures == NULL) {
		evidence->out_of_memory = true;
		return;
	}
	*APPEND(evidence->edges, evidence->edge_count) = (struct kept_edge){
		{src, edge->senders[BACKWARD]}, memcpy(figures, &edge->figures, bytes)};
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

	evidence->hosts[host].presence = HOST_ANSWERS;
	evidence->hosts[host].stalled_ratio = stalled_ratio;
}

void
evidence_add_silence(struct evidence *evidence, const char *node, enum host_presence presence,
		     const char *reason)
{
	uint32_t number = evidence_host(evidence, node);
	struct evidence_host *host = &evidence->hosts[number];

	host->presence = presence;
	g_strlcpy(host->silence, reason[0] != '\0' ? reason : "no answer", sizeof(host->silence));
}

void
evidence_add_port(struct evidence *evidence, const char *node, const struct port_facts *facts)
{
	uint32_t number = evidence_port(evidence, node, facts->name);
	struct evidence_port *port = &evidence->ports[number];

	evidence->hosts[port->host].reported = true;
	g_strlcpy(port->rail, facts->rail, sizeof(port->rail));
	g_strlcpy(port->flapping, facts->flapping, sizeof(port->flapping));
	port->flaps_by_probes = facts->flaps_by_probes;
	/* One more drop of a flapping port is no new fault. */
	if (port->flapping[0] != '\0')
		return;
	if (facts->link == PORT_LINK_CLOSED)
		g_snprintf(port->outage, sizeof(port->outage), OUTAGE_CLOSED "%s",
			   facts->trouble.text);
	else if (facts->link == PORT_LINK_DOWN)
		g_strlcpy(port->outage, OUTAGE_LINK_DOWN, sizeof(port->outage));
}
