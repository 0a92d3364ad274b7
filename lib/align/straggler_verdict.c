/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/straggler_verdict.h"

#include "base/compare.h"
#include "base/nanotime.h"
#include "base/vector.h"

/* A transfer is slow if it takes more than this many times as long as its like. */
#define SLOW_FACTOR 2
/* Somebody is always last. That matters only if it adds more than this part of the transfer. */
#define LATE_DIVISOR 10
/* The journal dates a fault only to a window or two. */
#define FAULT_BLUR_NS (8 * NS_PER_S)

/* By how much more than the clocks' bounds it ends on one rank before it begins on another. */
static int64_t
miss_of(const struct collective *collective, int64_t join_ns)
{
	int64_t gap_ns = collective->last.start_ns - collective->first_end_ns;
	int64_t bound_ns = uncertainty_sum(
		uncertainty_sum(collective->last.bound_ns, collective->worst_bound_ns), join_ns);

	return gap_ns > bound_ns ? gap_ns - bound_ns : 0;
}

/*
 * An impossible collective shows an error that the bounds leave out, such as the profiler's own.
 * Many of them in a group that was matched by order show that the ranks began at different ones.
 */
static int64_t
margin_of(const struct judged_collective *judged, size_t count, int64_t join_ns)
{
	size_t impossible = 0;
	int64_t worst_ns = 0;

	for (size_t i = 0; i < count; i++) {
		int64_t miss_ns = miss_of(judged[i].collective, join_ns);

		impossible += miss_ns > 0;
		worst_ns = MAX(worst_ns, miss_ns);
	}
	return judged->group->by_order && 4 * impossible >= count
		       ? UNCERTAINTY_UNKNOWN
		       : uncertainty_sum(worst_ns, join_ns);
}

static int
by_kind(const struct collective *a, const struct collective *b)
{
	return strcmp(a->name, b->name) ?: COMPARE(a->size_digest, b->size_digest);
}

static int
by_kind_and_transfer(const void *left, const void *right)
{
	const struct judged_collective *a = left, *b = right;

	return by_kind(a->collective, b->collective) ?: a->meets_fault - b->meets_fault
		       ?: COMPARE(a->transfer_ns, b->transfer_ns);
}

/*
 * `like` are of one name and size: first those that met no fault, and the quickest first. Those
 * whose sizes are unknown may differ in size, and so are held against the slowest of them.
 */
static int64_t
usual_transfer_ns(const struct judged_collective *like, size_t count)
{
	bool has_size = like->collective->size_digest != 0;
	size_t clean = 0;

	while (clean < count && !like[clean].meets_fault)
		clean++;
	if (clean > 0)
		return like[has_size ? (clean - 1) / 2 : clean - 1].transfer_ns;
	return has_size ? like[count / 10].transfer_ns : -1;
}

static int64_t
excess_of(const struct judged_collective *judged)
{
	return judged->is_slow ? judged->transfer_ns - MAX(judged->usual_ns, 0) : 0;
}

static void
compare_with_like(struct judged_collective *judged, size_t count)
{
	qsort(judged, count, sizeof(*judged), by_kind_and_transfer);
	for (size_t first = 0, end = 0; first < count; first = end) {
		int64_t usual_ns;

		while (end < count &&
		       by_kind(judged[first].collective, judged[end].collective) == 0)
			end++;
		usual_ns = usual_transfer_ns(judged + first, end - first);
		for (struct judged_collective *one = judged + first; one < judged + end; one++) {
			one->usual_ns = usual_ns;
			one->is_slow = usual_ns >= 0 && one->transfer_ns / SLOW_FACTOR > usual_ns;
		}
	}
}

/*
 * A fault that lasts throughout slows all alike, and leaves none to compare with. The long
 * transfers then count as slow if they take most of the job's time.
 */
static void
find_all_slow(struct judged_collective *judged, size_t count, const struct capture *capture)
{
	int64_t total_ns = 0, excess_ns = 0;

	for (size_t i = 0; i < count; i++) {
		if (!judged[i].is_near_fault)
			return;
		total_ns = uncertainty_sum(total_ns, judged[i].transfer_ns);
		excess_ns = uncertainty_sum(excess_ns, excess_of(&judged[i]));
	}
	if (total_ns <= (capture->last_ns - capture->first_ns) / 2 || excess_ns > total_ns / 4)
		return;
	for (size_t i = 0; i < count; i++) {
		if (judged[i].meets_fault &&
		    judged[i].transfer_ns > total_ns / (int64_t)count / 2) {
			judged[i].is_slow = true;
			judged[i].usual_ns = -1;
		}
	}
}

/*
 * Over a slow link, or behind a slow rank of another group, a rank leaves one collective late and
 * so enters the next one late. That much of its lateness against `other` is not its own.
 */
