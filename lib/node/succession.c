/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "base/disjoint_sets.h"
#include "base/log.h"
#include "node/node_state.h"

/* How long a new leader waits for its edges to reach a node that holds the old timescale. */
#define JOIN_PATIENCE_NS (4 * NS_PER_S)
/* And for the voters who have yet to report, if none of those who have can help. */
#define REPORT_PATIENCE_NS NS_PER_S
/* A reference that stops may only be restarting, so its timescale is kept for it this long. */
#define RETURN_PATIENCE_NS (3500 * NS_PER_MS)
#define HOLDOVER_SPARED_NS NS_PER_S
#define JUST_STARTED_NS (2 * NS_PER_S)
/* A join less sure than this is no better than starting again from the wall clock. */
#define JOIN_UNCERTAINTY_MAX_NS NS_PER_S
/* How long a leader stays while a majority is out of its edges' reach. */
#define REACH_PATIENCE_NS (2 * NS_PER_S)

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

	for (size_t i = 0; i < node->reference.reporter_count; i++) {
		const struct reporter *reporter = node->reference.reporters[i];

		if (reporter_fresh(node, reporter) && reporter->timescale.term > newest->term)
			newest = &reporter->timescale;
	}
	return *newest;
}

static int64_t
term_after(const struct timescale *timescale)
{
	return MIN(timescale->term + 1, TIMESCALE_TERM_MAX);
}

/* `cluster` is cluster time minus our clock. */
static void
found(struct node *node, const struct offset *cluster, const struct timescale *newest, bool joins)
{
	struct reference *reference = &node->reference;
	int64_t cluster_ns = cluster->t_ns + cluster->ns;

	reference->timescale = (struct timescale){
		.id = random_id(),
		.term = term_after(newest),
		.reference_boot_id = node->settings.boot_id,
		.origin_local_ns = cluster->t_ns,
		.origin_cluster_ns = cluster_ns,
		/* Rounded, so that records give it exactly. */
		.rate_ppb = (double)(int64_t)(cluster->drift_ppb * 1000) / 1000,
		.parent_id = joins ? newest->id : 0,
		.join_doubt_ns = offset_error_bound_ns(cluster),
		/* A forced one gives way, should the majority turn out to have gone on too. */
		.history_ns = joins && !reference->is_forced
				      ? timescale_history_ns(newest, cluster_ns)
				      : 0,
	};
	g_strlcpy(reference->timescale.reference, own_name(node), NODE_NAME_SIZE);
	reference->is_forced = false;
}

static void
found_on_wall_clock(struct node *node, const struct timescale *newest)
{
	const struct wall_reading *wall = &node->timekeeper.wall.last;
	int64_t ahead_ns = wall->wall_ns - wall->t_ns;

	found(node, &(struct offset){wall->t_ns, ahead_ns, ahead_ns, ahead_ns, 0, 0, 0}, newest,
	      false);
	log_info("this node is the reference, and starts cluster time from its wall clock");
}

static bool
holds(const struct node *node, const struct reporter *reporter, const struct timescale *timescale)
{
	return reporter_fresh(node, reporter) && reporter->has_anchor &&
	       reporter->timescale.id == timescale->id;
}

/* False if no edges lead to a node that holds it. */
static bool
join(struct node *node, const struct timescale *newest)
{
	struct reference *reference = &node->reference;
	struct offset best = {.lo_ns = -JOIN_UNCERTAINTY_MAX_NS, .hi_ns = JOIN_UNCERTAINTY_MAX_NS};
	bool reached = false;

	for (size_t i = 0; i < reference->reporter_count; i++) {
		const struct reporter *reporter = reference->reporters[i];
		struct offset cluster;

		if (holds(node, reporter, newest) && reporter->solved.outcome == NODE_SOLVED &&
		    reporter->solved_boot_id == reporter->boot_id &&
		    timescale_reach(&reporter->anchor, &reporter->solved.offset,
				    node->settings.fit.max_wander_ppb_per_s, &cluster) &&
		    cluster.hi_ns - cluster.lo_ns < best.hi_ns - best.lo_ns) {
			best = cluster;
			reached = true;
		}
	}
	if (reached) {
		found(node, &best, newest, true);
		log_info("this node takes over as the reference from %s, joining its time within "
			 "%lld ns",
			 newest->reference, (long long)reference->timescale.join_doubt_ns);
	}
	return reached;
}

static bool
has_told_timescale(const void *node, uint32_t member)
{
	const struct reporter *reporter = reporter_of(node, member);

	return reporter != NULL && reporter->has_told_timescale;
}

