/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>

#include "align/clock_history.h"
#include "base/compare.h"
#include "base/nanotime.h"
#include "base/vector.h"

/* Linux slews by at most a tenth, so a faster change is a step, whether it is marked or not. */
#define FASTEST_SLEW 0.11
/* Samples are a gap apart if that is over this many times their usual spacing, plus a margin. */
#define GAP_SPACINGS 3
#define GAP_MARGIN_NS NS_PER_S
#define SPACINGS_EACH_SIDE 4
/* The longest --window. */
#define SPACING_MAX_NS (1800 * NS_PER_S)
/* Covers the rounding of two samples, a breakpoint and a result. */
#define ROUNDING_NS 2

/* The samples of one boot. */
struct boot {
	struct samples wall, clock;
	bool states_uncertainty; /* of the wall clock */
};

/* The way from one sample to the next. */
struct leg {
	const struct sample *from, *to;
	enum way way;
	int64_t uncertainty_ns;
};

static int
by_boot_and_time(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	if (a->boot_id != b->boot_id)
		return COMPARE(a->boot_id, b->boot_id);
	return a->t_ns != b->t_ns ? COMPARE(a->t_ns, b->t_ns) : COMPARE(a->sequence, b->sequence);
}

static int
by_first_cluster_time(const void *a, const void *b)
{
	return COMPARE(((const struct boot *)a)->clock.all->ns,
		       ((const struct boot *)b)->clock.all->ns);
}

/* Uses the median spacing nearby, since --window may change when the daemon restarts. */
static int64_t
gap_limit_ns(const struct samples *samples, size_t leg)
{
	int64_t spacings_ns[2 * SPACINGS_EACH_SIDE + 1];
	size_t count = 0;

	for (size_t i = leg - MIN(leg, SPACINGS_EACH_SIDE);
	     i + 1 < samples->count && count < ARRAY_SIZE(spacings_ns); i++)
		spacings_ns[count++] = samples->all[i + 1].t_ns - samples->all[i].t_ns;
	qsort(spacings_ns, count, sizeof(*spacings_ns), compare_int64s);
	return GAP_SPACINGS * MIN(spacings_ns[(count - 1) / 2], SPACING_MAX_NS) + GAP_MARGIN_NS;
}

/* How much more than the local clock the other one advanced. */
static double
rise_ns(const struct sample *from)
{
	return (double)(from[1].ns - from->ns) - (double)(from[1].t_ns - from->t_ns);
}

static struct leg
wall_leg(const struct boot *boot, size_t number, size_t clock_number)
{
	const struct sample *from = &boot->wall.all[number];
	struct leg leg = {from, from + 1, WAY_SMOOTH, from[1].uncertainty_ns};
	int64_t run_ns = leg.to->t_ns - from->t_ns;
	/* Wall records crowd together during a slew, so check the clock records' spacing too. */
	bool far_apart = run_ns > gap_limit_ns(&boot->wall, number) &&
			 run_ns > gap_limit_ns(&boot->clock, clock_number);
	bool stepped =
		leg.to->stepped || fabs(rise_ns(from)) > FASTEST_SLEW * run_ns + leg.uncertainty_ns;
	/* Between two runs of the daemon, the clock may have changed its rate unseen. */
	bool restarted = boot->states_uncertainty && leg.uncertainty_ns == 0;

	if (far_apart || (restarted && !stepped))
		leg.way = WAY_GAP;
	else if (stepped)
		leg.way = rise_ns(from) > 0 ? WAY_STEP_FORWARD : WAY_STEP_BACK;
	return leg;
}

static int64_t
whole_uncertainty(double ns)
{
	return ns < TIME_MOST_NS ? (int64_t)ceil(ns) : UNCERTAINTY_UNKNOWN;
}

/* Between two samples, two wandering oscillators can bow away from the line by wander * T^2 / 4. */
static struct leg
clock_leg(const struct boot *boot, size_t number, double max_wander_ppb_per_s)
{
	const struct sample *from = &boot->clock.all[number];
	struct leg leg = {from, from + 1, WAY_SMOOTH,
			  MAX(from->uncertainty_ns, from[1].uncertainty_ns)};
	int64_t run_ns = leg.to->t_ns - from->t_ns;
	double run_s = run_ns * 1e-9;

	leg.uncertainty_ns = uncertainty_sum(
		leg.uncertainty_ns, whole_uncertainty(max_wander_ppb_per_s * run_s * run_s / 4));
	if (run_ns > gap_limit_ns(&boot->clock, number) ||
	    fabs(rise_ns(from)) > FASTEST_SLEW * run_ns + NS_PER_MS)
		leg.way = WAY_GAP;
	return leg;
}

