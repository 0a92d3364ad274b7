/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/inquiry.h"

#include "base/vector.h"
#include "estimate/select_rank.h"

/* The lower quartile, which holds while most edges are slow. A lone edge has only its own best. */
static void
find_common_rtts(const struct evidence *evidence, int64_t common_ns[STAMP_NIC + 1])
{
	double *rtts_ns[STAMP_NIC + 1] = {0};
	size_t counts[STAMP_NIC + 1] = {0};

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *figures = evidence->edges[i].figures;

		if (figures->rtt_ns == DELAY_UNKNOWN || figures->stamps < STAMP_USER)
			continue;
		*APPEND(rtts_ns[figures->stamps], counts[figures->stamps]) =
			(double)figures->rtt_ns;
		common_ns[figures->stamps] = figures->least_rtt_ns;
	}
	for (enum stamp_source stamps = STAMP_USER; stamps <= STAMP_NIC; stamps++) {
		if (counts[stamps] > 1)
			common_ns[stamps] = (int64_t)select_rank(rtts_ns[stamps], counts[stamps],
								 (counts[stamps] - 1) / 4);
		g_free(rtts_ns[stamps]);
	}
}

/* Sorts the sides by port, by counting, and chains each host's ports. */
static void
build_index(struct inquiry *inquiry)
{
	const struct evidence *evidence = inquiry->evidence;

	inquiry->first_sides = g_new0(size_t, evidence->port_count + 1);
	for (size_t i = 0; i < evidence->edge_count; i++)
		for (int way = 0; way < DIRECTIONS; way++)
			inquiry->first_sides[evidence->edges[i].senders[way]]++;
	for (size_t port = 0; port < evidence->port_count; port++)
		inquiry->first_sides[port + 1] += inquiry->first_sides[port];
	for (size_t i = 0; i < evidence->edge_count; i++)
		for (enum direction out = 0; out < DIRECTIONS; out++) {
			const uint32_t *senders = evidence->edges[i].senders;
			enum direction in = out == FORWARD ? BACKWARD : FORWARD;

			inquiry->sides[--inquiry->first_sides[senders[out]]] = (struct side){
				&inquiry->edges[i], senders[out], senders[in], out, in};
		}

	inquiry->first_ports = g_new(uint32_t, evidence->host_count);
	inquiry->next_ports = g_new(uint32_t, evidence->port_count);
	for (size_t host = 0; host < evidence->host_count; host++)
		inquiry->first_ports[host] = EVIDENCE_NONE;
	for (uint32_t port = evidence->port_count; port-- > 0;) {
		inquiry->next_ports[port] = inquiry->first_ports[host_of(inquiry, port)];
		inquiry->first_ports[host_of(inquiry, port)] = port;
	}
}

int
inquiry_start(struct inquiry *inquiry)
{
	const struct evidence *evidence = inquiry->evidence;
	struct diagnosis *diagnosis = inquiry->diagnosis;
	int64_t common_ns[STAMP_NIC + 1] = {0};

	diagnosis_clear(diagnosis);
	inquiry->edges = g_try_new(struct judged_edge, evidence->edge_count + 1);
	inquiry->sides = g_try_new(struct side, 2 * evidence->edge_count + 1);
	if (evidence->out_of_memory || inquiry->edges == NULL || inquiry->sides == NULL)
		return -ENOMEM;
	find_common_rtts(evidence, common_ns);
	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *figures = evidence->edges[i].figures;

		inquiry->edges[i] = (struct judged_edge){
			figures, evidence->edges[i].senders,
			symptoms_of(figures, inquiry->limits, common_ns[figures->stamps])};
		diagnosis->unjudged_edges +=
			figures->sent + figures->unconfirmed < EXCHANGES_TO_JUDGE;
	}
	build_index(inquiry);
	return 0;
}

void
inquiry_free(struct inquiry *inquiry)
{
	g_free(inquiry->edges);
	g_free(inquiry->sides);
	g_free(inquiry->first_sides);
	g_free(inquiry->first_ports);
	g_free(inquiry->next_ports);
}

void
fault_count_edge(struct fault *fault, struct judged_edge *edge)
{
	const struct edge_figures *figures = edge->figures;

	fault->edges++;
	fault->edges_out += edge_figures_show_outage(figures, FORWARD) ||
			    edge_figures_show_outage(figures, BACKWARD);
	fault->outage_ns = MAX(fault->outage_ns, figures->outage_ns);
	fault->exchanges += figures->sent + figures->unconfirmed;
	fault->failed += figures->sent + figures->unconfirmed - figures->completed;
	edge->blamed = true;
	if (figures->rtt_ns > fault->rtt_ns) {
		fault->rtt_ns = figures->rtt_ns;
		fault->slow_from_ns = edge->symptoms.slow_from_ns;
	}
}

void
fault_file(struct inquiry *inquiry, const struct fault *fault)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	if (diagnosis->fault_count < FAULTS_MAX) {
		diagnosis->faults[diagnosis->fault_count++] = *fault;
	} else {
		diagnosis->faults_left_out++;
		fault_details_release(fault->details);
	}
}
