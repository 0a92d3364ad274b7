/* SPDX-License-Identifier: BSD-3-Clause */
#include "inquiry.h"

/* What a host's edges show, over all its ports. */
struct host_signs {
	size_t edges, answered, mute, late, late_peers;
	double packets_in, dropped_in;
};

/* Sides are in the order of their ports, but a host's ports need not be next to each other. */
static const struct side *
next_side(const struct inquiry *inquiry, uint32_t host, const struct side *last)
{
	const struct side *end = inquiry->sides + 2 * inquiry->evidence->edge_count;
	const struct side *side = last != NULL ? last + 1 : inquiry->sides;

	while (side < end && host_of(inquiry, side->port) != host)
		side = inquiry->sides + inquiry->first_sides[side->port + 1];
	return side < end ? side : NULL;
}

static struct host_signs
read_signs(const struct inquiry *inquiry, uint32_t host)
{
	struct host_signs signs = {0};
	uint32_t late_peer = EVIDENCE_NONE;

	for (const struct side *side = NULL; (side = next_side(inquiry, host, side)) != NULL;) {
		const struct clue *clue = side->clue;
		const struct link_figures *link = &clue->edge->figures;

		signs.edges += !clue->explained[side->in];
		signs.answered += link->completed > 0;
		signs.mute +=
			clue->symptoms.undirected && unexplained(clue, side->in, SYMPTOM_DEAD);
		signs.packets_in += PACKETS_PER_TRIPLET * (double)link->sent;
		signs.dropped_in += link->dropped[side->in];
		if (unexplained(clue, side->in, SYMPTOM_LATE)) {
			signs.late++;
			signs.late_peers += host_of(inquiry, side->peer) != late_peer;
			late_peer = host_of(inquiry, side->peer);
		}
	}
	return signs;
}

/* A busy host makes exchanges late, and lengthens round trips that it stamps in user space. */
static bool
follows_from(enum fault_kind kind, const struct clue *clue, enum direction way)
{
	return kind == FAULT_STALLED || unexplained(clue, way, SYMPTOM_LATE) ||
	       (unexplained(clue, way, SYMPTOM_SLOW) && clue->edge->figures.user_stamps);
}

static void
explain_by_host(struct inquiry *inquiry, struct fault *fault)
{
	for (const struct side *side = NULL;
	     (side = next_side(inquiry, fault->host, side)) != NULL;) {
		struct clue *clue = side->clue;

		fault->edges_in_reach++;
		if (follows_from(fault->kind, clue, FORWARD) ||
		    follows_from(fault->kind, clue, BACKWARD)) {
			fault_count_edge(fault, clue);
			clue->explained[FORWARD] = clue->explained[BACKWARD] = true;
		}
		if (fault->kind == FAULT_STALLED)
			explain_wholly(clue);
	}
	fault_file(inquiry, fault);
}

typedef void host_judge(struct inquiry *inquiry, const struct host_signs *signs,
			struct fault *fault);

/* Each host is read afresh, since one that is blamed clears its peers' edges. */
static void
judge_hosts(struct inquiry *inquiry, enum fault_kind kind, host_judge *judge)
{
	for (uint32_t host = 0; host < inquiry->evidence->host_count; host++) {
		struct fault fault = fault_start(inquiry, kind, SCOPE_HOST, EVIDENCE_NONE);
		struct host_signs signs = read_signs(inquiry, host);

		fault.host = host;
		judge(inquiry, &signs, &fault);
	}
}

/* Just after a host has stopped, its edges still show their last answers, and so look late. */
static void
judge_silence(struct inquiry *inquiry, const struct host_signs *signs, struct fault *fault)
{
	const struct evidence_host *known = &inquiry->evidence->hosts[fault->host];

	if (known->silence[0] != '\0') {
		fault->report = known->silence;
		if (signs->answered > signs->late) {
			fault->kind = FAULT_UNREACHABLE;
			fault_file(inquiry, fault);
		} else {
			explain_by_host(inquiry, fault);
		}
	} else if (!known->reported && signs->mute > 0 && signs->mute == signs->edges) {
		fault->doubt = "it has no records of its own for this time";
		explain_by_host(inquiry, fault);
	}
}

static void
judge_overflow(struct inquiry *inquiry, const struct host_signs *signs, struct fault *fault)
{
	if (signs->dropped_in < LOST_PACKETS_TO_JUDGE ||
	    signs->dropped_in <= inquiry->limits->max_loss * signs->packets_in)
		return;
	fault->packets = signs->packets_in;
	fault->lost = signs->dropped_in;
	explain_by_host(inquiry, fault);
}

static void
judge_lateness(struct inquiry *inquiry, const struct host_signs *signs, struct fault *fault)
{
	if (signs->late_peers < 2 || 5 * signs->late < 4 * signs->edges)
		return;
	fault->doubt = "a link that has only just failed looks the same";
	explain_by_host(inquiry, fault);
}

void
blame_silent_and_overflowing_hosts(struct inquiry *inquiry)
{
	judge_hosts(inquiry, FAULT_STALLED, judge_silence);
	judge_hosts(inquiry, FAULT_OVERLOADED, judge_overflow);
}

void
blame_late_hosts(struct inquiry *inquiry)
{
	judge_hosts(inquiry, FAULT_OVERLOADED, judge_lateness);
	for (size_t i = 0; i < inquiry->evidence->edge_count; i++)
		inquiry->diagnosis->late_edges +=
			unexplained(&inquiry->clues[i], FORWARD, SYMPTOM_LATE);
}