/* Joins two timescales that this node saw in turn, in case the journal lacks the record of it. */
static void
note_join(struct clock_history *history, const struct boot *boot, const struct leg *leg)
{
	const struct sample *from = leg->from;
	struct timescale_join join = {{from->timescale_id, leg->to->timescale_id}};
	double expected_ns = 0;

	if (leg->way == WAY_GAP || join.ids[0] == join.ids[1])
		return;

	/* The jump is how far the leg leaves the line of the one before, or a line of no drift. */
	if (from > boot->clock.all && from[-1].timescale_id == from->timescale_id &&
	    from[-1].t_ns < from->t_ns)
		expected_ns = rise_ns(from - 1) / (from->t_ns - from[-1].t_ns) *
			      (from[1].t_ns - from->t_ns);
	join.uncertainty_ns = whole_uncertainty(fabs(rise_ns(from) - expected_ns));
	if (leg->uncertainty_ns != UNCERTAINTY_UNKNOWN)
		join.uncertainty_ns =
			uncertainty_sum(join.uncertainty_ns,
					uncertainty_sum(leg->uncertainty_ns, leg->uncertainty_ns));
	timescale_tree_join(&history->timescales, join);
}

static int64_t
leg_at(const struct leg *leg, int64_t t_ns)
{
	return line_at(leg->from->t_ns, leg->from->ns, leg->to->t_ns, leg->to->ns, t_ns);
}

static void
add_breakpoint(struct node_history *node, const struct leg *wall, const struct leg *clock,
	       int64_t t_ns, bool starts_boot)
{
	*APPEND(node->breakpoints, node->breakpoint_count) = (struct breakpoint){
		.ns = {leg_at(wall, t_ns), t_ns, leg_at(clock, t_ns)},
		.boot_id = clock->from->boot_id,
		.timescale_ids = {clock->from->timescale_id, clock->to->timescale_id},
		.uncertainty_ns = uncertainty_sum(
			uncertainty_sum(wall->uncertainty_ns, clock->uncertainty_ns), ROUNDING_NS),
		.wall_uncertainty_ns = wall->uncertainty_ns,
		.way = starts_boot ? WAY_GAP : MAX(wall->way, clock->way),
	};
}

/* A breakpoint at every sample of either kind, for as long as there are both. */
static void
add_boot(struct clock_history *history, struct node_history *node, const struct boot *boot)
{
	size_t w = 0, c = 0, first = node->breakpoint_count;

	while (w + 1 < boot->wall.count && c + 1 < boot->clock.count) {
		struct leg wall = wall_leg(boot, w, c);
		struct leg clock = clock_leg(boot, c, history->max_wander_ppb_per_s);
		int64_t start_ns = MAX(wall.from->t_ns, clock.from->t_ns);
		int64_t end_ns = MIN(wall.to->t_ns, clock.to->t_ns);
		bool wall_ends = wall.to->t_ns <= clock.to->t_ns;

		note_join(history, boot, &clock);
		if (start_ns <= end_ns && node->breakpoint_count == first)
			add_breakpoint(node, &wall, &clock, start_ns, true);
		/* None goes inside a step, so that its two sides stay as they were read. */
		if (start_ns <= end_ns &&
		    (wall_ends || wall.way == WAY_SMOOTH || wall.way == WAY_GAP))
			add_breakpoint(node, &wall, &clock, end_ns, false);
		if (wall_ends)
			w++;
		else
			c++;
	}
}

/* Takes one boot's samples off the front of sorted ones, and drops those of earlier ids. */
static struct samples
take_boot(struct samples *rest, uint64_t boot_id)
{
	struct samples part = {0};

	for (; rest->count > 0 && rest->all->boot_id <= boot_id; rest->all++, rest->count--)
		if (rest->all->boot_id == boot_id && part.count++ == 0)
			part.all = rest->all;
	return part;
}

/* Sorts, and drops each sample that is closer than `least_ns` to the one before, or repeats it. */
static void
put_in_order(struct samples *samples, int64_t least_ns)
{
	size_t kept = 1;

	qsort(samples->all, samples->count, sizeof(*samples->all), by_boot_and_time);
	for (size_t i = 1; i < samples->count; i++) {
		const struct sample *last = &samples->all[kept - 1], *next = &samples->all[i];

		if (next->boot_id != last->boot_id ||
		    (next->t_ns - last->t_ns >= least_ns &&
		     (next->t_ns != last->t_ns || next->ns != last->ns)))
			samples->all[kept++] = *next;
	}
	samples->count = kept;
}

void
clock_history_make_breakpoints(struct clock_history *history, struct node_history *node)
{
	struct samples *clock = node->clock.count ? &node->clock : &node->implied;
	g_autofree struct boot *boots = NULL;
	size_t boot_count = 0;

	if (clock->count == 0 || node->wall.count == 0)
		return;
	put_in_order(&node->wall, 0);
	/* Implied samples come in bunches, one from each other node, and all lie on one line. */
	put_in_order(clock, clock == &node->implied ? GAP_MARGIN_NS / 4 : 0);

	for (struct samples clocks = *clock, walls = node->wall; clocks.count > 0;) {
		uint64_t boot_id = clocks.all->boot_id;
		struct boot *boot = APPEND(boots, boot_count);

		boot->wall = take_boot(&walls, boot_id);
		boot->clock = take_boot(&clocks, boot_id);
		for (size_t i = 0; i < boot->wall.count; i++)
			boot->states_uncertainty |= boot->wall.all[i].uncertainty_ns != 0;
	}
	if (boot_count > 1)
		qsort(boots, boot_count, sizeof(*boots), by_first_cluster_time);
	for (size_t i = 0; i < boot_count; i++)
		add_boot(history, node, &boots[i]);
}
