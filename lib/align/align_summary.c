/* SPDX-License-Identifier: BSD-3-Clause */
#include "align/align_summary.h"

#include "align/trace.h"
#include "base/map.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"

#define HOST(key, kind, member) FIELD_OF(key, kind, struct host_summary, member)
#define TRACE(key, kind, member) FIELD_OF(key, kind, struct trace, member)
#define COUNT(key, member) FIELD_OF(key, INTEGER, struct collective_counts, member)

static const struct field host_fields[] = {
	{HOST("node", TEXT, node)},
	{HOST("traces", INTEGER, traces)},
	{HOST("events", INTEGER, events)},
	{HOST("correction_start_ns", INTEGER, correction_start_ns),
	 KNOWN_IF(struct host_summary, corrected)},
	{HOST("correction_end_ns", INTEGER, correction_end_ns),
	 KNOWN_IF(struct host_summary, corrected)},
	{HOST("error_bound_ns", INTEGER, error_bound_ns), .unset = UNSET_NEGATIVE},
	{HOST("stamping_doubt_ns", INTEGER, stamping_uncertainty_ns)},
	{HOST("ambiguous_events", INTEGER, events_in_backward_step)},
	{HOST("events_in_forward_step", INTEGER, events_in_forward_step)},
	{0},
};

static const struct field trace_fields[] = {
	{TRACE("path", TEXT, path)},
	{TRACE("node", TEXT, node)},
	{TRACE("node_from", TEXT, node_source)},
	{TRACE("rank", INTEGER, rank), .unset = UNSET_NEGATIVE},
	{TRACE("events", INTEGER, events)},
	{TRACE("placed_by", CHOICE, by_line),
	 .choices = (const char *const[]){"wall", "line", NULL}},
	{0},
};

static const struct field check_fields[] = {
	{COUNT("collectives", compared)},
	{COUNT("matched_by_order", matched_by_order)},
	{COUNT("impossible_before", before.count)},
	{COUNT("impossible_after", after.count)},
	{COUNT("worst_before_ns", before.worst_ns)},
	{COUNT("worst_after_ns", after.worst_ns)},
	{COUNT("unnumbered_events", unnumbered_events)},
	{FIELD_OF("unmatched", JSON, struct collective_counts, unmatched)},
	{0},
};

static int64_t
bound_of(int64_t uncertainty_ns)
{
	return uncertainty_ns == UNCERTAINTY_UNKNOWN ? -1 : uncertainty_ns;
}

static int64_t
correction_at(struct trace *trace, int64_t wall_ns)
{
	return time_map_apply(&trace->map, wall_ns, &(enum way){0}) - wall_ns;
}

static struct host_summary
host_summary_of(const char *node, const GPtrArray *traces, int64_t join_uncertainty_ns)
{
	struct host_summary host = {g_strdup(node), traces->len, .error_bound_ns = -1};
	struct trace *first = NULL, *last = NULL;
	int64_t uncertainty_ns = 0;

	for (size_t i = 0; i < traces->len; i++) {
		struct trace *trace = traces->pdata[i];

		host.events += trace->events;
		host.events_in_backward_step += trace->events_by_way[WAY_STEP_BACK];
		host.events_in_forward_step += trace->events_by_way[WAY_STEP_FORWARD];
		if (!trace->has_span)
			continue;
		uncertainty_ns = MAX(uncertainty_ns, trace->coverage.uncertainty_ns);
		host.stamping_uncertainty_ns =
			MAX(host.stamping_uncertainty_ns, trace->stamping_uncertainty_ns);
		if (!first || trace->first_ns < first->first_ns)
			first = trace;
		if (!last || trace->last_ns > last->last_ns)
			last = trace;
	}
	if (first) {
		host.corrected = first->map.count > 0;
		host.correction_start_ns = correction_at(first, first->first_ns);
		host.correction_end_ns = correction_at(last, last->last_ns);
		host.error_bound_ns =
			bound_of(uncertainty_sum(uncertainty_ns, join_uncertainty_ns));
	}
	return host;
}

struct align_summary
align_summary_of(struct trace *traces, size_t count, int64_t join_uncertainty_ns)
{
	struct align_summary summary = {.join_uncertainty_ns = bound_of(join_uncertainty_ns)};
	json_t *host_list = json_array(), *trace_list = json_array();
	struct groups by_node = {0};

	FOR_EACH(trace, traces, count)
		groups_add(&by_node, TEXT_KEY(trace->node), trace);
	FOR_EACH(trace, traces, count) {
		const GPtrArray *group = groups_get(&by_node, TEXT_KEY(trace->node));

		json_array_append_new(trace_list, fields_to_json(trace_fields, trace));
		if (group->pdata[0] == trace) {
			struct host_summary *host = APPEND(summary.hosts, summary.host_count);

			*host = host_summary_of(trace->node, group, join_uncertainty_ns);
			json_array_append_new(host_list, fields_to_json(host_fields, host));
		}
	}
	groups_clear(&by_node);
	summary.json = json_pack("{si so so so ss}", "v", 1, "hosts", host_list, "traces",
				 trace_list, "join_doubt_ns",
				 integer_if(summary.join_uncertainty_ns >= 0, join_uncertainty_ns),
				 "caveat", ALIGN_CAVEAT);
	return summary;
}

json_t *
align_summary_reply(const struct align_summary *summary, bool with_check)
{
	json_t *reply = reply_success();

	json_object_update(reply, summary->json);
	json_object_set_new(reply, "missing_ranks", json_integer(summary->missing_ranks));
	if (with_check)
		json_object_set_new(reply, "check", fields_to_json(check_fields, &summary->check));
	return reply;
}

void
align_summary_clear(struct align_summary *summary)
{
	for (size_t i = 0; i < summary->host_count; i++)
		g_free(summary->hosts[i].node);
	g_free(summary->hosts);
	json_decref(summary->json);
	json_decref(summary->check.unmatched);
}
