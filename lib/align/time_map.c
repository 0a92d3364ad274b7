/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/time_map.h"

#include "base/vector.h"

/* Breakpoints over which the wall clock rises, and the range that it may have shown around them. */
struct run {
	const struct breakpoint *breakpoints;
	size_t count;
	int64_t lowest_ns, highest_ns;
};

static int64_t
wall_of(const struct breakpoint *breakpoint)
{
	return breakpoint->ns[AXIS_WALL];
}

/*
 * A step came at some time between two breakpoints, so either side may have run on for all of that.
 * The local clock would not do, as a reboot restarts it.
 */
static int64_t
unseen_ns(const struct breakpoint *from, const struct breakpoint *to)
{
	return MAX(to->ns[AXIS_CLUSTER] - from->ns[AXIS_CLUSTER], 0);
}

static struct run
run_from(const struct node_history *node, size_t first)
{
	const struct breakpoint *breakpoints = &node->breakpoints[first],
				*end = node->breakpoints + node->breakpoint_count;
	const struct breakpoint *next = breakpoints + 1;

	while (next < end && next->way != WAY_STEP_BACK && wall_of(next) >= wall_of(next - 1))
		next++;
	return (struct run){
		breakpoints, next - breakpoints,
		time_kept_in_range(wall_of(breakpoints) -
				   (first ? unseen_ns(breakpoints - 1, breakpoints) : 0)),
		time_kept_in_range(wall_of(next - 1) +
				   (next < end ? unseen_ns(next - 1, next) : 0))};
}

/* Cluster time can fall a little when an estimate or timescale takes over. The map stays flat. */
static void
add(struct time_map *map, struct breakpoint breakpoint)
{
	struct breakpoint *added = APPEND(map->breakpoints, map->count);
	int64_t fall_ns =
		map->count > 1 ? added[-1].ns[AXIS_CLUSTER] - breakpoint.ns[AXIS_CLUSTER] : 0;

	*added = breakpoint;
	if (fall_ns > 0) {
		added->ns[AXIS_CLUSTER] += fall_ns;
		added->uncertainty_ns = uncertainty_sum(breakpoint.uncertainty_ns, fall_ns);
	}
}

/* Adds the part of a run that the span needs. `highest_ns` is that of the runs before. */
static void
add_run(struct time_map *map, const struct run *run, int64_t first_ns, int64_t last_ns,
	int64_t highest_ns)
{
	size_t i = breakpoint_search(run->breakpoints, run->count, AXIS_WALL, first_ns + 1);

	if (map->count == 0) {
		i -= i > 0;
	} else if (run->lowest_ns <= highest_ns) {
		/* The readings that the run shows again become one segment over both showings. */
		struct breakpoint from =
			breakpoint_at(map->breakpoints, map->count, AXIS_WALL, run->lowest_ns);
		struct breakpoint to =
			breakpoint_at(run->breakpoints, run->count, AXIS_WALL, highest_ns);

		map->count =
			breakpoint_search(map->breakpoints, map->count, AXIS_WALL, run->lowest_ns);
		to.way = WAY_STEP_BACK;
		add(map, from);
		add(map, to);
		i = breakpoint_search(run->breakpoints, run->count, AXIS_WALL, highest_ns + 1);
	} else {
		struct breakpoint start = run->breakpoints[0];

		start.way = WAY_GAP;
		add(map, start);
		i = 1;
	}
	for (; i < run->count; i++) {
		if (map->count > 0 && wall_of(&map->breakpoints[map->count - 1]) >= last_ns)
			break;
		add(map, run->breakpoints[i]);
	}
}

static void
note_gap(struct time_coverage *coverage, int64_t from_ns, int64_t to_ns)
{
	if (coverage->across_gap)
		return;
	coverage->across_gap = true;
	coverage->gap_from_ns = from_ns;
	coverage->gap_to_ns = to_ns;
}

