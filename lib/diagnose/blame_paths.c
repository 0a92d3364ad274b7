/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/inquiry.h"

/* The figures of a path's fault are those of the bad paths alone. */
static void
count_paths(struct fault *fault, const struct side *side)
{
	const struct edge_figures *link = &side->clue->edge->figures;
	uint64_t lost = link->lost[side->in] + link->lost[side->out];

	fault->edges++;
	side->clue->blamed = true;
	side->clue->paths_explained |= fault->kind != FAULT_SLOW;
	fault->slow_from_ns = side->clue->symptoms.slow_from_ns;
	for (unsigned int i = 0; i < link->path_count; i++)
		if (fault->paths >> i & 1) {
			fault->exchanges += link->paths[i].sent;
			fault->failed += link->paths[i].sent - link->paths[i].completed;
			fault->rtt_ns = MAX(fault->rtt_ns, link->paths[i].rtt_ns);
		}
	for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++)
		if (fault->kind != FAULT_SLOW && link->lost[way_of(side, direction)] > lost / 10)
			fault->directions |= direction;
}

/* Takes the like edges to `peer` or, if that is EVIDENCE_NONE, to any port. */
static void
blame_paths_of(struct inquiry *inquiry, const struct side *first, enum symptom symptom,
	       uint32_t peer)
{
	struct fault fault = fault_start(inquiry, fault_kind_of(symptom), SCOPE_PATH, first->port);
	const struct symptoms *symptoms = &first->clue->symptoms;

	fault.peer_port = peer;
	fault.paths = symptoms->paths[symptom];
	FOR_EACH_SIDE(side, inquiry, first->port)
		if ((peer == EVIDENCE_NONE || side->peer == peer) &&
		    side->clue->symptoms.paths[symptom] == fault.paths) {
			count_paths(&fault, side);
			side->clue->symptoms.paths[symptom] = 0;
		}
	if (symptom != SYMPTOM_SLOW && fault.edges == 1 &&
	    (symptoms->maybe_even[FORWARD] || symptoms->maybe_even[BACKWARD]))
		fault.doubt = "with so few exchanges, even loss can look the same";
	fault_file(inquiry, &fault);
}

static bool
is_common_to_port(const struct inquiry *inquiry, const struct side *first, enum symptom symptom)
{
	size_t alike = 0, others = 0;
	bool several_peers = false;

	FOR_EACH_SIDE(side, inquiry, first->port) {
		bool same =
			side->clue->symptoms.paths[symptom] == first->clue->symptoms.paths[symptom];

		alike += same;
		others += !same && side->clue->edge->figures.completed > 0;
		several_peers |= same && side->peer != first->peer;
	}
	return several_peers && 4 * others <= alike;
}

void
blame_paths(struct inquiry *inquiry, enum symptom symptom)
{
	const struct side *end = inquiry->sides + 2 * inquiry->evidence->edge_count;

	for (const struct side *side = inquiry->sides; side < end; side++)
		if (side->clue->symptoms.paths[symptom] != 0 &&
		    is_common_to_port(inquiry, side, symptom))
			blame_paths_of(inquiry, side, symptom, EVIDENCE_NONE);
	for (const struct side *side = inquiry->sides; side < end; side++)
		if (side->clue->symptoms.paths[symptom] != 0 && side->out == FORWARD)
			blame_paths_of(inquiry, side, symptom, side->peer);
}