static int64_t
inherited_ns(const struct arrival *last, const struct arrival *other)
{
	return CLAMPED(last->ready_ns - other->ready_ns, 0, last->start_ns - other->start_ns);
}

static int64_t
own_lateness_ns(const struct arrival *late, const struct arrival *other)
{
	return late->start_ns - other->start_ns - inherited_ns(late, other);
}

static void
set_cause(struct judged_collective *judged, enum delay_cause cause, int64_t cost_ns)
{
	judged->cause = cause;
	judged->cost_ns = cost_ns;
}

static void
judge(struct judged_collective *judged, int64_t margin_ns, bool is_impossible, bool is_partial)
{
	const struct collective *collective = judged->collective;
	const struct arrival *last = &collective->last, *first = &collective->first;
	int64_t spread_ns = own_lateness_ns(last, first);
	int64_t excess_ns = excess_of(judged);
	int64_t least_ns = judged->transfer_ns / LATE_DIVISOR, own_ns;
	int64_t last_bound_ns = uncertainty_sum(last->bound_ns, margin_ns);
	int64_t doubt_ns = uncertainty_sum(last_bound_ns, collective->worst_bound_ns);
	int64_t widest_spread_ns = uncertainty_sum(spread_ns, doubt_ns);

	judged->delay_ns = last->start_ns - collective->runner_up.start_ns;
	judged->inherited_ns = inherited_ns(last, &collective->runner_up);
	judged->last_late_ns = spread_ns;
	judged->runner_up_late_ns = own_lateness_ns(&collective->runner_up, first);
	judged->uncertainty_ns = doubt_ns;
	judged->has_last =
		!is_impossible && collective->ranks == judged->group->trace_count &&
		uncertainty_sum(collective->others_by_ns, last_bound_ns) < last->start_ns;
	own_ns = judged->delay_ns - judged->inherited_ns;

	if (is_impossible)
		set_cause(judged, CAUSE_IMPOSSIBLE, spread_ns);
	else if (is_partial)
		set_cause(judged, CAUSE_MISSING_RANKS, MAX(spread_ns, excess_ns));
	else if (excess_ns > widest_spread_ns)
		set_cause(judged, judged->meets_fault ? CAUSE_NETWORK : CAUSE_NO_FAULT, excess_ns);
	else if (judged->has_last && own_ns > least_ns && own_ns >= spread_ns / 4)
		set_cause(judged, CAUSE_RANK, own_ns);
	else if (spread_ns - least_ns > doubt_ns)
		set_cause(judged, CAUSE_SEVERAL_LATE, spread_ns);
	else if (doubt_ns > least_ns)
		set_cause(judged, CAUSE_CLOCKS, MAX(spread_ns, excess_ns));
}

void
judge_collectives(const struct alignment *alignment, const struct collective_group *group,
		  const GPtrArray *faults, struct judged_collective **all, size_t *all_count)
{
	const struct capture *capture = &alignment->captures.all[group->capture];
	int64_t join_ns = alignment->join_uncertainty_ns, margin_ns, size = group->size;
	size_t before = *all_count, count;
	struct judged_collective *judged;
	bool is_misnumbered;

	for (size_t i = 0; i < group->count; i++) {
		const struct collective *collective = &group->all[i];

		if (!collective_is_matched(collective))
			continue;
		judged = APPEND(*all, *all_count);
		*judged = (struct judged_collective){group, collective, faults,
						     .transfer_ns = collective->last_end_ns -
								    collective->last.start_ns};
		for (size_t f = 0; f < faults->len; f++) {
			const struct job_fault *fault = faults->pdata[f];

			if (!fault->can_delay)
				continue;
			judged->meets_fault |= job_fault_overlaps(fault, collective, 0);
			judged->is_near_fault |=
				job_fault_overlaps(fault, collective, FAULT_BLUR_NS);
		}
	}
	count = *all_count - before;
	if (count == 0)
		return;
	judged = *all + before;

	/* Of a group of unknown size, any rank without a trace may be a member. */
	if (size == 0)
		size = (int64_t)group->trace_count + MAX(capture->world_size - capture->traces, 0);
	margin_ns = margin_of(judged, count, join_ns);
	is_misnumbered = margin_ns == UNCERTAINTY_UNKNOWN && join_ns != UNCERTAINTY_UNKNOWN;
	compare_with_like(judged, count);
	find_all_slow(judged, count, capture);
	for (size_t i = 0; i < count; i++)
		judge(&judged[i], margin_ns,
		      is_misnumbered || miss_of(judged[i].collective, join_ns) > 0,
		      judged[i].collective->ranks < MAX(size, (int64_t)group->trace_count));
}
