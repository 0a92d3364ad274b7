/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/log.h"
#include "node/node_state.h"

#define REPORT_FRESH_NS (2 * NS_PER_S)
/* How long a new leader waits for its edges to reach a node that holds the old timescale. */
#define JOIN_PATIENCE_NS (4 * NS_PER_S)
/* A join less sure than this is no better than starting again from the wall clock. */
#define JOIN_UNCERTAINTY_MAX_NS NS_PER_S
/* How long a leader stays while a majority is out of its edges' reach. */
#define REACH_PATIENCE_NS (2 * NS_PER_S)

bool
reporter_fresh(const struct node *node, const struct reporter *reporter)
{
	return reporter != NULL && node->now_ns < reporter->heard_ns + REPORT_FRESH_NS;
}

bool
defined_here(const struct node *node, const struct timescale *timescale)
{
	return timescale->id != 0 && timescale->reference_boot_id == node->settings.boot_id &&
	       strcmp(timescale->reference, own_name(node)) == 0 &&
	       timescale_covers(timescale, &(struct offset){.t_ns = node->now_ns});
}

static struct timescale
newest_timescale(const struct node *node)
{
	const struct timescale *newest = &node->timekeeper.time.timescale;

	for (uint32_t i = 0; i < node->plan->members.count; i++) {
		const struct reporter *reporter = node->reference.reporters[i];

		if (reporter_fresh(node, reporter) && reporter->timescale.term > newest->term)
			newest = &reporter->timescale;
	}
	return *newest;
}

bool
succession_resumes(const struct node *node)
{
	struct timescale newest = newest_timescale(node);

	return defined_here(node, &newest);
}

static int64_t
term_after(const struct timescale *timescale)
{
	return MIN(timescale->term + 1, TIMESCALE_TERM_MAX);
}

/* `cluster` is cluster time minus our clock. */
static void
found(struct node *node, const struct offset *cluster, uint64_t parent_id)
{
	struct reference *reference = &node->reference;

	reference->timescale = (struct timescale){
		.id = random_id(),
		.term = term_after(&reference->predecessor),
		.reference_boot_id = node->settings.boot_id,
		.origin_local_ns = cluster->t_ns,
		.origin_cluster_ns = cluster->t_ns + cluster->ns,
		/* Rounded, so that records give it exactly. */
		.rate_ppb = (double)(int64_t)(cluster->drift_ppb * 1000) / 1000,
		.parent_id = parent_id,
		.join_doubt_ns = offset_error_bound_ns(cluster),
	};
	memccpy(reference->timescale.reference, own_name(node), '\0', NODE_NAME_SIZE);
}

static void
found_on_wall_clock(struct node *node)
{
	const struct wall_reading *wall = &node->timekeeper.wall.last;
	int64_t ahead_ns = wall->wall_ns - wall->t_ns;

	found(node, &(struct offset){wall->t_ns, ahead_ns, ahead_ns, ahead_ns, 0, 0, 0}, 0);
	log_info("this node is the reference, and starts cluster time from its wall clock");
}

static bool
holds_predecessor(const struct node *node, const struct reporter *reporter)
{
	return reporter_fresh(node, reporter) && reporter->has_anchor &&
	       reporter->timescale.id == node->reference.predecessor.id;
}

void
succession_begin(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct timescale *predecessor = &reference->predecessor;
	uint32_t definer;

	reference->predecessor = newest_timescale(node);
	reference->timescale = (struct timescale){0};
	reference->reached_ns = node->now_ns + 16 * usual_cadence_ns(node);
	reference->join_deadline_ns = node->now_ns + JOIN_PATIENCE_NS + 16 * usual_cadence_ns(node);
	if (defined_here(node, predecessor)) {
		reference->timescale = *predecessor;
		log_info("this node is the reference again, on the same timescale");
		return;
	}

	/* Leave it to succession_try_join() if anyone holds the old time, or may yet bring it. */
	for (uint32_t i = 0; i < node->plan->members.count; i++)
		if (holds_predecessor(node, reference->reporters[i]))
			return;
	/* After a restart of the whole fleet only the old reference can, unless it has rebooted. */
	definer = members_find(&node->plan->members, predecessor->reference);
	if (definer != MEMBER_NONE && definer != node->plan->self &&
	    (reference->reporters[definer] == NULL ||
	     reference->reporters[definer]->boot_id == predecessor->reference_boot_id))
		return;
	/* If exactly half of the fleet has elected us, the other half may still hold it. */
	if (predecessor->id != 0 && election_tied(node->election, node->now_ns))
		return;
	found_on_wall_clock(node);
}

