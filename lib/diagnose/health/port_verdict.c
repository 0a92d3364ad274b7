/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/port_verdict.h"

#include <glib.h>

#include "base/nanotime.h"
#include "base/vector.h"
#include "diagnose/diagnosis.h"
#include "diagnose/health/loss_spread.h"
#include "host/sysfs.h"

/* When a daemon ends, its edges are last seen to work within this of each other. */
#define OUTLIVES_NS (2 * NS_PER_S)

/* A port's peers. Those that are off, or whose own port is down, count for nothing. */
struct reach {
	unsigned int edges, working, good, bad;
	unsigned int isolated; /* those of the bad ones that reach nobody else either */
	double far_reach_sum;  /* of the bad ones, in percent */
	const char *first_bad;
	enum loss_spread spread;
};

/* Whether another edge with the same peer went on working after this one had stopped. */
static bool
peer_lives_on(const struct edge_watch *watch, const struct watched_edge *mute, int64_t now_ns)
{
	FOR_EACH(edge, watch->edges, watch->count)
		if (watched_edge_works(edge, now_ns) &&
		    edge->worked_ns - OUTLIVES_NS > mute->worked_ns &&
		    strcmp(edge->last.peer, mute->last.peer) == 0)
			return true;
	return false;
}

static bool
loses_packets(const struct watched_edge *edge, const struct health_limits *limits)
{
	struct symptoms symptoms = symptoms_of(&edge->figures, limits, 0);

	return MAX(symptoms.ways[FORWARD], symptoms.ways[BACKWARD]) >= SYMPTOM_LOSSY;
}

/* Without control messages, only the peer's other edges show that it should be answering. */
static bool
is_bad(const struct judged_host *host, const struct watched_edge *edge,
       const struct health_limits *limits, bool confined, int64_t now_ns)
{
	if (watched_edge_is_evidence(edge, now_ns))
		return loses_packets(edge, limits) && (!confined || edge->figures.completed == 0);
	return now_ns > edge->excused_ns && watched_edge_peer_is_silent(edge) &&
	       !watched_edge_works(edge, now_ns) && peer_lives_on(host->watch, edge, now_ns);
}

static struct reach
measure_reach(const struct judged_host *host, const char *port, const struct health_limits *limits,
	      int64_t now_ns)
{
	struct reach reach = {.spread = loss_spread_of(host->watch, port, now_ns)};

	FOR_EACH(edge, host->watch->edges, host->watch->count) {
		bool works = watched_edge_works(edge, now_ns);

		if (strcmp(edge->last.port, port) != 0)
			continue;
		reach.edges++;
		reach.working += works;
		if (is_bad(host, edge, limits, reach.spread == ON_SOME_PATHS, now_ns)) {
			reach.bad++;
			if (now_ns <= edge->isolated_until_ns)
				reach.isolated++;
			else
				reach.far_reach_sum += MAX(edge->last.far_reach_percent, 0);
			reach.first_bad = reach.first_bad ?: edge->last.peer;
		} else {
			reach.good += works;
		}
	}
	return reach;
}

/* At exactly half, the trouble is on this side if the peers that it misses reach most of theirs. */
static bool
misses_most(const struct reach *reach)
{
	return reach->bad > reach->good || (reach->bad == reach->good && reach->bad >= 2 &&
					    reach->far_reach_sum > 50.0 * reach->bad);
}

/*
 * A port that reaches somebody is not blamed for peers that reach nobody. Either their ports have
 * failed, or the fabric beyond its leaf has, and it cannot tell which.
 */
static bool
peers_may_explain(const struct reach *reach)
{
	return reach->good > 0 && reach->isolated > 0 &&
	       reach->bad - reach->isolated <= reach->good;
}

/* Several peers that all fall silent, without hanging up, are less likely than one cut cable. */
static bool
hears_nobody(const struct judged_host *host)
{
	const char *silent_peer = NULL;
	bool several = false;

	FOR_EACH(edge, host->watch->edges, host->watch->count) {
		const struct edge_sighting *last = &edge->last;

		if (last->presence == PEER_HUNG_UP)
			continue;
		if (!watched_edge_peer_is_silent(edge))
			return false;
		several |= silent_peer != NULL && strcmp(silent_peer, last->peer) != 0;
		silent_peer = last->peer;
	}
	return several;
}

/* One bad link further on is on many paths, and may be on all those of one number by chance. */
static bool
has_other_bad_paths(const struct diagnosis *diagnosis, const struct fault *fault, uint32_t port)
{
	FOR_EACH(other, diagnosis->faults, diagnosis->fault_count)
		if (other != fault && other->scope == SCOPE_PATH &&
		    (other->port == port || other->peer_port == port))
			return true;
	return false;
}

/* A fault of one pair may be the peer's or the path's: it counts only if it is the only edge. */
static bool
is_own_fault(const struct judged_host *host, const struct evidence *evidence,
	     const struct diagnosis *diagnosis, const struct fault *fault, uint32_t port,
	     const struct reach *reach, int64_t now_ns)
{
	bool is_named = fault->port == port ||
			(fault->scope == SCOPE_HOST && fault->host == evidence->ports[port].host);

	if (!fault_is_of_network(fault) || peers_may_explain(reach))
		return false;
	if (fault->peer_port != EVIDENCE_NONE)
		return (is_named || fault->peer_port == port) && reach->edges == 1;
	/* A port's own MTU is the same on all paths. */
	if (fault->scope == SCOPE_PATH)
		return is_named && fault->kind != FAULT_MTU &&
		       !has_other_bad_paths(diagnosis, fault, port) &&
		       !loss_lies_beside(host->watch, evidence->ports[port].name, fault->paths,
					 now_ns);
	return is_named && (fault->kind != FAULT_LOSSY || reach->spread == ON_MOST_EDGES);
}

