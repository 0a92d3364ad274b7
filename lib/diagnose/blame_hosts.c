/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/blame.h"

/* What a host's edges show, over all its ports. */
struct host_signs {
	size_t edges, answered, mute, late, slow;
	bool mute_to_several, late_to_several;
	double packets_in, dropped_in;
};

#define FOR_EACH_SIDE_OF_HOST(each, inquiry, host)                                                 \
	FOR_EACH_PORT(port_, inquiry, host)                                                        \
		FOR_EACH_SIDE(each, inquiry, port_)

/* Whether `host` differs from that of the last call. */
static bool
is_another(uint32_t *last, uint32_t host)
{
	bool another = *last != EVIDENCE_NONE && *last != host;

	*last = host;
	return another;
}

static struct host_signs
read_signs(const struct inquiry *inquiry, uint32_t host)
{
	uint32_t mute_peer = EVIDENCE_NONE, late_peer = EVIDENCE_NONE;
	struct host_signs signs = {0};

	FOR_EACH_SIDE_OF_HOST(side, inquiry, host) {
		const struct judged_edge *edge = side->edge;
		const struct edge_figures *figures = edge->figures;

		signs.edges += !edge->explained[side->in];
		signs.slow += unexplained(edge, side->in, SYMPTOM_SLOW);
		signs.answered += figures->completed > 0 && !edge->symptoms.unanswered;
		signs.packets_in += PACKETS_PER_TRIPLET * (double)figures->sent;
		signs.dropped_in += figures->dropped[side->in];
		if ((edge->symptoms.undirected && unexplained(edge, side->in, SYMPTOM_DEAD)) ||
		    (edge->symptoms.unanswered && !edge->explained[side->in])) {
			signs.mute++;
			signs.mute_to_several |=
				edge->symptoms.unanswered &&
				is_another(&mute_peer, host_of(inquiry, side->peer));
		}
		if (unexplained(edge, side->in, SYMPTOM_LATE)) {
			signs.late++;
			signs.late_to_several |=
				is_another(&late_peer, host_of(inquiry, side->peer));
		}
	}
	return signs;
}

/*
 * A silent host explains all that its edges show. A busy one explains unfinished exchanges and long
 * round trips, whatever takes the stamps (see discount_delay_at_full_queues()), but no loss.
 */
static void
explain_by_host(struct inquiry *inquiry, struct fault *fault)
{
	FOR_EACH_SIDE_OF_HOST(side, inquiry, fault->host) {
		struct judged_edge *edge = side->edge;
		bool follows = !edge->blamed && edge->symptoms.slow_paths != 0;

		fault->edges_in_reach++;
		for (enum direction way = 0; way < DIRECTIONS; way++)
			if (fault->kind != FAULT_OVERLOADED ||
			    unexplained(edge, way, SYMPTOM_SLOW) ||
			    unexplained(edge, way, SYMPTOM_LATE) ||
			    (edge->symptoms.unanswered && edge->symptoms.ways[way] < SYMPTOM_LATE))
				follows = edge->explained[way] = true;
		if (follows)
			fault_count_edge(fault, edge);
		if (fault->kind != FAULT_OVERLOADED)
			explain_wholly(edge);
		excuse_delay(edge);
	}
	fault_file(inquiry, fault);
}

static struct fault
host_fault(enum fault_kind kind, uint32_t host)
{
	struct fault fault = fault_create(kind, SCOPE_HOST);

	fault.host = host;
	return fault;
}

/* One host that cannot be heard is likelier than that all the others have failed at once. */
static bool
blame_lone_host(struct inquiry *inquiry)
{
	const struct evidence *evidence = inquiry->evidence;
	struct fault fault = host_fault(FAULT_UNREACHABLE, EVIDENCE_NONE);
	size_t answering = 0, refusing = 0, silent = 0;

	for (uint32_t i = 0; i < evidence->host_count; i++) {
		const struct evidence_host *host = &evidence->hosts[i];

		answering += host->presence == HOST_ANSWERS;
		silent += host->presence == HOST_SILENT;
		refusing += host->presence == HOST_REFUSES;
		if (host->presence == HOST_ANSWERS)
			fault.host = i;
		else if (host->presence == HOST_REFUSES)
			fault.report = fault.report ?: host->silence;
		else if (host->presence == HOST_HUNG_UP)
			return false;
	}
	if (answering != 1 || silent + refusing < 2)
		return false;
	fault.unheard_hosts = silent + refusing;
	if (refusing < 2)
		fault.uncertainty = "the others may also all be stopped";
	if (read_signs(inquiry, fault.host).answered > 0)
		fault_file(inquiry, &fault);
	else
		explain_by_host(inquiry, &fault);
	return true;
}

static void
judge_silence(struct inquiry *inquiry, uint32_t host)
{
	const struct evidence_host *known = &inquiry->evidence->hosts[host];
	struct fault fault = host_fault(FAULT_STALLED, host);
	struct host_signs signs = read_signs(inquiry, host);

	fault.report = known->silence;
	fault.cause_known = known->presence == HOST_REFUSES;
	if (fault.cause_known || signs.answered > signs.late)
		fault.kind = FAULT_UNREACHABLE;
	if (signs.answered <= signs.late) {
		explain_by_host(inquiry, &fault);
		return;
	}
	/* A node that refuses some of its peers has no edges with them either. */
	FOR_EACH_SIDE_OF_HOST(side, inquiry, host)
		if (fault.cause_known && side->edge->symptoms.unanswered) {
			fault_count_edge(&fault, side->edge);
			explain_wholly(side->edge);
		}
	fault_file(inquiry, &fault);
}