void
succession_try_join(struct node *node)
{
	struct reference *reference = &node->reference;
	struct offset best = {.lo_ns = -JOIN_UNCERTAINTY_MAX_NS, .hi_ns = JOIN_UNCERTAINTY_MAX_NS};
	bool reached = false;

	for (uint32_t i = 0; i < node->plan->members.count; i++) {
		const struct reporter *reporter = reference->reporters[i];
		struct offset cluster;

		if (holds_predecessor(node, reporter) && reporter->solved.outcome == NODE_SOLVED &&
		    reporter->solved_boot_id == reporter->boot_id &&
		    timescale_reach(&reporter->anchor, &reporter->solved.offset,
				    node->settings.fit.max_wander_ppb_per_s, &cluster) &&
		    cluster.hi_ns - cluster.lo_ns < best.hi_ns - best.lo_ns) {
			best = cluster;
			reached = true;
		}
	}
	if (reached) {
		found(node, &best, reference->predecessor.id);
		log_info("this node takes over as the reference from %s, joining its time within "
			 "%lld ns",
			 reference->predecessor.reference,
			 (long long)reference->timescale.join_doubt_ns);
	} else if (node->now_ns >= reference->join_deadline_ns) {
		found_on_wall_clock(node);
	}
}

/* A node that reports late keeps `held` unless our timescale has a later term, so raise ours. */
void
succession_outrank(struct node *node, const struct timescale *held)
{
	struct reference *reference = &node->reference;

	if (reference->timescale.id == 0 && held->term > reference->predecessor.term)
		succession_begin(node);
	else if (reference->timescale.id != 0 && held->term > reference->timescale.term)
		reference->timescale.term = term_after(held);
}

/* Union-find, with path halving. */
static uint32_t
island_of(uint32_t *parents, uint32_t member)
{
	while (parents[member] != member)
		member = parents[member] = parents[parents[member]];
	return member;
}

/* A leader whose own ports have failed still answers, so nobody else would replace it. */
void
succession_review_reach(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct solver_problem *problem = &reference->job.problem;
	const struct plan *plan = node->plan;
	uint32_t count = plan->members.count, best = MEMBER_NONE;
	g_autofree uint32_t *parents = g_new(uint32_t, count);
	g_autofree uint32_t *sizes = g_new0(uint32_t, count);

	for (uint32_t i = 0; i < count; i++)
		parents[i] = i;
	for (size_t i = 0; i < problem->edge_count; i++) {
		uint32_t island = island_of(parents, problem->edges[i].dst);

		parents[island_of(parents, problem->edges[i].src)] = island;
	}
	for (uint32_t i = 0; i < count; i++)
		sizes[island_of(parents, i)]++;

	/* This node, or else the first candidate, whose edges join it to a majority. */
	if (2 * sizes[island_of(parents, plan->self)] > count)
		best = plan->self;
	for (uint32_t rank = 0; rank < plan->candidate_count && best == MEMBER_NONE; rank++)
		if (2 * sizes[island_of(parents, plan->candidates[rank])] > count &&
		    reporter_fresh(node, reference->reporters[plan->candidates[rank]]))
			best = plan->candidates[rank];

	if (best == MEMBER_NONE || best == plan->self) {
		reference->reached_ns = MAX(reference->reached_ns, node->now_ns);
	} else if (node->now_ns >= reference->reached_ns + REACH_PATIENCE_NS) {
		log_warning("this node's probes do not reach a majority, so it hands over to %s",
			    member_name(node, best));
		reference->leading = false;
		election_hand_over(node->election, best, node->now_ns);
	}
}