static void
take_fault(const struct evidence *evidence, const struct fault *fault, const struct reach *reach,
	   struct port_verdict *verdict)
{
	bool down = fault->kind == FAULT_DEAD && fault->scope != SCOPE_PATH &&
		    fault->peer_port == EVIDENCE_NONE && reach->good == 0;
	enum port_state state = down ? PORT_DOWN : PORT_DEGRADED;

	if (state <= verdict->state)
		return;
	verdict->state = state;
	fault_reason(evidence, fault, verdict->reason, sizeof(verdict->reason));
}

static void
judge_by_link(const struct port_facts *facts, struct port_verdict *verdict)
{
	if (facts->link == PORT_LINK_UP)
		return;
	verdict->state = PORT_DOWN;
	verdict->first_hand = true;
	if (facts->link == PORT_LINK_CLOSED)
		snprintf(verdict->reason, sizeof(verdict->reason), OUTAGE_CLOSED "%.140s",
			 facts->trouble.text);
	else
		TEXT_COPY(verdict->reason, OUTAGE_LINK_DOWN);
}

static void
judge_by_reach(const struct judged_host *host, const struct reach *reach,
	       struct port_verdict *verdict)
{
	if (peers_may_explain(reach) && reach->bad > reach->good) {
		snprintf(verdict->reason, sizeof(verdict->reason),
			 "it reaches %u of its %u peers that are running, but %u of the others "
			 "reach nobody",
			 reach->good, reach->bad + reach->good, reach->isolated);
	} else if (misses_most(reach)) {
		verdict->state = reach->working == 0 && reach->bad >= 2 ? PORT_DOWN : PORT_DEGRADED;
		snprintf(verdict->reason, sizeof(verdict->reason),
			 "probes fail or are lost with %u of its %u peers that are running, "
			 "such as %s",
			 reach->bad, reach->bad + reach->good, reach->first_bad);
	} else if (reach->working > 0) {
		verdict->state = PORT_HEALTHY;
	} else if (reach->edges > 0 && hears_nobody(host)) {
		verdict->state = PORT_DEGRADED;
		TEXT_COPY(verdict->reason, "no probe gets an answer, and this host hears no other "
					   "node at all: it may be the one that is cut off");
	} else {
		TEXT_COPY(verdict->reason, reach->edges == 0 ? "it has no peer to probe"
					   : host->stalled_ratio > 0
						   ? "this host is too busy to tell"
						   : "no exchange has completed lately");
	}
}

static void
gather_evidence(const struct judged_host *host, int64_t now_ns, struct evidence *evidence)
{
	for (size_t i = 0; i < host->port_count; i++)
		evidence_port(evidence, host->name, host->ports[i].facts->name);
	evidence_add_answer(evidence, host->name, host->stalled_ratio);
	FOR_EACH(watched, host->watch->edges, host->watch->count) {
		const struct edge_sighting *last = &watched->last;
		struct evidence_edge edge = {.figures = watched->figures};

		if (!watched_edge_is_evidence(watched, now_ns))
			continue;
		edge.senders[!last->probes] = evidence_port(evidence, host->name, last->port);
		edge.senders[last->probes] = evidence_port(evidence, last->peer, last->peer_port);
		evidence_add_edge(evidence, &edge);
		evidence_add_answer(evidence, last->peer, last->far_stalled_ratio);
	}
}

int
ports_judge(const struct judged_host *host, const struct health_limits *limits, int64_t now_ns)
{
	g_autofree struct diagnosis *diagnosis = g_new0(struct diagnosis, 1);
	struct evidence evidence = {0};
	int rc;

	gather_evidence(host, now_ns, &evidence);
	rc = diagnose(&evidence, limits, diagnosis);
	for (uint32_t i = 0; rc == 0 && i < host->port_count; i++) {
		struct judged_port *port = &host->ports[i];
		struct reach reach = measure_reach(host, port->facts->name, limits, now_ns);
		uint32_t number = evidence_port(&evidence, host->name, port->facts->name);
		unsigned int peers = reach.good + reach.bad;

		port->reach_percent = peers > 0 ? (int)(100 * reach.good / peers) : REACH_UNKNOWN;
		port->verdict = (struct port_verdict){.mute = reach.working == 0};
		judge_by_link(port->facts, &port->verdict);
		FOR_EACH(fault, diagnosis->faults, diagnosis->fault_count)
			if (is_own_fault(host, &evidence, diagnosis, fault, number, &reach, now_ns))
				take_fault(&evidence, fault, &reach, &port->verdict);
		if (port->verdict.state == PORT_UNKNOWN)
			judge_by_reach(host, &reach, &port->verdict);
	}
	diagnosis_clear(diagnosis);
	evidence_free(&evidence);
	return rc;
}
