/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/alignment.h"
#include "align/groups.h"
#include "base/phrase.h"

#define CAVEAT                                                                                     \
	"The error bound covers the hosts' clocks only. The profiler's own error in putting GPU "  \
	"times on the host's clock is outside it."

/* The sum of some traces of one node. */
struct tally {
	struct trace *first, *last; /* by time; NULL if none has a span */
	json_int_t traces, events, repeated, stepped;
	int64_t uncertainty_ns, stamping_doubt_ns;
};

static void
add_to_tally(struct tally *tally, struct trace *trace)
{
	tally->traces++;
	tally->events += trace->events;
	tally->repeated += trace->events_by_way[WAY_STEP_BACK];
	tally->stepped += trace->events_by_way[WAY_STEP_FORWARD];
	if (!trace->has_span)
		return;
	tally->uncertainty_ns = MAX(tally->uncertainty_ns, trace->coverage.uncertainty_ns);
	tally->stamping_doubt_ns = MAX(tally->stamping_doubt_ns, trace->stamping_doubt_ns);
	if (!tally->first || trace->first_ns < tally->first->first_ns)
		tally->first = trace;
	if (!tally->last || trace->last_ns > tally->last->last_ns)
		tally->last = trace;
}

static json_t *
correction(struct trace *trace, bool at_end)
{
	int64_t wall_ns;

	if (!trace || trace->map.count == 0)
		return NULL;
	wall_ns = at_end ? trace->last_ns : trace->first_ns;
	return json_integer(time_map_apply(&trace->map, wall_ns, &(enum way){0}) - wall_ns);
}

static json_t *
uncertainty_to_json(int64_t uncertainty_ns)
{
	return uncertainty_ns == UNCERTAINTY_UNKNOWN ? NULL : json_integer(uncertainty_ns);
}

static json_t *
host_to_json(const struct alignment *alignment, const char *node, const struct tally *tally)
{
	int64_t uncertainty_ns = uncertainty_sum(tally->uncertainty_ns, alignment->join_doubt_ns);

	return json_pack(
		"{so? sI sI so? so? so? sI sI sI}", "node", text_or_null(node), "traces",
		tally->traces, "events", tally->events, "correction_start_ns",
		correction(tally->first, false), "correction_end_ns", correction(tally->last, true),
		"error_bound_ns", tally->first ? uncertainty_to_json(uncertainty_ns) : NULL,
		"stamping_doubt_ns", (json_int_t)tally->stamping_doubt_ns, "ambiguous_events",
		tally->repeated, "events_in_forward_step", tally->stepped);
}

static json_t *
hosts_to_json(const struct alignment *alignment, struct trace *traces, size_t count)
{
	json_t *hosts = json_array(), *by_node = json_object(), *group;
	const char *node;

	for (size_t i = 0; i < count; i++)
		group_add(by_node, traces[i].node, strlen(traces[i].node), json_integer(i));
	json_object_foreach(by_node, node, group) {
		struct tally tally = {0};

		for (size_t i = 0; i < json_array_size(group); i++)
			add_to_tally(&tally, &traces[json_integer_value(json_array_get(group, i))]);
		json_array_append_new(hosts, host_to_json(alignment, node, &tally));
	}
	json_decref(by_node);
	return hosts;
}

json_t *
alignment_report(const struct alignment *alignment, struct trace *traces, size_t count)
{
	json_t *list = json_array();

	for (const struct trace *trace = traces; trace < traces + count; trace++)
		json_array_append_new(
			list,
			json_pack("{so so? ss? so? sI ss}", "path", text_or_null(trace->path),
				  "node", text_or_null(trace->node), "node_from",
				  trace->node_source, "rank",
				  trace->rank == RANK_UNKNOWN ? NULL : json_integer(trace->rank),
				  "events", (json_int_t)trace->events, "placed_by",
				  trace->by_line ? "line" : "wall"));
	return json_pack("{si so so so? ss}", "v", 1, "hosts",
			 hosts_to_json(alignment, traces, count), "traces", list, "join_doubt_ns",
			 uncertainty_to_json(alignment->join_doubt_ns), "caveat", CAVEAT);
}
