/* SPDX-License-Identifier: BSD-3-Clause */
#include <string.h>

#include "log.h"
#include "node_state.h"

#define REPORT_FRESH_NS (2 * NS_PER_S)
/* How long a new leader waits for its edges to reach a node that holds the old timescale. */
#define JOIN_PATIENCE_NS (4 * NS_PER_S)
/* A join less sure than this is no better than starting again from the wall clock. */
#define JOIN_DOUBT_MAX_NS NS_PER_S

bool
reporter_fresh(const struct node *node, const struct reporter *reporter)
{
	return reporter != NULL && node->now_ns < reporter->heard_ns + REPORT_FRESH_NS;
}

static bool
defined_here(const struct node *node, const struct timescale *timescale)
{
	return timescale->id != 0 && timescale->reference_boot_id == node->settings.boot_id &&
	       strcmp(timescale->reference, own_name(node)) == 0;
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

/* `cluster` is cluster time minus our clock. */
static void
found(struct node *node, const struct offset *cluster, uint64_t parent_id)
{
	struct reference *reference = &node->reference;

	reference->timescale = (struct timescale){
		.id = random_id(),
		.term = reference->predecessor.term + 1,
		.reference_boot_id = node->settings.boot_id,
		.origin_local_ns = cluster->t_ns,
		.origin_cluster_ns = cluster->t_ns + cluster->ns,
		/* Rounded, so that records give it exactly. */
		.rate_ppb = (double)(int64_t)(cluster->drift_ppb * 1000) / 1000,
		.parent_id = parent_id,
		.join_doubt_ns = MAX(cluster->hi_ns - cluster->ns, cluster->ns - cluster->lo_ns),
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

	reference->predecessor = newest_timescale(node);
	reference->timescale = (struct timescale){0};
	reference->join_deadline_ns =
		node->now_ns + JOIN_PATIENCE_NS + 16 * node->settings.cadence_ns;
	if (defined_here(node, &reference->predecessor)) {
		reference->timescale = reference->predecessor;
		log_info("this node is the reference again, on the same timescale");
		return;
	}
	for (uint32_t i = 0; i < node->plan->members.count; i++)
		if (holds_predecessor(node, reference->reporters[i]))
			return;
	found_on_wall_clock(node);
}

void
succession_try_join(struct node *node)
{
	struct reference *reference = &node->reference;
	struct offset best = {.lo_ns = -JOIN_DOUBT_MAX_NS, .hi_ns = JOIN_DOUBT_MAX_NS};
	bool reached = false;

	for (uint32_t i = 0; i < node->plan->members.count; i++) {
		const struct reporter *reporter = reference->reporters[i];

		if (!holds_predecessor(node, reporter) || reporter->solved.outcome != NODE_SOLVED ||
		    reporter->solved_boot_id != reporter->boot_id)
			continue;

		struct offset cluster = timescale_reach(&reporter->anchor, &reporter->solved.offset,
							node->settings.fit.max_wander_ppb_per_s);

		if (cluster.hi_ns - cluster.lo_ns < best.hi_ns - best.lo_ns) {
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
