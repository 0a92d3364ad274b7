/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/log.h"
#include "node/node.h"
#include "node/node_state.h"

/* A solution older than this is being held over. It allows for the solve of a large fleet. */
#define IN_SYNC_NS (2500 * NS_PER_MS)
/* A solution's error can date it in the future, but one far ahead would block all later ones. */
#define SOLUTION_AHEAD_MAX_NS NS_PER_S

static enum time_state
current_state(const struct node *node)
{
	const struct timekeeper *keeper = &node->timekeeper;

	if (!keeper->has_model || node->now_ns >= keeper->time.expires_ns)
		return TIME_NONE;
	return node->now_ns < keeper->to_reference.t_ns + IN_SYNC_NS && !keeper->superseded
		       ? TIME_IN_SYNC
		       : TIME_HOLDOVER;
}

static void
publish(struct node *node, bool new_timescale)
{
	struct node_time *time = &node->timekeeper.time;
	enum time_state before = time->state;

	time->state = current_state(node);
	if (time->state == TIME_IN_SYNC && (before != TIME_IN_SYNC || new_timescale))
		log_info("in sync with reference %s, within %lld ns", time->timescale.reference,
			 (long long)offset_error_bound_ns(&time->cluster));
	else if (time->state == TIME_HOLDOVER && before != TIME_HOLDOVER)
		log_warning("no news from reference %s: holding over", time->timescale.reference);
	else if (time->state == TIME_NONE && before != TIME_NONE)
		log_warning("this node has no cluster time: %s",
			    node->timekeeper.has_model ? "the holdover has run out"
						       : "a clock has stepped, or --max-wander or "
							 "--min-delay does not hold");
	node->actions->publish(node->context, time);
}

int64_t
timekeeper_tick(struct node *node)
{
	struct timekeeper *keeper = &node->timekeeper;

	if (current_state(node) != keeper->time.state) {
		publish(node, false);
		/* So that readers of the journal draw no line across the gap. */
		if (keeper->time.state == TIME_NONE)
			keeper->clock_record_ns = node->now_ns;
	}
	/* In sync, the record is made from the next solution, which needs no carrying. */
	if (keeper->time.state != TIME_IN_SYNC && node->now_ns >= keeper->clock_record_ns)
		journal_clock(node, node->now_ns);
	if (node->now_ns >= keeper->tick_ns) {
		records_send_copies(node);
		keeper->tick_ns = node->now_ns + REFRESH_NS;
	}
	/* The instant at which it is no longer in sync matters, since another may then lead. */
	return keeper->time.state == TIME_IN_SYNC
		       ? MIN(keeper->tick_ns, keeper->to_reference.t_ns + IN_SYNC_NS)
		       : keeper->tick_ns;
}

/* 0 if the new time's interval meets that of the last, carried on. */
static int64_t
step_to(const struct node *node, const struct offset *cluster)
{
	struct offset before = offset_carry(&node->timekeeper.time.cluster, cluster->t_ns,
					    node->settings.fit.max_wander_ppb_per_s);
	int64_t step_ns;

	if (cluster->lo_ns <= before.hi_ns && cluster->hi_ns >= before.lo_ns)
		return 0;
	if (__builtin_sub_overflow(cluster->ns, before.ns, &step_ns))
		return FIELD_INTEGER_MAX;
	return CLAMPED(step_ns, -FIELD_INTEGER_MAX, FIELD_INTEGER_MAX);
}

/* Takes a solution, unless it is outdated or implausible. */
static void
adopt(struct node *node, const struct time_message *time, const struct offset *to_reference)
{
	const struct timescale *timescale = &time->timescale;
	struct timekeeper *keeper = &node->timekeeper;
	bool new_timescale = !keeper->has_model || timescale->id != keeper->time.timescale.id;
	bool news = new_timescale || keeper->time.state != TIME_IN_SYNC;

	if (timescale->term < keeper->time.timescale.term ||
	    to_reference->t_ns >= node->now_ns + SOLUTION_AHEAD_MAX_NS ||
	    to_reference->t_ns <= node->now_ns - IN_SYNC_NS - node->settings.holdover_ns ||
	    !timescale_covers(timescale, to_reference))
		return;
	if (!new_timescale && to_reference->t_ns <= keeper->to_reference.t_ns)
		return;

	struct offset cluster = timescale_apply(timescale, to_reference);
	uint64_t previous_id = keeper->time.timescale.id;
	int64_t step_ns = new_timescale && keeper->has_model ? step_to(node, &cluster) : 0;

	if (step_ns != 0)
		log_warning("cluster time steps by %.9f s, from the timescale of %s to that of %s",
			    (double)step_ns / 1e9, keeper->time.timescale.reference,
			    timescale->reference);
	/* Close the old timescale where the new one takes over. */
	if (new_timescale && keeper->time.state != TIME_NONE)
		journal_clock(node, to_reference->t_ns - 1);
	utc_take(node, &time->utc, to_reference);
	keeper->has_model = true;
	keeper->superseded = false;
	keeper->to_reference = *to_reference;
	keeper->time.timescale = *timescale;
	keeper->time.cluster = cluster;
	keeper->time.expires_ns = to_reference->t_ns + IN_SYNC_NS + node->settings.holdover_ns;
	publish(node, new_timescale);
	if (new_timescale)
		journal_timescale(node, previous_id, step_ns);
	if (news || node->now_ns + REFRESH_NS / 2 >= keeper->clock_record_ns)
		journal_clock(node, to_reference->t_ns);
}

void
timekeeper_take_solution(struct node *node, const struct time_message *time,
			 const struct solution *solution)
{
	struct timekeeper *keeper = &node->timekeeper;
	struct offset to_reference = offset_expand(&solution->offset);

	keeper->shortfall = solution->outcome;
	keeper->superseded = time->timescale.id != keeper->time.timescale.id;
	/* A clock may have stepped, and then the last solution is no longer true. */
	if (solution->outcome == NODE_CONTRADICTED)
		keeper->has_model = false;
	if (solution->has_offset)
		adopt(node, time, &to_reference);
}

const struct node_time *
node_time(const struct node *node)
{
	return &node->timekeeper.time;
}

int64_t
node_best_time_ns(const struct node *node, int64_t now_ns)
{
	const struct timekeeper *keeper = &node->timekeeper;

	if (keeper->time.state == TIME_NONE)
		return now_ns + keeper->wall.last.wall_ns - keeper->wall.last.t_ns;
	return now_ns + offset_carry(&keeper->time.cluster, now_ns, 0).ns;
}
