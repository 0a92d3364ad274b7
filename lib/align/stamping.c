/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/stamping.h"

#include <math.h>

#include "base/nanotime.h"

#define PROFILE_NAME "\"PyTorch Profiler ("

/* PyTorch takes the readings for its line within this time after the two that it writes down. */
#define READING_LAG_NS (10 * NS_PER_MS)
/* Where its event for the profile was cut out, the profile may have been this much longer. */
#define UNSEEN_PROFILE_NS (60 * NS_PER_S)
/* JAX reads the time from Abseil, whose older releases steer a counter every 2 s. */
#define JAX_LAG_NS (5 * NS_PER_S)
/* Breakpoints are rounded, so those of a straight wall clock differ from a line by this much. */
#define ROUNDING_NS 3

void
writer_marks_see_member(struct writer_marks *marks, struct token key)
{
	marks->has_base |= token_is(key, "baseTimeNanoseconds");
	marks->has_cupti_version |= token_is(key, "cupti_version");
	marks->is_kineto |= marks->has_base || token_is(key, "schemaVersion") ||
			    token_is(key, "distributedInfo") || token_is(key, "deviceProperties");
}

static bool
is_of_pytorch_itself(struct token category)
{
	return !category.start || token_is(category, "\"cpu_op\"") ||
	       token_is(category, "\"python_function\"") ||
	       token_is(category, "\"user_annotation\"") || token_is(category, "\"fwdbwd\"") ||
	       token_is(category, "\"cpu_instant_event\"");
}

void
writer_marks_see_event(struct writer_marks *marks, const struct trace_event *event)
{
	struct token category = event->fields[EVENT_CAT], name = event->fields[EVENT_NAME];

	if (!token_is(category, "\"Trace\"")) {
		marks->has_device_events =
			marks->has_device_events || !is_of_pytorch_itself(category);
	} else if (token_starts_with(name, PROFILE_NAME)) {
		marks->is_kineto = true;
		marks->profiles++;
		marks->start_ns = event->start_ns;
		marks->end_ns = event->end_ns;
	}
}

static bool
is_step(const struct breakpoint *breakpoint)
{
	return breakpoint->way == WAY_STEP_FORWARD || breakpoint->way == WAY_STEP_BACK;
}

/* When the wall clock showed a reading. Around a step, the earliest or the latest that can be. */
static struct breakpoint
instant_of(const struct time_map *map, int64_t wall_ns, bool latest)
{
	size_t after = breakpoint_search(map->breakpoints, map->count, AXIS_WALL, wall_ns);
	struct breakpoint breakpoint =
		breakpoint_at(map->breakpoints, map->count, AXIS_WALL, wall_ns);

	if (after > 0 && is_step(&breakpoint))
		breakpoint.ns[AXIS_LOCAL] = map->breakpoints[after - !latest].ns[AXIS_LOCAL];
	return breakpoint;
}

/* Wall readings as a straight function of the local clock. */
struct line {
	int64_t local_ns, wall_ns;
	double rate;
};

static struct line
line_through(const struct breakpoint *from, const struct breakpoint *to)
{
	double run_ns = (double)(to->ns[AXIS_LOCAL] - from->ns[AXIS_LOCAL]);
	double rise_ns = (double)(to->ns[AXIS_WALL] - from->ns[AXIS_WALL]);

	return (struct line){from->ns[AXIS_LOCAL], from->ns[AXIS_WALL],
			     run_ns > 0 && rise_ns > 0 ? rise_ns / run_ns : 1};
}

/* How far the line has risen from its origin at the breakpoint's local time. */
static double
line_rise_ns(const struct line *line, const struct breakpoint *breakpoint)
{
	return line->rate * (double)(breakpoint->ns[AXIS_LOCAL] - line->local_ns);
}

/* The local time at which the line has a wall reading. */
static int64_t
line_local_ns(const struct line *line, int64_t wall_ns)
{
	double local_ns = (double)line->local_ns + (double)(wall_ns - line->wall_ns) / line->rate;

	return (int64_t)CLAMPED(local_ns, -0x1p62, 0x1p62);
}

static double
above_line_ns(const struct line *line, const struct breakpoint *breakpoint)
{
	return (double)(breakpoint->ns[AXIS_WALL] - line->wall_ns) - line_rise_ns(line, breakpoint);
}

