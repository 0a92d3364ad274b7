/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "diagnose/inquiry.h"

/* Once other edges have shown where the loss is, it needs no bad paths to explain it. */
static void
take_loss_as_even(struct symptoms *symptoms, enum direction way)
{
	if (!symptoms->maybe_even[way])
		return;
	symptoms->maybe_even[way] = false;
	symptoms->ways[way] = SYMPTOM_LOSSY;
	if (!symptoms->maybe_even[FORWARD] && !symptoms->maybe_even[BACKWARD])
		symptoms->paths[SYMPTOM_LOSSY] = symptoms->paths[SYMPTOM_DEAD] = 0;
}

/* Once a fault is known, even slight loss on one of its edges counts as part of it. */
static void
take_faint_loss(struct clue *clue, enum direction way)
{
	struct symptoms *symptoms = &clue->symptoms;

	if (symptoms->ways[way] <= SYMPTOM_NONE && clue->edge->figures.lost[way] > 0 &&
	    (symptoms->paths[SYMPTOM_LOSSY] | symptoms->paths[SYMPTOM_DEAD]) == 0)
		symptoms->ways[way] = SYMPTOM_LOSSY;
}

void
fault_explain(struct fault *fault, const struct side *side, enum symptom symptom,
	      unsigned int directions)
{
	struct clue *clue = side->clue;
	const struct edge_figures *link = &clue->edge->figures;
	bool counts = false;

	for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++) {
		enum direction way = way_of(side, direction);

		if (symptom == SYMPTOM_LOSSY && (directions & direction)) {
			take_loss_as_even(&clue->symptoms, way);
			take_faint_loss(clue, way);
		}
		if (!((directions & direction) || clue->symptoms.undirected) ||
		    !unexplained(clue, way, symptom))
			continue;
		counts = clue->explained[way] = true;
		fault->directions |= clue->symptoms.undirected ? 0 : direction;
		fault->way_back_untested |= way == FORWARD && link->completed == 0;
		fault->packets += PACKETS_PER_TRIPLET * (double)link->sent;
		fault->lost += link->lost[way];
	}
	if (!counts)
		return;
	fault_count_edge(fault, clue);
	if (symptom == SYMPTOM_SLOW && link->stamps == STAMP_USER)
		fault->doubt = "the stamps are from user space, so a busy host looks the same";
}

void
blame_ports_that_are_down(struct inquiry *inquiry)
{
	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++) {
		struct fault fault = fault_start(inquiry, FAULT_DEAD, SCOPE_PORT, port);

		fault.report = inquiry->evidence->ports[port].outage;
		if (fault.report[0] == '\0')
			continue;
		fault.directions = FAULT_BOTH;
		FOR_EACH_SIDE(side, inquiry, port) {
			fault_count_edge(&fault, side->clue);
			explain_wholly(side->clue);
		}
		fault_file(inquiry, &fault);
	}
}

/* Whether a way shows that the symptom is absent. One with a worse symptom shows nothing. */
static bool
is_free_of(const struct clue *clue, enum direction way, enum symptom symptom)
{
	/* A round trip near the limit neither accuses nor clears. */
	if (symptom == SYMPTOM_SLOW && clue->edge->figures.rtt_ns > clue->symptoms.slow_from_ns &&
	    clue->edge->figures.rtt_ns <= clue->symptoms.plainly_slow_ns)
		return false;
	if (symptom == SYMPTOM_DEAD && clue->edge->figures.completed > 0)
		return !clue->explained[way];
	return clue->symptoms.ways[way] >= SYMPTOM_NONE && clue->symptoms.ways[way] < symptom &&
	       clue->symptoms.ways[way] != SYMPTOM_LATE && !clue->explained[way];
}

/* Whether the port works with some other peer, in one of these directions. */
static bool
is_cleared(const struct inquiry *inquiry, uint32_t port, uint32_t apart_from, enum symptom symptom,
	   unsigned int directions)
{
	FOR_EACH_SIDE(side, inquiry, port)
		if (side->peer != apart_from &&
		    (((directions & FAULT_IN) && is_free_of(side->clue, side->in, symptom)) ||
		     ((directions & FAULT_OUT) && is_free_of(side->clue, side->out, symptom))))
			return true;
	return false;
}

/* Queues the ports that edges join to `first`, and returns how many there are. */
static size_t
gather_island(struct inquiry *inquiry, uint32_t first)
{
	size_t count = 1;

	inquiry->queue[0] = first;
	inquiry->seen[first] = true;
	for (size_t i = 0; i < count; i++)
		FOR_EACH_SIDE(side, inquiry, inquiry->queue[i])
			if (!inquiry->seen[side->peer]) {
				inquiry->seen[side->peer] = true;
				inquiry->queue[count++] = side->peer;
			}
	return count;
}

/* True if no edge of the queued ports is well, and no one port is on all that are ill. */
static bool
island_is_all_ill(const struct inquiry *inquiry, size_t count, enum symptom symptom)
{
	size_t ill_sides = 0, most_at_one_port = 0;

	for (size_t i = 0; i < count; i++) {
		size_t ill = 0;

		if (is_cleared(inquiry, inquiry->queue[i], EVIDENCE_NONE, symptom, FAULT_BOTH))
			return false;
		FOR_EACH_SIDE(side, inquiry, inquiry->queue[i])
			ill += unexplained(side->clue, side->in, symptom) ||
			       unexplained(side->clue, side->out, symptom);
		ill_sides += ill;
		most_at_one_port = MAX(most_at_one_port, ill);
	}
	return ill_sides / 2 > most_at_one_port;
}

