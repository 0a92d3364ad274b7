/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/alignment.h"
#include "align/stamping.h"
#include "base/log.h"
#include "base/nanotime.h"

/* Leaves room for metadata, which may be older than the first event. */
#define BASE_LEAD_NS (60 * NS_PER_S)
#define YEAR_2000_NS (946684800 * NS_PER_S)

struct timescales {
	struct byte_map ids;
	uint64_t end_ids[2]; /* the two that lie furthest apart */
};

/* `err` holds what is wrong. It becomes a warning if the option allows it. */
static int
refuse_unless(bool allowed, const char *remedy, const char *option, struct error *err)
{
	if (!allowed)
		return error_set(err, EINVAL, "%s; %s, or pass %s", err->text, remedy, option);
	log_warning("%s; the error there has no bound", err->text);
	return 0;
}

static int
map_trace(const struct alignment *alignment, struct trace *trace, struct error *err)
{
	const struct node_history *node = clock_history_node(&alignment->history, trace->node);
	const struct time_coverage *coverage = &trace->coverage;
	const char *remedy = "get its whole span with `sonde journal`";

	trace->coverage =
		(struct time_coverage){.outside = true, .uncertainty_ns = UNCERTAINTY_UNKNOWN};
	if (!node) {
		struct node_names known = clock_history_names(&alignment->history);

		if (*trace->node)
			error_set(err, EINVAL,
				  "%s is from %s by its %s, but the journal knows only %s",
				  trace->path, trace->node, trace->node_source, known.text);
		else
			error_set(err, EINVAL,
				  "cannot tell which node %s is from; the journal knows %s",
				  trace->path, known.text);
		return refuse_unless(alignment->settings->allow_unknown_host,
				     "name its node with --host TRACE=NODE or --rank-hosts",
				     "--allow-unknown-host", err);
	}
	if (!trace->has_span)
		return 0;

	if (node->breakpoint_count > 0) {
		time_map_build(node, trace->first_ns, trace->last_ns, &trace->map,
			       &trace->coverage);
		stamping_follow(node, trace);
	}
	if (!coverage->outside && !coverage->across_gap)
		return 0;

	error_set(err, EINVAL, "%s runs from %s to %s on the wall clock of %s, but the journal",
		  trace->path, unix_time_text(trace->first_ns).text,
		  unix_time_text(trace->last_ns).text, node->name);
	if (node->breakpoint_count == 0)
		error_set(err, EINVAL, "%s has no span with both clock and wall records for it",
			  err->text);
	else if (coverage->across_gap)
		error_set(err, EINVAL, "%s has a gap from %s to %s", err->text,
			  unix_time_text(coverage->gap_from_ns).text,
			  unix_time_text(coverage->gap_to_ns).text);
	else
		error_set(
			err, EINVAL, "%s runs from %s to %s", err->text,
			unix_time_text(node->breakpoints[0].ns[AXIS_WALL]).text,
			unix_time_text(node->breakpoints[node->breakpoint_count - 1].ns[AXIS_WALL])
				.text);
	if (trace->last_ns < YEAR_2000_NS)
		remedy = "ts must count from the Unix epoch or from baseTimeNanoseconds, and a JAX "
			 "trace needs its HOST.xplane.pb beside it";
	return refuse_unless(alignment->settings->allow_outside, remedy, "--allow-outside", err);
}

/*
 * Widens the uncertainty between timescales to cover `id`. Only the two that lie furthest apart
 * need comparing: in a tree, one of them is the furthest of the set from any other point.
 */
static int
add_timescale(struct alignment *alignment, struct timescales *seen, uint64_t id,
	      const struct trace *trace, struct error *err)
{
	const struct timescale_tree *tree = &alignment->history.timescales;
	int64_t distances_ns[2], uncertainty_ns;

	if (byte_map_get(&seen->ids, VALUE_KEY(id)))
		return 0;
	if (!seen->ids.table)
		seen->end_ids[0] = seen->end_ids[1] = id;
	byte_map_add(&seen->ids, VALUE_KEY(id), seen);
	for (int end = 0; end < 2; end++)
		distances_ns[end] = timescale_tree_distance(tree, seen->end_ids[end], id);
	uncertainty_ns = MAX(distances_ns[0], distances_ns[1]);
	if (uncertainty_ns <= alignment->join_uncertainty_ns)
		return 0;
	seen->end_ids[distances_ns[0] > distances_ns[1]] = id;
	alignment->join_uncertainty_ns = uncertainty_ns;
	if (uncertainty_ns != UNCERTAINTY_UNKNOWN)
		return 0;
	error_set(err, EINVAL,
		  "%s lies on a timescale that the journal does not join to that of the events "
		  "before it, as after a partition or a restart of the whole fleet",
		  trace->path);
	return refuse_unless(alignment->settings->allow_outside, "align the two groups apart",
			     "--allow-outside", err);
}

int
alignment_plan(struct alignment *alignment, struct error *err)
{
	struct timescales seen = {0};
	int64_t first_ns = TIME_NEVER;
	int rc = 0;

	for (size_t t = 0; rc == 0 && t < alignment->traces.count; t++) {
		struct trace *trace = &alignment->traces.all[t];
		struct time_map *map = &trace->map;

		rc = map_trace(alignment, trace, err);
		/* The first breakpoint's timescales are those of the time before the trace. */
		for (size_t i = map->count > 1; i < map->count; i++)
			for (int side = 0; rc == 0 && side < 2; side++)
				rc = add_timescale(alignment, &seen,
						   map->breakpoints[i].timescale_ids[side], trace,
						   err);
		if (trace->has_span) {
			int64_t start_ns = time_map_apply(map, trace->first_ns, &(enum way){0});

			first_ns = MIN(first_ns, start_ns);
		}
	}
	byte_map_clear(&seen.ids, NULL);
	if (first_ns != TIME_NEVER)
		alignment->base_ns = (first_ns - BASE_LEAD_NS) / NS_PER_S * NS_PER_S;
	return rc;
}