/*
 * How far two ways of stamping can differ between two local times. A line through any two wall
 * readings there stays within the wall clock's own range about this one. A monotonic clock with one
 * offset differs by the steps as well.
 */
static double
spread_ns(const struct boot_span *boot, const struct line *line, int64_t from_ns, int64_t to_ns)
{
	const struct breakpoint *breakpoints = boot->breakpoints,
				*last = &breakpoints[boot->count - 1];
	double lowest_ns = 0, highest_ns = 0, steps_ns = 0;
	int64_t ends_ns[] = {from_ns, to_ns};

	for (size_t i = 0; i < ARRAY_SIZE(ends_ns); i++) {
		struct breakpoint end = breakpoint_at(
			breakpoints, boot->count, AXIS_LOCAL,
			CLAMPED(ends_ns[i], breakpoints->ns[AXIS_LOCAL], last->ns[AXIS_LOCAL]));

		lowest_ns = MIN(lowest_ns, above_line_ns(line, &end));
		highest_ns = MAX(highest_ns, above_line_ns(line, &end));
	}
	for (const struct breakpoint *breakpoint =
		     breakpoints + breakpoint_search(breakpoints, boot->count, AXIS_LOCAL, from_ns);
	     breakpoint <= last && breakpoint->ns[AXIS_LOCAL] <= to_ns; breakpoint++) {
		lowest_ns = MIN(lowest_ns, above_line_ns(line, breakpoint));
		highest_ns = MAX(highest_ns, above_line_ns(line, breakpoint));
		if (breakpoint > breakpoints && is_step(breakpoint))
			steps_ns += fabs(above_line_ns(line, breakpoint) -
					 above_line_ns(line, breakpoint - 1));
	}
	return (highest_ns - lowest_ns + steps_ns) / MIN(line->rate, 1);
}

static void
widen(struct trace *trace, double uncertainty_ns)
{
	if (uncertainty_ns <= ROUNDING_NS)
		return;
	trace->stamping_uncertainty_ns = (int64_t)ceil(MIN(uncertainty_ns, (double)TIME_MOST_NS));
	trace->coverage.uncertainty_ns =
		uncertainty_sum(trace->coverage.uncertainty_ns, trace->stamping_uncertainty_ns);
}

/* Maps the trace as if the wall clock had been the line, with the uncertainty of its ends. */
static void
map_by_line(const struct boot_span *boot, const struct line *line, int64_t line_uncertainty_ns,
	    int64_t from_ns, int64_t to_ns, struct trace *trace)
{
	size_t first = breakpoint_search(boot->breakpoints, boot->count, AXIS_LOCAL, from_ns);
	size_t end = MIN(breakpoint_search(boot->breakpoints, boot->count, AXIS_LOCAL, to_ns) + 2,
			 boot->count);
	struct node_history straight = {0};
	struct time_coverage coverage;

	first -= MIN(first, 2);
	if (end <= first)
		return;
	straight.breakpoints = g_new(struct breakpoint, end - first);
	for (size_t i = first; i < end; i++) {
		struct breakpoint breakpoint = boot->breakpoints[i];
		double rise_ns = round(line_rise_ns(line, &breakpoint));

		breakpoint.ns[AXIS_WALL] = time_kept_in_range(
			line->wall_ns + (int64_t)CLAMPED(rise_ns, -0x1p62, 0x1p62));
		if (breakpoint.uncertainty_ns != UNCERTAINTY_UNKNOWN)
			breakpoint.uncertainty_ns = uncertainty_sum(
				breakpoint.uncertainty_ns - breakpoint.wall_uncertainty_ns,
				line_uncertainty_ns);
		/* Gaps are judged by the wall clock's own map. */
		breakpoint.way = WAY_SMOOTH;
		straight.breakpoints[straight.breakpoint_count++] = breakpoint;
	}
	time_map_clear(&trace->map);
	time_map_build(&straight, trace->first_ns, trace->last_ns, &trace->map, &coverage);
	if (trace->coverage.uncertainty_ns != UNCERTAINTY_UNKNOWN)
		trace->coverage.uncertainty_ns = coverage.uncertainty_ns;
	g_free(straight.breakpoints);
	trace->by_line = true;
}

