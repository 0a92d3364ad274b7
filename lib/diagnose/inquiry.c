/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/inquiry.h"

#include <stdlib.h>

static int
compare_delays(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* The lower quartile, which holds while most edges are slow. A lone edge has only its own best. */
static int64_t
common_rtt_ns(const struct evidence *evidence, enum stamp_source stamps)
{
	g_autofree int64_t *rtts_ns = g_new(int64_t, evidence->edge_count + 1);
	int64_t least_ns = 0;
	size_t count = 0;

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *figures = &evidence->edges[i].figures;

		if (figures->rtt_ns != DELAY_UNKNOWN && figures->stamps == stamps) {
			rtts_ns[count++] = figures->rtt_ns;
			least_ns = figures->least_rtt_ns;
		}
	}
	qsort(rtts_ns, count, sizeof(*rtts_ns), compare_delays);
	return count > 1 ? rtts_ns[(count - 1) / 4] : least_ns;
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

	diagnosis->fault_count = diagnosis->faults_left_out = diagnosis->unjudged_edges = 0;
	diagnosis->leftover_count = diagnosis->leftovers_left_out = 0;
	inquiry->edges = g_try_new(struct judged_edge, evidence->edge_count + 1);
	inquiry->sides = g_try_new(struct side, 2 * evidence->edge_count + 1);
	if (evidence->out_of_memory || inquiry->edges == NULL || inquiry->sides == NULL)
		return -ENOMEM;
	for (enum stamp_source stamps = STAMP_USER; stamps <= STAMP_NIC; stamps++)
		common_ns[stamps] = common_rtt_ns(evidence, stamps);
	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *figures = &evidence->edges[i].figures;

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

struct fault
fault_start(const struct inquiry *inquiry, enum symptom symptom, enum fault_scope scope,
	    uint32_t port)
{
	static const enum fault_kind kinds[] = {[SYMPTOM_SLOW] = FAULT_SLOW,
						[SYMPTOM_LOSSY] = FAULT_LOSSY,
						[SYMPTOM_DEAD] = FAULT_DEAD};

	return (struct fault){
		.kind = kinds[symptom],
		.scope = scope,
		.host = host_of(inquiry, port),
		.port = port,
		.peer_port = EVIDENCE_NONE,
		.edges_in_reach = inquiry->first_sides[port + 1] - inquiry->first_sides[port],
		.rtt_ns = DELAY_UNKNOWN,
	};
}

/* Once a lossy fault is known, any loss on this way of one of its edges counts as part of it. */
static void
claim_loss(struct judged_edge *edge, enum direction way)
{
	struct symptoms *symptoms = &edge->symptoms;

	/* Paths that chance could have picked are no longer needed to explain it. */
	if (symptoms->maybe_even[way]) {
		symptoms->maybe_even[way] = false;
		symptoms->ways[way] = SYMPTOM_LOSSY;
		if (!symptoms->maybe_even[FORWARD] && !symptoms->maybe_even[BACKWARD])
			symptoms->paths[SYMPTOM_LOSSY] = symptoms->paths[SYMPTOM_DEAD] = 0;
	}
	if (symptoms->ways[way] <= SYMPTOM_NONE && edge->figures->lost[way] > 0 &&
	    (symptoms->paths[SYMPTOM_LOSSY] | symptoms->paths[SYMPTOM_DEAD]) == 0)
		symptoms->ways[way] = SYMPTOM_LOSSY;
}

void
fault_explain(struct fault *fault, const struct side *side, enum symptom symptom,
	      unsigned int directions)
{
	struct judged_edge *edge = side->edge;
	const struct edge_figures *figures = edge->figures;
	bool counts = false;

	for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++) {
		enum direction way = way_of(side, direction);

		if (symptom == SYMPTOM_LOSSY && (directions & direction))
			claim_loss(edge, way);
		if (!((directions & direction) || edge->symptoms.undirected) ||
		    !unexplained(edge, way, symptom))
			continue;
		counts = edge->explained[way] = true;
		fault->directions |= edge->symptoms.undirected ? 0 : direction;
		fault->way_back_untested |= way == FORWARD && figures->completed == 0;
		fault->packets += PACKETS_PER_TRIPLET * (double)figures->sent;
		fault->lost += figures->lost[way];
	}
	if (!counts)
		return;
	fault_count_edge(fault, edge);
	if (symptom == SYMPTOM_SLOW && figures->stamps == STAMP_USER)
		fault->uncertainty =
			"the stamps are from user space, so a busy host looks the same";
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
fault_absorb(struct fault *whole, const struct fault *part)
{
	whole->directions |= part->directions;
	whole->edges += part->edges;
	whole->edges_in_reach += part->edges_in_reach;
	whole->edges_out += part->edges_out;
	whole->outage_ns = MAX(whole->outage_ns, part->outage_ns);
	whole->packets += part->packets;
	whole->lost += part->lost;
	whole->exchanges += part->exchanges;
	whole->failed += part->failed;
	whole->rtt_ns = MAX(whole->rtt_ns, part->rtt_ns);
}

/* Faults of one kind at one port, found for each direction apart, are joined. */
void
fault_file(struct inquiry *inquiry, const struct fault *fault)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	for (size_t i = 0; fault->scope == SCOPE_PORT && i < diagnosis->fault_count; i++) {
		struct fault *earlier = &diagnosis->faults[i];

		if (earlier->scope == SCOPE_PORT && earlier->port == fault->port &&
		    earlier->kind == fault->kind) {
			fault_absorb(earlier, fault);
			earlier->edges_in_reach = fault->edges_in_reach;
			earlier->edges = MIN(earlier->edges, earlier->edges_in_reach);
			return;
		}
	}
	if (diagnosis->fault_count < FAULTS_MAX)
		diagnosis->faults[diagnosis->fault_count++] = *fault;
	else
		diagnosis->faults_left_out++;
}
