/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/listing.h"

/* With another peer than the one in this pair of ports. */
static bool
fails_the_other_way(const struct flows *flows, const struct place *place, const uint32_t *pair)
{
	FOR_EACH_SIDE(side, flows->inquiry, place->at)
		if (side->peer != pair[FORWARD] && side->peer != pair[BACKWARD] &&
		    side->edge->symptoms
				    .ways[place->direction == FAULT_IN ? side->out : side->in] ==
			    SYMPTOM_DEAD &&
		    !side->edge->excused)
			return true;
	return false;
}

/*
 * A place is a cause only on the word of witnesses that have nothing else in common: two pairs of
 * ports, which for a switch or more share no port. A port's own fault shows on all its edges, so
 * half must show it; one that got no answer shows nothing.
 */
bool
has_witnesses(const struct flows *flows, const struct place *place, const struct suspect *suspect)
{
	const struct judged_edge *last = NULL, *last_bad = NULL;
	uint32_t common[DIRECTIONS] = {0};
	size_t edges = 0, bad_edges = 0, in_common = 0;

	for (size_t i = 0; i < suspect->crossing_count; i++) {
		const struct judged_edge *edge = flow_edge(flows, suspect->crossings[i].flow);

		edges += edge != last;
		last = edge;
		if (flows->samples[suspect->crossings[i].flow].lost == 0 || edge == last_bad)
			continue;
		for (int end = 0; end < DIRECTIONS; end++)
			if (last_bad == NULL)
				common[end] = edge->senders[end];
			else if (common[end] != edge->senders[FORWARD] &&
				 common[end] != edge->senders[BACKWARD])
				common[end] = EVIDENCE_NONE;
		bad_edges++;
		last_bad = edge;
	}
	for (int end = 0; end < DIRECTIONS; end++)
		in_common += common[end] != EVIDENCE_NONE;

	switch (place->kind) {
	case AT_PAIR:
	case AT_PATH:
		return true;
	case AT_LINK:
	case AT_PORT_PATH:
		return in_common < 2;
	case AT_PORT:
		FOR_EACH_SIDE(side, flows->inquiry, place->at)
			edges += !side->edge->excused && side->edge->symptoms.unanswered &&
				 side->edge->figures->sent == 0;
		return 2 * bad_edges >= edges &&
		       (in_common < 2 || fails_the_other_way(flows, place, common));
	default:
		return in_common == 0;
	}
}