static void
follow_line(const struct node_history *node, const struct boot_span *boot,
	    const struct breakpoint *start, const struct breakpoint *end, struct trace *trace)
{
	const struct writer_marks *marks = &trace->marks;
	struct line line = line_through(start, end);
	int64_t start_ns = start->ns[AXIS_LOCAL], end_ns = end->ns[AXIS_LOCAL];
	int64_t from_ns = instant_of(&trace->map, trace->first_ns, false).ns[AXIS_LOCAL];
	int64_t to_ns = instant_of(&trace->map, trace->last_ns, true).ns[AXIS_LOCAL];
	int64_t by_wall_uncertainty_ns = trace->coverage.uncertainty_ns;
	double line_uncertainty_ns =
		(double)MAX(start->wall_uncertainty_ns, end->wall_uncertainty_ns);

	to_ns = MAX(to_ns, end_ns + READING_LAG_NS);
	/* A reading from beyond a step lies that much further along the line. */
	map_by_line(boot, &line, (int64_t)MIN(line_uncertainty_ns / MIN(line.rate, 1), 0x1p62),
		    MIN(from_ns, line_local_ns(&line, trace->first_ns)),
		    MAX(to_ns, line_local_ns(&line, trace->last_ns)), trace);

	/*
	 * It is certain to be a line only where PyTorch has a counter: on x86, and on Arm only in
	 * its latest releases. Older CUPTI and all of ROCm stamp by other clocks.
	 */
	if (node->machines == MACHINE_X86 &&
	    (marks->has_device_events ? marks->has_cupti_version : marks->has_base)) {
		/* Kineto's marker after the profile's end is a plain wall reading. */
		widen(trace, spread_ns(boot, &line, from_ns, start_ns + READING_LAG_NS) +
				     spread_ns(boot, &line, end_ns, to_ns));
	} else {
		trace->coverage.uncertainty_ns =
			MAX(trace->coverage.uncertainty_ns, by_wall_uncertainty_ns);
		widen(trace, spread_ns(boot, &line, from_ns, to_ns));
	}
}

void
stamping_follow(const struct node_history *node, struct trace *trace)
{
	const struct writer_marks *marks = &trace->marks;
	struct breakpoint first = instant_of(&trace->map, trace->first_ns, false);
	struct breakpoint last = instant_of(&trace->map, trace->last_ns, true);
	struct boot_span boot =
		breakpoints_of_boot(node->breakpoints, node->breakpoint_count, last.boot_id);
	int64_t before_ns = marks->is_jax ? JAX_LAG_NS : 0, after_ns = 0;
	int64_t from_ns = first.ns[AXIS_LOCAL], to_ns = last.ns[AXIS_LOCAL];
	struct line line;

	if (trace->coverage.outside || first.boot_id != last.boot_id || boot.count == 0)
		return;
	if (marks->profiles == 1) {
		struct breakpoint start =
			instant_of(&trace->map, trace->base_ns + marks->start_ns, false);
		struct breakpoint end =
			instant_of(&trace->map, trace->base_ns + marks->end_ns, true);

		if (!(node->machines & MACHINE_OTHER) && start.way == WAY_SMOOTH &&
		    end.way == WAY_SMOOTH && start.ns[AXIS_LOCAL] < end.ns[AXIS_LOCAL]) {
			follow_line(node, &boot, &start, &end, trace);
			return;
		}
		after_ns = READING_LAG_NS;
	} else if (marks->is_kineto) {
		before_ns = after_ns = UNSEEN_PROFILE_NS;
	}
	/* Any line would do. That through the two ends keeps the spread small. */
	first = breakpoint_at(boot.breakpoints, boot.count, AXIS_LOCAL,
			      MAX(from_ns - before_ns, boot.breakpoints->ns[AXIS_LOCAL]));
	last = breakpoint_at(
		boot.breakpoints, boot.count, AXIS_LOCAL,
		MIN(to_ns + after_ns, boot.breakpoints[boot.count - 1].ns[AXIS_LOCAL]));
	line = line_through(&first, &last);
	widen(trace, spread_ns(&boot, &line, first.ns[AXIS_LOCAL], last.ns[AXIS_LOCAL]));
}
