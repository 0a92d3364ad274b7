/* SPDX-License-Identifier: BSD-3-Clause */
/* UTC's way: from each wall clock to the reference, through its vote, and back to each node. */
#include "base/phrase.h"
#include "node/node.h"
#include "node/node_state.h"

/* A new reference waits so long for a host, whose vote could outweigh a liar's. */
#define HEARING_NS (5 * NS_PER_S)
/* A host that falls silent keeps its vote so long, with an interval that widens. */
#define CLAIM_KEPT_NS (60 * NS_PER_S)
/* chrony may take so long to use up the samples that it was fed. */
#define FEED_LASTS_NS (60 * NS_PER_S)

/*
 * The bound of a host that feeds chrony is on the distance to the reference's wall clock, not to
 * UTC, and chrony stays synchronised for hours after the feed ends. The kernel widens a bound
 * steadily, so a narrow one shows that a time server has renewed it since.
 */
static bool
is_bound_from_feed(struct node *node, int64_t bound_ns)
{
	struct timekeeper *keeper = &node->timekeeper;
	bool has_run_before = node->settings.stored.id != 0;

	if (!node->reference.leading) {
		if (keeper->time.state != TIME_NONE)
			keeper->follows_wall_ns = node->now_ns;
		return true;
	}
	if (keeper->follows_wall_ns == 0 && !has_run_before)
		return false;

	int64_t fed_until_ns = (keeper->follows_wall_ns ?: node->started_ns) + FEED_LASTS_NS;

	return bound_ns >= (node->now_ns - fed_until_ns) / (UTC_NS_PER_NS_OF_ERROR + 1);
}

struct wall_claim
utc_own_claim(struct node *node)
{
	struct wall_claim claim = node->actions->read_wall(node->context);

	/* A wall clock that is set to anything at all must not spoil the report. */
	if (claim.wall.utc_ns < 0 || claim.wall.utc_ns > (int64_t)UTC_MAX_NS - 86400 * NS_PER_S)
		return (struct wall_claim){.wall.t_ns = claim.wall.t_ns};
	if (node->settings.feeds_chrony && is_bound_from_feed(node, claim.bound_ns))
		claim.is_synchronised = false;
	return claim;
}

static bool
may_be_synchronised(const struct node *node, uint32_t index)
{
	const struct member *member = &node->plan->members.list[index];
	const struct reporter *reporter = reporter_of(node, index);

	return member_is_shown(member) && (reporter == NULL || reporter->wall.is_synchronised);
}

void
utc_settle(struct node *node)
{
	struct reference *reference = &node->reference;
	const struct members *members = &node->plan->members;
	int64_t t_ns = reference->job.problem.t_ns;
	bool is_new = t_ns < reference->leading_since_ns + HEARING_NS + 16 * usual_cadence_ns(node);
	g_autofree struct wall_claim *claims = g_new(struct wall_claim, members->count);
	size_t count = 0, unheard_count = 0;

	for (uint32_t i = 0; i < members->count; i++) {
		struct reporter *reporter = reporter_of(node, i);
		struct utc_reading placed;

		if (reporter != NULL && i < reference->job.problem.node_count &&
		    reporter->solved.outcome == NODE_SOLVED && reporter_fresh(node, reporter) &&
		    utc_rebase(&reporter->job_wall.wall, &reporter->solved.offset, &placed)) {
			reporter->has_placed_wall = true;
			reporter->placed_wall = reporter->job_wall;
			reporter->placed_wall.wall = placed;
		}
		if (members->list[i].state == MEMBER_LEFT && i != node->plan->self)
			continue;
		if (reporter != NULL && reporter->has_placed_wall &&
		    t_ns < reporter->placed_wall.wall.t_ns + CLAIM_KEPT_NS) {
			claims[count] = reporter->placed_wall;
			claims[count++].wall = utc_carry(reporter->placed_wall.wall, t_ns);
		} else {
			unheard_count += is_new && may_be_synchronised(node, i);
		}
	}
	reference->utc = utc_vote(claims, count, unheard_count);

	for (uint32_t i = 0; i < reference->reporter_count; i++) {
		int64_t error_ns;

		if (utc_judge_wall(node, i, &error_ns) == WALL_OUTSIDE)
			fleet_utc_add_outside(&reference->utc, member_name(node, i), error_ns);
	}
}

enum wall_standing
utc_judge_wall(const struct node *node, uint32_t member, int64_t *error_ns)
{
	const struct fleet_utc *utc = &node->reference.utc;
	const struct reporter *reporter = reporter_of(node, member);

	if (utc->outcome != UTC_KNOWN || reporter == NULL || !reporter->has_placed_wall ||
	    reporter->placed_wall.wall.t_ns != utc->reading.t_ns)
		return WALL_UNJUDGED;
	return wall_lies_outside(&reporter->placed_wall.wall, &utc->reading, error_ns)
		       ? WALL_OUTSIDE
		       : WALL_INSIDE;
}

void
utc_take(struct node *node, const struct fleet_utc *utc, const struct offset *to_reference)
{
	struct timekeeper *keeper = &node->timekeeper;

	/* It is kept against the local clock, so it holds over while a new reference listens. */
	if (utc->outcome == UTC_TOO_FEW_HEARD && keeper->time.has_utc && keeper->has_model &&
	    keeper->time.state != TIME_NONE)
		return;
	keeper->fleet_utc = *utc;
	keeper->time.has_utc = utc->outcome == UTC_KNOWN &&
			       utc_rebase(&utc->reading, to_reference, &keeper->time.utc);
}

static bool
knows_utc(const struct node *node)
{
	return node->timekeeper.time.state != TIME_NONE && node->timekeeper.time.has_utc;
}

static json_t *
describe_interval(const struct node *node, int64_t t_ns)
{
	bool known = knows_utc(node);
	struct utc_time utc = {0};

	if (known)
		utc = utc_resolve(utc_carry(node->timekeeper.time.utc, t_ns));
	return OBJECT({"utc_ns", integer_if(known, utc.utc_ns)},
		      {"utc_earliest_ns", integer_if(known, utc.earliest_ns)},
		      {"utc_latest_ns", integer_if(known, utc.latest_ns)});
}

static json_t *
describe_outside(const struct fleet_utc *utc)
{
	json_t *hosts = json_array();

	for (size_t i = 0; i < utc->named_count; i++)
		json_array_append_new(hosts, fields_to_json(outside_host_fields, &utc->outside[i]));
	return OBJECT({"utc_outside_count", json_integer(utc->outside_count)},
		      {"utc_outside", hosts});
}

void
utc_describe(const struct node *node, int64_t now_ns, json_t *time)
{
	const struct fleet_utc *utc = &node->timekeeper.fleet_utc;
	bool has_time = node->timekeeper.time.state != TIME_NONE;
	const char *reason = has_time ? utc_outcome_names[utc->outcome] : "no_time";

	json_object_update_new(time, describe_interval(node, now_ns));
	json_object_set_new(time, "utc_reason",
			    knows_utc(node) ? json_null() : json_string(reason));
	json_object_set_new(time, "utc_host_count", integer_if(has_time, utc->host_count));
	json_object_update_new(time, describe_outside(has_time ? utc : &(struct fleet_utc){0}));
}

void
utc_add_to_record(const struct node *node, int64_t t_ns, json_t *clock)
{
	if (!knows_utc(node))
		return;
	json_object_update_new(clock, describe_interval(node, t_ns));
	if (node->reference.leading && node->timekeeper.fleet_utc.outside_count > 0)
		json_object_update_new(clock, describe_outside(&node->timekeeper.fleet_utc));
}
