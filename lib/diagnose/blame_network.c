/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/blame.h"

void
blame_ports_that_are_down(struct inquiry *inquiry)
{
	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++) {
		struct fault fault = fault_start(inquiry, SYMPTOM_DEAD, SCOPE_PORT, port);

		fault.report = inquiry->evidence->ports[port].outage;
		if (fault.report[0] == '\0')
			continue;
		fault.directions = FAULT_BOTH;
		FOR_EACH_SIDE(side, inquiry, port) {
			fault_count_edge(&fault, side->edge);
			explain_wholly(side->edge);
		}
		fault_file(inquiry, &fault);
	}
}

/* Whether a way shows that the symptom is absent. One with a worse symptom shows nothing. */
static bool
is_free_of(const struct judged_edge *edge, enum direction way, enum symptom symptom)
{
	/* A round trip near the limit neither accuses nor clears. */
	if (symptom == SYMPTOM_SLOW && edge->figures->rtt_ns > edge->symptoms.slow_from_ns &&
	    edge->figures->rtt_ns <= edge->symptoms.plainly_slow_ns)
		return false;
	if (symptom == SYMPTOM_DEAD && edge->figures->completed > 0)
		return !edge->explained[way];
	return edge->symptoms.ways[way] >= SYMPTOM_NONE && edge->symptoms.ways[way] < symptom &&
	       edge->symptoms.ways[way] != SYMPTOM_LATE && !edge->explained[way];
}

/* Whether the port works with some other peer, in one of these directions. */
static bool
is_cleared(const struct inquiry *inquiry, uint32_t port, uint32_t apart_from, enum symptom symptom,
	   unsigned int directions)
{
	FOR_EACH_SIDE(side, inquiry, port)
		if (side->peer != apart_from &&
		    (((directions & FAULT_IN) && is_free_of(side->edge, side->in, symptom)) ||
		     ((directions & FAULT_OUT) && is_free_of(side->edge, side->out, symptom))))
			return true;
	return false;
}

/* Lists the ports that edges join to island[0], and returns how many there are. */
static size_t
gather_island(const struct inquiry *inquiry, uint32_t *island, bool *seen)
{
	size_t count = 1;

	seen[island[0]] = true;
	for (size_t i = 0; i < count; i++)
		FOR_EACH_SIDE(side, inquiry, island[i])
			if (!seen[side->peer]) {
				seen[side->peer] = true;
				island[count++] = side->peer;
			}
	return count;
}

/* True if no edge of the island is well, and no one port is on all that are ill. */
static bool
is_all_ill(const struct inquiry *inquiry, const uint32_t *island, size_t count,
	   enum symptom symptom)
{
	size_t ill_sides = 0, most_at_one_port = 0;

	for (size_t i = 0; i < count; i++) {
		size_t ill = 0;

		if (is_cleared(inquiry, island[i], EVIDENCE_NONE, symptom, FAULT_BOTH))
			return false;
		FOR_EACH_SIDE(side, inquiry, island[i])
			ill += unexplained(side->edge, side->in, symptom) ||
			       unexplained(side->edge, side->out, symptom);
		ill_sides += ill;
		most_at_one_port = MAX(most_at_one_port, ill);
	}
	return ill_sides / 2 > most_at_one_port;
}

/* An island is a set of ports that edges join, such as one rail. */
static void
blame_fabrics(struct inquiry *inquiry, enum symptom symptom)
{
	size_t port_count = inquiry->evidence->port_count;
	g_autofree uint32_t *island = g_new(uint32_t, port_count);
	g_autofree bool *seen = g_new0(bool, port_count);

	for (uint32_t port = 0; port < port_count; port++) {
		struct fault fault = fault_start(inquiry, symptom, SCOPE_FABRIC, port);
		size_t count;

		island[0] = port;
		count = seen[port] ? 0 : gather_island(inquiry, island, seen);
		if (!is_all_ill(inquiry, island, count, symptom))
			continue;
		for (size_t i = 0; i < count; i++)
			FOR_EACH_SIDE(side, inquiry, island[i])
				fault_explain(&fault, side, symptom, FAULT_BOTH);
		fault.edges_in_reach = fault.edges;
		fault.directions = 0;
		fault.uncertainty = "with no sound edge to compare, no one port can be blamed";
		fault_file(inquiry, &fault);
	}
}

struct suspect {
	uint32_t port;
	unsigned int directions;
	size_t score; /* the symptoms that it would explain; 0 if it is innocent */
};

/* Two peers must show the symptom, and in a blamed direction at most a fifth of edges be well. */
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
			ill += unexplained(side->edge, way_of(side, direction), symptom);
			well += is_free_of(side->edge, way_of(side, direction), symptom);
		}
		if (ill == 0 || 4 * well > ill || are_too_few_to_accuse(inquiry, port, ill))
			continue;
		suspect.directions |= direction;
		suspect.score += ill;
		FOR_EACH_SIDE(side, inquiry, port) {
			if (!unexplained(side->edge, way_of(side, direction), symptom))
				continue;
			undirected += side->edge->symptoms.undirected;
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
	fault = fault_start(inquiry, symptom, SCOPE_PORT, best.port);
	fault.uncertainty = NO_SOUND_PEER;
	FOR_EACH_SIDE(side, inquiry, best.port)
		if (fault.uncertainty != NULL &&
		    is_cleared(inquiry, side->peer, best.port, symptom, FAULT_BOTH))
			fault.uncertainty = NULL;
	FOR_EACH_SIDE(side, inquiry, best.port)
		fault_explain(&fault, side, symptom, best.directions);
	fault_file(inquiry, &fault);
	return true;
}

void
blame_network(struct inquiry *inquiry, enum symptom symptom)
{
	blame_fabrics(inquiry, symptom);
	while (blame_likeliest_port(inquiry, symptom))
		continue;
	while (symptom == SYMPTOM_LOSSY && blame_faint_loss(inquiry))
		continue;

	/* What is left belongs to pairs. A matrix has two edges for each, and both count. */
	for (size_t i = 0; i < 2 * inquiry->evidence->edge_count; i++) {
		const struct side *first = &inquiry->sides[i];
		uint32_t port = first->port, peer = first->peer;
		unsigned int directions = 0;
		struct fault fault;

		if (!unexplained(first->edge, first->out, symptom))
			continue;
		FOR_EACH_SIDE(side, inquiry, port) {
			if (side->peer == peer && unexplained(side->edge, side->in, symptom))
				directions |= FAULT_IN;
			if (side->peer == peer && unexplained(side->edge, side->out, symptom))
				directions |= FAULT_OUT;
		}
		fault = fault_start(inquiry, symptom, SCOPE_PAIR, port);
		fault.peer_port = peer;
		if (!is_cleared(inquiry, port, peer, symptom, directions) ||
		    !is_cleared(inquiry, peer, port, symptom,
				directions == FAULT_BOTH ? directions : directions ^ FAULT_BOTH))
			fault.uncertainty =
				"without another peer to compare, it may be either port "
				"or what lies between them";
		FOR_EACH_SIDE(side, inquiry, port)
			if (side->peer == peer)
				fault_explain(&fault, side, symptom, directions);
		fault_file(inquiry, &fault);
	}
}
