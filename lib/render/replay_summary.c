/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/replay_summary.h"

#include <math.h>

#include "base/log.h"
#include "render/table.h"

static const struct column edge_columns[] = {
	{"SRC", "src", CELL_PLAIN},
	{"DST", "dst", CELL_PLAIN},
	{"PORT", "src_port", CELL_PLAIN},
	{"WINDOWS", "windows", CELL_PLAIN},
	{"FITTED", "fitted", CELL_PLAIN},
	{"LAST OFFSET ns", "offset_ns", CELL_PLAIN},
	{"+/-", "error_bound_ns", CELL_BOUND},
	{"DRIFT ppb", "drift_ppb", CELL_PLAIN},
	{"MIN RTT", "min_rtt_ns", CELL_DURATION},
	{"SENT", "sent", CELL_PLAIN},
	{"INCOMPLETE", "incomplete_ratio", CELL_PERCENT},
	{"OUTVOTED", "outvoted", CELL_PLAIN},
	{"SET ASIDE", "set_aside", CELL_PLAIN},
	{"LAST PROBLEM", "last_problem", CELL_PLAIN},
	{0},
};

static const struct column node_columns[] = {
	{"NODE", "node", CELL_PLAIN},
	{"REFERENCE", "reference", CELL_PLAIN},
	{"SOLVED", "solved", CELL_PLAIN},
	{"LAST OFFSET ns", "offset_ns", CELL_PLAIN},
	{"+/-", "error_bound_ns", CELL_BOUND},
	{"DRIFT ppb", "drift_ppb", CELL_PLAIN},
	{0},
};

void
replay_summary_init(struct replay_summary *summary)
{
	*summary = (struct replay_summary){.edges = json_object(), .nodes = json_object()};
}

void
replay_summary_clear(struct replay_summary *summary)
{
	json_decref(summary->edges);
	json_decref(summary->nodes);
}

static json_t *
node_row(struct replay_summary *summary, const char *node)
{
	if (json_object_get(summary->nodes, node) == NULL)
		json_object_set_new(summary->nodes, node,
				    json_pack("{s:s, s:i}", "node", node, "solved", 0));
	return json_object_get(summary->nodes, node);
}

static json_t *
edge_row(struct replay_summary *summary, const char *src, const char *dst, const char *src_port,
	 const char *dst_port)
{
	char key[2 * (NODE_NAME_SIZE + PORT_NAME_SIZE)];

	snprintf(key, sizeof(key), "%s\n%s\n%s\n%s", src, dst, src_port, dst_port);
	if (json_object_get(summary->edges, key) == NULL) {
		json_object_set_new(summary->edges, key,
				    json_pack("{s:s, s:s, s:s?, s:s?, s:i, s:i}", "src", src, "dst",
					      dst, "src_port", *src_port ? src_port : NULL,
					      "dst_port", *dst_port ? dst_port : NULL, "outvoted",
					      0, "set_aside", 0));
		node_row(summary, src);
		node_row(summary, dst);
	}
	return json_object_get(summary->edges, key);
}

/* Returns the new total. */
static double
add_to(json_t *row, const char *field, uint64_t amount)
{
	json_int_t total = json_integer_value(json_object_get(row, field)) + (json_int_t)amount;

	json_object_set_new(row, field, json_integer(total));
	return (double)total;
}

static void
set_offset(json_t *row, const struct offset *offset)
{
	json_object_set_new(row, "offset_ns", json_integer(offset->ns));
	json_object_set_new(row, "error_bound_ns", json_integer(offset_error_bound_ns(offset)));
	json_object_set_new(row, "drift_ppb",
			    json_real(round(offset->drift_ppb * 1e3) / 1e3 + 0.0));
}

void
replay_summary_add_edge(struct replay_summary *summary, const struct edge_record *record)
{
	json_t *row =
		edge_row(summary, record->src, record->dst, record->src_port, record->dst_port);
	const json_t *least = json_object_get(row, "min_rtt_ns");
	double sent = add_to(row, "sent", record->sent);
	double completed = add_to(row, "completed", record->completed);

	add_to(row, "windows", 1);
	add_to(row, "fitted", record->has_offset);
	json_object_set_new(row, "incomplete_ratio", json_real(1 - completed / MAX(sent, 1)));
	if (record->rtt.known && (least == NULL || record->rtt.min_ns < json_integer_value(least)))
		json_object_set_new(row, "min_rtt_ns", json_integer(record->rtt.min_ns));
	if (record->has_offset)
		set_offset(row, &record->offset);
	else
		json_object_set_new(row, "last_problem", json_string(record->status));
}

void
replay_summary_add_clock(struct replay_summary *summary, const struct clock_record *record)
{
	json_t *row = node_row(summary, record->node);

	json_object_set_new(row, "reference", json_string(record->reference));
	add_to(row, "solved", record->has_offset);
	if (record->has_offset)
		set_offset(row, &record->offset);
}

void
replay_summary_add_verdict(struct replay_summary *summary, const struct verdict_record *record)
{
	add_to(edge_row(summary, record->src, record->dst, record->src_port, record->dst_port),
	       record->verdict, 1);
}

void
replay_summary_warn(const struct replay_summary *summary)
{
	const char *node, *first = NULL;
	size_t count = 0;
	json_t *row;

	json_object_foreach(summary->nodes, node, row)
		if (json_integer_value(json_object_get(row, "solved")) == 0 && count++ == 0)
			first = node;
	if (count > 0)
		log_warning(
			"%zu of %zu nodes, %s among them, got no offset from the reference; that "
			"takes a chain of edges whose status is \"ok\" at one time, and so "
			"stamps in both directions",
			count, json_object_size(summary->nodes), first);
}

static json_t *
rows_of(json_t *by_key)
{
	json_t *rows = json_array(), *row;
	const char *key;

	json_object_foreach(by_key, key, row)
		json_array_append(rows, row);
	return rows;
}

void
replay_summary_print(const struct replay_summary *summary, bool as_json, FILE *out)
{
	json_t *reply = json_pack("{s:o, s:o}", "edges", rows_of(summary->edges), "nodes",
				  rows_of(summary->nodes));

	if (as_json) {
		reply_print_json(out, reply);
	} else {
		table_print(out, edge_columns, json_object_get(reply, "edges"));
		fputc('\n', out);
		table_print(out, node_columns, json_object_get(reply, "nodes"));
	}
	json_decref(reply);
}