/* How long to wait for a way to the newest timescale, before starting from the wall clock. */
static int64_t
join_patience_ns(const struct node *node, const struct timescale *newest, uint32_t definer)
{
	const struct voters *voters = &election_electorate(node->election)->voters;
	const struct reporter *reporter = reporter_of(node, definer);
	/* After a restart of the whole fleet only the old reference has it, unless it has rebooted.
	 */
	bool may_come = definer != MEMBER_NONE && definer != node->plan->self &&
			member_is_shown(&node->plan->members.list[definer]) &&
			(reporter == NULL || reporter->boot_id == newest->reference_boot_id);

	for (size_t i = 0; i < node->reference.reporter_count; i++)
		may_come |= holds(node, node->reference.reporters[i], newest);
	if (may_come)
		return JOIN_PATIENCE_NS + 16 * usual_cadence_ns(node);
	for (size_t i = 0; i < voters->count && newest->id != 0; i++)
		if (!has_told_timescale(node, voters->members[i]))
			return REPORT_PATIENCE_NS;
	return 0;
}

/* This node leads in the place of one that has just stopped, and hands back if that returns. */
static bool
awaits_return(struct node *node, const struct timescale *newest, uint32_t definer)
{
	const struct timekeeper *keeper = &node->timekeeper;
	const struct reporter *reporter = reporter_of(node, definer);

	if (definer == MEMBER_NONE || definer == node->plan->self || !keeper->has_model ||
	    keeper->time.timescale.id != newest->id ||
	    node->now_ns >= MIN(keeper->to_reference.t_ns + RETURN_PATIENCE_NS,
				keeper->time.expires_ns - HOLDOVER_SPARED_NS))
		return false;
	if (reporter == NULL || node->plan->members.list[definer].state != MEMBER_ACTIVE)
		return true;
	if (reporter->boot_id != newest->reference_boot_id ||
	    reporter->uptime_ns > JUST_STARTED_NS ||
	    node->plan->members.list[definer].rank == RANK_NONE)
		return false;
	election_hand_over(node->election, definer);
	return true;
}

void
succession_settle_timescale(struct node *node)
{
	struct reference *reference = &node->reference;
	struct timescale newest = newest_timescale(node);
	uint32_t definer = members_find(&node->plan->members, newest.reference);

	if (reference->timescale.id != 0) {
		/* A node that reports late keeps its timescale unless ours has a later term. */
		if (newest.term > reference->timescale.term)
			reference->timescale.term = term_after(&newest);
		return;
	}
	if (!electorate_agrees(election_electorate(node->election), has_told_timescale, node))
		return;
	if (defined_here(node, &newest) && !reference->is_forced) {
		reference->timescale = newest;
		log_info("this node is the reference again, on the same timescale");
	} else if (!awaits_return(node, &newest, definer) && !join(node, &newest) &&
		   node->now_ns >=
			   reference->leading_since_ns + join_patience_ns(node, &newest, definer)) {
		found_on_wall_clock(node, &newest);
	}
}

/* A leader whose own ports have failed still answers, so nobody else would replace it. */
void
succession_review_reach(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct solver_problem *problem = &reference->job.problem;
	const struct plan *plan = node->plan;
	const struct member *list = plan->members.list;
	uint32_t count = problem->node_count, best = MEMBER_NONE;
	uint32_t active_count = members_count_in(&plan->members, MEMBER_ACTIVE);
	g_autofree uint32_t *parents = g_new(uint32_t, count);
	g_autofree uint32_t *sizes = g_new0(uint32_t, count);

	for (uint32_t i = 0; i < count; i++)
		parents[i] = i;
	for (size_t i = 0; i < problem->edge_count; i++) {
		uint32_t island = set_root(parents, problem->edges[i].dst);

		parents[set_root(parents, problem->edges[i].src)] = island;
	}
	for (uint32_t i = 0; i < count; i++)
		sizes[set_root(parents, i)] += list[i].state == MEMBER_ACTIVE;

	/* This node, or else the first candidate, whose edges join it to a majority. */
	for (uint32_t i = 0; i < count && best != plan->self; i++)
		if (2 * sizes[set_root(parents, i)] > active_count && list[i].rank != RANK_NONE &&
		    list[i].state == MEMBER_ACTIVE && reporter_fresh(node, reporter_of(node, i)) &&
		    (i == plan->self || best == MEMBER_NONE || list[i].rank < list[best].rank))
			best = i;

	if (best == MEMBER_NONE || best == plan->self)
		reference->reached_ns = MAX(reference->reached_ns, node->now_ns);
	else if (node->now_ns >= reference->reached_ns + REACH_PATIENCE_NS &&
		 election_hand_over(node->election, best))
		log_warning("this node's probes do not reach a majority, so it hands over to %s",
			    member_name(node, best));
}