static void
blame_fabrics(struct inquiry *inquiry, enum symptom symptom)
{
	memset(inquiry->seen, 0, inquiry->evidence->port_count * sizeof(*inquiry->seen));
	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++) {
		struct fault fault =
			fault_start(inquiry, fault_kind_of(symptom), SCOPE_FABRIC, port);
		size_t count = inquiry->seen[port] ? 0 : gather_island(inquiry, port);

		if (!island_is_all_ill(inquiry, count, symptom))
			continue;
		for (size_t i = 0; i < count; i++)
			FOR_EACH_SIDE(side, inquiry, inquiry->queue[i])
				fault_explain(&fault, side, symptom, FAULT_BOTH);
		fault.edges_in_reach = fault.edges;
		fault.directions = 0;
		fault.doubt = "with no sound edge to compare, no one port can be blamed";
		fault_file(inquiry, &fault);
	}
}

struct suspect {
	uint32_t port;
	unsigned int directions;
	size_t score; /* the symptoms that it would explain; 0 if it is innocent */
};

/* It needs two peers to testify, and in each direction at most a fifth may speak for it. */
static struct suspect
weigh(const struct inquiry *inquiry, uint32_t port, enum symptom symptom)
{
	struct suspect suspect = {.port = port};
	uint32_t witness = EVIDENCE_NONE;
	size_t undirected = 0;
	bool several_witnesses = false;

	for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++) {
		size_t ill = 0, well = 0;

		FOR_EACH_SIDE(side, inquiry, port) {
			ill += unexplained(side->clue, way_of(side, direction), symptom);
			well += is_free_of(side->clue, way_of(side, direction), symptom);
		}
		if (ill == 0 || 4 * well > ill)
			continue;
		suspect.directions |= direction;
		suspect.score += ill;
		FOR_EACH_SIDE(side, inquiry, port) {
			if (!unexplained(side->clue, way_of(side, direction), symptom))
				continue;
			undirected += side->clue->symptoms.undirected;
			several_witnesses |= witness != EVIDENCE_NONE && witness != side->peer;
			witness = side->peer;
		}
	}
	if (suspect.directions == FAULT_BOTH)
		suspect.score -= undirected / 2;
	suspect.score *= several_witnesses;
	return suspect;
}

static bool
blame_likeliest_port(struct inquiry *inquiry, enum symptom symptom)
{
	struct suspect best = {0};
	struct fault fault;

	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++) {
		struct suspect suspect = weigh(inquiry, port, symptom);

		if (suspect.score > best.score)
			best = suspect;
	}
	if (best.score == 0)
		return false;
	fault = fault_start(inquiry, fault_kind_of(symptom), SCOPE_PORT, best.port);
	fault.doubt = DOUBT_NO_SOUND_PEER;
	FOR_EACH_SIDE(side, inquiry, best.port)
		if (fault.doubt != NULL &&
		    is_cleared(inquiry, side->peer, best.port, symptom, FAULT_BOTH))
			fault.doubt = NULL;
	FOR_EACH_SIDE(side, inquiry, best.port)
		fault_explain(&fault, side, symptom, best.directions);
	fault_file(inquiry, &fault);
	return true;
}

/* The fault's own port is one that sends the wrong way. A matrix has two edges to a pair. */
static void
blame_pair(struct inquiry *inquiry, uint32_t port, uint32_t peer, enum symptom symptom)
{
	struct fault fault = fault_start(inquiry, fault_kind_of(symptom), SCOPE_PAIR, port);
	unsigned int directions = 0;

	FOR_EACH_SIDE(side, inquiry, port)
		for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++)
			if (side->peer == peer &&
			    unexplained(side->clue, way_of(side, direction), symptom))
				directions |= direction;
	fault.peer_port = peer;
	if (!is_cleared(inquiry, port, peer, symptom, directions) ||
	    !is_cleared(inquiry, peer, port, symptom,
			directions == FAULT_BOTH ? directions : directions ^ FAULT_BOTH))
		fault.doubt = "without another peer to compare, it may be either port or what lies "
			      "between them";
	FOR_EACH_SIDE(side, inquiry, port)
		if (side->peer == peer)
			fault_explain(&fault, side, symptom, directions);
	fault_file(inquiry, &fault);
}

void
blame_network(struct inquiry *inquiry, enum symptom symptom)
{
	blame_fabrics(inquiry, symptom);
	while (blame_likeliest_port(inquiry, symptom))
		continue;
	if (symptom == SYMPTOM_LOSSY)
		blame_faint_loss(inquiry);
	for (size_t i = 0; i < 2 * inquiry->evidence->edge_count; i++) {
		const struct side *side = &inquiry->sides[i];

		if (unexplained(side->clue, side->out, symptom))
			blame_pair(inquiry, side->port, side->peer, symptom);
	}
}
