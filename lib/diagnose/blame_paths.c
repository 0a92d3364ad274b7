/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/blame.h"

/* One fault for all edges with the same bad paths: to `peer` or, with EVIDENCE_NONE, to any. */
static void
blame_paths_of(struct inquiry *inquiry, const struct side *first, enum symptom symptom,
	       uint32_t peer)
{
	struct fault fault = fault_start(inquiry, symptom, SCOPE_PATH, first->port);
	const struct symptoms *symptoms = &first->edge->symptoms;

	fault.peer_port = peer;
	fault.paths = symptoms->paths[symptom];
	FOR_EACH_SIDE(side, inquiry, first->port) {
		struct judged_edge *edge = side->edge;
		const struct edge_figures *figures = edge->figures;
		uint64_t lost = figures->lost[FORWARD] + figures->lost[BACKWARD];

		if ((peer != EVIDENCE_NONE && side->peer != peer) ||
		    edge->symptoms.paths[symptom] != fault.paths)
			continue;
		edge->symptoms.paths[symptom] = 0;
		edge->blamed = true;
		edge->paths_explained |= symptom != SYMPTOM_SLOW;

		/* The fault's figures are those of the bad paths alone. */
		fault.edges++;
		fault.slow_from_ns = edge->symptoms.slow_from_ns;
		for (unsigned int i = 0; i < figures->path_count; i++)
			if (fault.paths >> i & 1) {
				fault.exchanges += figures->paths[i].sent;
				fault.failed +=
					figures->paths[i].sent - figures->paths[i].completed;
				fault.rtt_ns = MAX(fault.rtt_ns, figures->paths[i].rtt_ns);
			}
		for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++)
			if (symptom != SYMPTOM_SLOW &&
			    figures->lost[way_of(side, direction)] > lost / 10)
				fault.directions |= direction;
	}
	if (symptom != SYMPTOM_SLOW && fault.edges == 1 &&
	    (symptoms->maybe_even[FORWARD] || symptoms->maybe_even[BACKWARD]))
		fault.uncertainty = "with so few exchanges, even loss can look the same";
	fault_file(inquiry, &fault);
}

/* Whether the same paths are bad on four in five of the port's edges, and to several peers. */
static bool
is_common_to_port(const struct inquiry *inquiry, const struct side *first, enum symptom symptom)
{
	size_t alike = 0, others = 0;
	bool several_peers = false;

	FOR_EACH_SIDE(side, inquiry, first->port) {
		bool same =
			side->edge->symptoms.paths[symptom] == first->edge->symptoms.paths[symptom];

		alike += same;
		others += !same && side->edge->figures->completed > 0;
		several_peers |= same && side->peer != first->peer;
	}
	return several_peers && 4 * others <= alike;
}

void
blame_paths(struct inquiry *inquiry, enum symptom symptom)
{
	const struct side *end = inquiry->sides + 2 * inquiry->evidence->edge_count;

	for (const struct side *side = inquiry->sides; side < end; side++)
		if (side->edge->symptoms.paths[symptom] != 0 &&
		    is_common_to_port(inquiry, side, symptom))
			blame_paths_of(inquiry, side, symptom, EVIDENCE_NONE);
	for (const struct side *side = inquiry->sides; side < end; side++)
		if (side->edge->symptoms.paths[symptom] != 0 && side->out == FORWARD)
			blame_paths_of(inquiry, side, symptom, side->peer);
}
