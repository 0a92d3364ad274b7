/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/inquiry.h"

#include <stdlib.h>
#include <string.h>

struct fault
fault_start(const struct inquiry *inquiry, enum fault_kind kind, enum fault_scope scope,
	    uint32_t port)
{
	return (struct fault){
		.kind = kind,
		.scope = scope,
		.host = port != EVIDENCE_NONE ? host_of(inquiry, port) : EVIDENCE_NONE,
		.port = port,
		.peer_port = EVIDENCE_NONE,
		.edges_in_reach = port != EVIDENCE_NONE ? side_count(inquiry, port) : 0,
		.rtt_ns = DELAY_UNKNOWN,
	};
}

void
fault_count_edge(struct fault *fault, struct clue *clue)
{
	const struct edge_figures *link = &clue->edge->figures;

	fault->edges++;
	fault->edges_out +=
		edge_figures_show_outage(link, FORWARD) || edge_figures_show_outage(link, BACKWARD);
	fault->outage_ns = MAX(fault->outage_ns, link->outage_ns);
	fault->exchanges += link->sent + link->unconfirmed;
	fault->failed += link->sent + link->unconfirmed - link->completed;
	clue->blamed = true;
	if (link->rtt_ns > fault->rtt_ns) {
		fault->rtt_ns = link->rtt_ns;
		fault->slow_from_ns = clue->symptoms.slow_from_ns;
	}
}

static void
absorb(struct fault *whole, const struct fault *part)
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

/* A port that has one fault in each direction has one fault. */
void
fault_file(struct inquiry *inquiry, const struct fault *fault)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	for (size_t i = 0; fault->scope == SCOPE_PORT && i < diagnosis->fault_count; i++) {
		struct fault *earlier = &diagnosis->faults[i];

		if (earlier->scope == SCOPE_PORT && earlier->port == fault->port &&
		    earlier->kind == fault->kind) {
			absorb(earlier, fault);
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

static int
compare_delays(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* The lower quartile, which holds while most edges are slow. A lone edge has only its own best. */
static int64_t
common_rtt_ns(const struct evidence *evidence, enum stamp_source stamps, int64_t *scratch)
{
	int64_t least_ns = 0;
	size_t count = 0;

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *link = &evidence->edges[i].figures;

		if (link->rtt_ns != DELAY_UNKNOWN && link->stamps == stamps) {
			scratch[count++] = link->rtt_ns;
			least_ns = link->least_rtt_ns;
		}
	}
	qsort(scratch, count, sizeof(*scratch), compare_delays);
	return count > 1 ? scratch[(count - 1) / 4] : least_ns;
}

static void
read_clues(struct inquiry *inquiry, int64_t *scratch)
{
	const struct evidence *evidence = inquiry->evidence;
	int64_t common_ns[STAMP_NIC + 1] = {0};

	for (enum stamp_source stamps = STAMP_USER; stamps <= STAMP_NIC; stamps++)
		common_ns[stamps] = common_rtt_ns(evidence, stamps, scratch);
	for (size_t i = 0; i < evidence->edge_count; i++) {
		const struct edge_figures *link = &evidence->edges[i].figures;
		struct clue *clue = &inquiry->clues[i];

		clue->edge = &evidence->edges[i];
		clue->symptoms = symptoms_of(link, inquiry->limits, common_ns[link->stamps]);
		inquiry->diagnosis->unjudged_edges +=
			link->sent + link->unconfirmed < EXCHANGES_TO_JUDGE;
	}
}

/* A counting sort by port. */
static void
index_sides(struct inquiry *inquiry)
{
	const struct evidence *evidence = inquiry->evidence;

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
				&inquiry->clues[i], senders[out], senders[in], out, in};
		}
}

static void
index_ports(struct inquiry *inquiry)
{
	for (size_t host = 0; host < inquiry->evidence->host_count; host++)
		inquiry->first_ports[host] = EVIDENCE_NONE;
	for (uint32_t port = inquiry->evidence->port_count; port-- > 0;) {
		inquiry->next_ports[port] = inquiry->first_ports[host_of(inquiry, port)];
		inquiry->first_ports[host_of(inquiry, port)] = port;
	}
}

static bool
are_alike(const struct fault *a, const struct fault *b)
{
	return a->scope == SCOPE_PORT && b->scope == SCOPE_PORT && a->host == b->host &&
	       a->kind == b->kind;
}

/* The same fault on every one of a host's several ports is the host's. */
static void
gather_by_host(struct inquiry *inquiry)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	for (size_t i = 0; i < diagnosis->fault_count; i++) {
		struct fault *first = &diagnosis->faults[i];
		size_t ports = 0, alike = 0, kept = i + 1;

		FOR_EACH_PORT(port, inquiry, first->host)
			ports++;
		for (size_t j = i; j < diagnosis->fault_count; j++)
			alike += are_alike(first, &diagnosis->faults[j]);
		if (ports < 2 || alike < ports)
			continue;
		for (size_t j = i + 1; j < diagnosis->fault_count; j++)
			if (are_alike(first, &diagnosis->faults[j]))
				absorb(first, &diagnosis->faults[j]);
			else
				diagnosis->faults[kept++] = diagnosis->faults[j];
		diagnosis->fault_count = kept;
		first->scope = SCOPE_HOST;
		first->port = EVIDENCE_NONE;
	}
}