static struct time_coverage
coverage_of(const struct node_history *node, const struct time_map *map, int64_t first_ns,
	    int64_t last_ns)
{
	const struct breakpoint *breakpoints = map->breakpoints;
	const struct breakpoint *end = node->breakpoints + node->breakpoint_count;
	struct time_coverage coverage = {
		.outside = first_ns < wall_of(breakpoints) ||
			   last_ns > wall_of(&breakpoints[map->count - 1]),
		.uncertainty_ns = map->count == 1 ? breakpoints->uncertainty_ns : 0,
	};

	/*
	 * If the wall clock lost time within a gap, it may have stepped back at either end of it.
	 * It then showed, unseen, readings that the journal knows from before the gap or after it.
	 */
	for (const struct breakpoint *to = node->breakpoints + 1; to < end; to++) {
		const struct breakpoint *from = to - 1;
		int64_t until_ns, since_ns;

		if (to->way != WAY_GAP)
			continue;
		while (to + 1 < end && to[1].way == WAY_GAP)
			to++;
		until_ns = wall_of(from) + unseen_ns(from, to);
		since_ns = wall_of(to) - unseen_ns(from, to);
		if (last_ns > wall_of(from) && first_ns < until_ns)
			note_gap(&coverage, wall_of(from), MAX(until_ns, wall_of(to)));
		if (last_ns > since_ns && first_ns < wall_of(to))
			note_gap(&coverage, MIN(since_ns, wall_of(from)), wall_of(to));
	}

	for (size_t i = 1; i < map->count; i++) {
		if (wall_of(&breakpoints[i]) < first_ns || wall_of(&breakpoints[i - 1]) > last_ns)
			continue;
		/* A span that only touches a gap is still covered. */
		if (breakpoints[i].way < WAY_GAP)
			coverage.uncertainty_ns =
				MAX(coverage.uncertainty_ns, breakpoints[i].uncertainty_ns);
		else if (wall_of(&breakpoints[i]) > first_ns &&
			 wall_of(&breakpoints[i - 1]) < last_ns)
			note_gap(&coverage, wall_of(&breakpoints[i - 1]), wall_of(&breakpoints[i]));
	}
	if (coverage.outside || coverage.across_gap)
		coverage.uncertainty_ns = UNCERTAINTY_UNKNOWN;
	return coverage;
}

void
time_map_build(const struct node_history *node, int64_t first_wall_ns, int64_t last_wall_ns,
	       struct time_map *map, struct time_coverage *coverage)
{
	const struct breakpoint *nearest = node->breakpoints;
	int64_t highest_ns = INT64_MIN;
	struct run run;

	*map = (struct time_map){.recent = 1};
	/* Runs that miss the span are left out, so that an old step casts no uncertainty on it. */
	for (size_t i = 0; i < node->breakpoint_count; i += run.count) {
		run = run_from(node, i);
		if (run.highest_ns < first_wall_ns || run.lowest_ns > last_wall_ns)
			continue;
		add_run(map, &run, first_wall_ns, last_wall_ns, highest_ns);
		highest_ns = MAX(highest_ns, run.highest_ns);
	}
	/* If all of them miss it, the nearest breakpoint gives the offset. */
	for (size_t i = 0; map->count == 0 && i < node->breakpoint_count; i++)
		if (llabs(wall_of(&node->breakpoints[i]) - first_wall_ns) <
		    llabs(wall_of(nearest) - first_wall_ns))
			nearest = &node->breakpoints[i];
	if (map->count == 0)
		add(map, *nearest);
	*coverage = coverage_of(node, map, first_wall_ns, last_wall_ns);
}

void
time_map_clear(struct time_map *map)
{
	g_free(map->breakpoints);
	*map = (struct time_map){0};
}

int64_t
time_map_apply(struct time_map *map, int64_t wall_ns, enum way *way)
{
	const struct breakpoint *to;

	if (map->count == 0)
		return wall_ns;
	if (map->recent >= map->count || wall_ns > wall_of(&map->breakpoints[map->recent]) ||
	    wall_ns <= wall_of(&map->breakpoints[map->recent - 1])) {
		size_t after = breakpoint_search(map->breakpoints, map->count, AXIS_WALL, wall_ns);

		if (after == 0 || after == map->count)
			return breakpoint_at(map->breakpoints, map->count, AXIS_WALL, wall_ns)
				.ns[AXIS_CLUSTER];
		map->recent = after;
	}
	to = &map->breakpoints[map->recent];
	*way = MAX(*way, to->way);
	return line_at(wall_of(to - 1), to[-1].ns[AXIS_CLUSTER], wall_of(to), to->ns[AXIS_CLUSTER],
		       wall_ns);
}