/* In a journal nobody is asked, so only its edges can show that a host was away. */
static void
judge_absence(struct inquiry *inquiry, uint32_t host)
{
	struct fault fault = host_fault(FAULT_STALLED, host);
	struct host_signs signs = read_signs(inquiry, host);

	if (signs.mute == 0 || signs.mute < signs.edges)
		return;
	if (!inquiry->evidence->hosts[host].reported)
		fault.uncertainty = "it has no records of its own for this time";
	else if (signs.mute_to_several)
		fault.uncertainty = "a host that is cut off from every network looks the same";
	else
		return;
	explain_by_host(inquiry, &fault);
}

/* A prober that is paused misses no answer. It only sends less than the others. */
static bool
was_served_throughout(const struct side *side, const struct judged_edge *unanswered)
{
	const struct edge_figures *figures = side->edge->figures;

	return figures->completed > 0 && figures->unconfirmed == 0 &&
	       (side->in == FORWARD || 10 * figures->sent > 9 * unanswered->figures->unconfirmed);
}

/* Each host is read afresh, since one that is blamed clears its peers' edges. */
void
blame_silent_and_busy_hosts(struct inquiry *inquiry)
{
	const struct evidence_host *hosts = inquiry->evidence->hosts;
	size_t count = inquiry->evidence->host_count;
	bool alone = blame_lone_host(inquiry);

	for (uint32_t host = 0; host < count && !alone; host++)
		if (hosts[host].presence > HOST_ANSWERS)
			judge_silence(inquiry, host);

	/* A host is overloaded if it says so, or if it drops packets that have reached it. */
	for (uint32_t host = 0; host < count; host++) {
		struct fault fault = host_fault(FAULT_OVERLOADED, host);
		struct host_signs signs = read_signs(inquiry, host);

		fault.stalled_ratio = hosts[host].stalled_ratio;
		if (signs.dropped_in >= LOST_PACKETS_TO_JUDGE &&
		    signs.dropped_in > inquiry->limits->max_loss * signs.packets_in) {
			fault.packets = signs.packets_in;
			fault.lost = signs.dropped_in;
		}
		if (fault.stalled_ratio > 0 || fault.lost > 0)
			explain_by_host(inquiry, &fault);
	}

	/* Hosts without records of their own come first, as the likelier to have been away. */
	for (int reported = 0; reported <= 1; reported++)
		for (uint32_t host = 0; host < count; host++)
			if (hosts[host].presence == HOST_NOT_ASKED &&
			    hosts[host].reported == reported)
				judge_absence(inquiry, host);

	/* If the far host of an unanswered edge serves its other edges, the edge itself is dead. */
	for (size_t i = 0; i < inquiry->evidence->edge_count; i++) {
		struct judged_edge *edge = &inquiry->edges[i];
		uint32_t far = host_of(inquiry, edge->senders[BACKWARD]);

		if (!edge->symptoms.unanswered || edge->figures->completed > 0 ||
		    edge->explained[FORWARD] || hosts[far].presence == HOST_ANSWERS)
			continue;
		FOR_EACH_SIDE_OF_HOST(side, inquiry, far)
			if (was_served_throughout(side, edge))
				mark_both_ways(&edge->symptoms, SYMPTOM_DEAD);
	}
}

/* Only for hosts that were not asked, since one that answers reports its own stalls. */
void
blame_late_hosts(struct inquiry *inquiry)
{
	const struct diagnosis *diagnosis = inquiry->diagnosis;

	for (uint32_t host = 0; host < inquiry->evidence->host_count; host++) {
		struct fault fault = host_fault(FAULT_OVERLOADED, host);
		struct host_signs signs;
		bool blamed_already = false;

		if (inquiry->evidence->hosts[host].presence != HOST_NOT_ASKED)
			continue;
		signs = read_signs(inquiry, host);
		if (!signs.late_to_several || 5 * signs.late < 4 * (signs.edges - signs.slow))
			continue;
		for (size_t i = 0; i < diagnosis->fault_count; i++)
			blamed_already |= diagnosis->faults[i].host == host &&
					  diagnosis->faults[i].kind == FAULT_OVERLOADED;
		fault.uncertainty = "a link that has only just failed looks the same";
		if (!blamed_already)
			explain_by_host(inquiry, &fault);
	}
}

/*
 * Where a port's queue overflows, a late copy of a probe can stand in for the one that was dropped,
 * and its stamp is late even if the kernel or a NIC took it. Only packets that no copy replaced
 * count as dropped, so a single one spoils the delays of all the port's edges.
 */
void
discount_delay_at_full_queues(struct inquiry *inquiry)
{
	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++) {
		bool overflowed = false;

		FOR_EACH_SIDE(side, inquiry, port)
			overflowed |= side->edge->figures->dropped[side->in] > 0;
		if (!overflowed)
			continue;
		FOR_EACH_SIDE(side, inquiry, port) {
			struct judged_edge *edge = side->edge;

			for (enum direction way = 0; way < DIRECTIONS; way++)
				edge->explained[way] |= edge->symptoms.ways[way] == SYMPTOM_SLOW;
			excuse_delay(edge);
		}
	}
}