static enum symptom
leftover_symptom(const struct clue *clue, const struct health_limits *limits)
{
	const struct edge_figures *link = &clue->edge->figures;
	int64_t slowest_ns = link->rtt_ns;

	for (enum direction way = 0; way < DIRECTIONS; way++)
		if (!clue->explained[way] && !clue->paths_explained &&
		    link->lost[way] > limits->max_loss * PACKETS_PER_TRIPLET * (double)link->sent)
			return SYMPTOM_LOSSY;
	if (clue->blamed)
		return SYMPTOM_NONE;
	if (clue->symptoms.unanswered)
		return SYMPTOM_UNKNOWN;
	if (clue->symptoms.ways[FORWARD] == SYMPTOM_LATE)
		return SYMPTOM_LATE;
	/* As a matrix does, a limit that was given holds for every path. */
	for (unsigned int i = 0; limits->threshold_ns > 0 && i < link->path_count; i++)
		slowest_ns = MAX(slowest_ns, link->paths[i].rtt_ns);
	return slowest_ns > clue->symptoms.plainly_slow_ns ? SYMPTOM_SLOW : SYMPTOM_NONE;
}

static void
list_leftovers(struct inquiry *inquiry)
{
	struct diagnosis *diagnosis = inquiry->diagnosis;

	for (size_t i = 0; i < inquiry->evidence->edge_count; i++) {
		struct leftover leftover = {i,
					    leftover_symptom(&inquiry->clues[i], inquiry->limits)};

		if (leftover.symptom == SYMPTOM_NONE)
			continue;
		if (diagnosis->leftover_count < LEFTOVERS_MAX)
			diagnosis->leftovers[diagnosis->leftover_count++] = leftover;
		else
			diagnosis->leftovers_left_out++;
	}
}

static void
blame(struct inquiry *inquiry)
{
	blame_ports_that_are_down(inquiry);
	blame_silent_and_busy_hosts(inquiry);
	blame_network(inquiry, SYMPTOM_DEAD);
	blame_network(inquiry, SYMPTOM_LOSSY);
	/* Delay is the fabric's only once every host that could have caused it is ruled out. */
	blame_late_hosts(inquiry);
	discount_delay_at_full_queues(inquiry);
	blame_network(inquiry, SYMPTOM_SLOW);
	for (enum symptom symptom = SYMPTOM_DEAD; symptom >= SYMPTOM_SLOW; symptom--)
		blame_paths(inquiry, symptom);
	gather_by_host(inquiry);
	list_leftovers(inquiry);
}

int
diagnose_edges(const struct evidence *evidence, const struct health_limits *limits,
	       struct diagnosis *diagnosis, bool *blamed)
{
	struct inquiry inquiry = {
		.evidence = evidence,
		.limits = limits,
		.diagnosis = diagnosis,
		.clues = calloc(evidence->edge_count + 1, sizeof(*inquiry.clues)),
		.sides = calloc(2 * evidence->edge_count + 1, sizeof(*inquiry.sides)),
		.first_sides = calloc(evidence->port_count + 1, sizeof(*inquiry.first_sides)),
		.first_ports = calloc(evidence->host_count + 1, sizeof(*inquiry.first_ports)),
		.next_ports = calloc(evidence->port_count + 1, sizeof(*inquiry.next_ports)),
		.seen = calloc(evidence->port_count + 1, sizeof(*inquiry.seen)),
		.queue = calloc(evidence->port_count + 1, sizeof(*inquiry.queue)),
	};
	int64_t *scratch = calloc(evidence->edge_count + 1, sizeof(*scratch));
	bool has_memory = !evidence->out_of_memory && inquiry.clues != NULL &&
			  inquiry.sides != NULL && inquiry.first_sides != NULL &&
			  inquiry.first_ports != NULL && inquiry.next_ports != NULL &&
			  inquiry.seen != NULL && inquiry.queue != NULL && scratch != NULL;

	diagnosis->fault_count = diagnosis->faults_left_out = diagnosis->unjudged_edges = 0;
	diagnosis->leftover_count = diagnosis->leftovers_left_out = 0;
	if (has_memory) {
		read_clues(&inquiry, scratch);
		index_sides(&inquiry);
		index_ports(&inquiry);
		blame(&inquiry);
		for (size_t i = 0; blamed != NULL && i < evidence->edge_count; i++)
			blamed[i] = inquiry.clues[i].blamed;
	}
	free(scratch);
	free(inquiry.queue);
	free(inquiry.seen);
	free(inquiry.next_ports);
	free(inquiry.first_ports);
	free(inquiry.first_sides);
	free(inquiry.sides);
	free(inquiry.clues);
	return has_memory ? 0 : -ENOMEM;
}

int
diagnose(const struct evidence *evidence, const struct health_limits *limits,
	 struct diagnosis *diagnosis)
{
	return diagnose_edges(evidence, limits, diagnosis, NULL);
}
