/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/replay_summary.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "render/table.h"

#define SPARSE_NS (250 * NS_PER_MS)

struct last_offset {
	bool known;
	int64_t ns, error_bound_ns;
	double drift_ppb;
};

struct edge_row {
	char src[NODE_NAME_SIZE], dst[NODE_NAME_SIZE];
	char src_port[PORT_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	uint64_t outvoted, set_aside, sent, completed, windows, fitted;
	double incomplete_ratio;
	bool has_rtt;
	int64_t min_rtt_ns;
	struct last_offset offset;
	int64_t first_ns;
	double spacing_ns; /* of its exchanges */
	bool wander_rules;
	char last_problem[RECORD_STATUS_SIZE];
	struct replay_score score;
};

struct node_row {
	char node[NODE_NAME_SIZE], reference[NODE_NAME_SIZE];
	uint64_t solved;
	struct last_offset offset;
	struct replay_score score;
};

#define OFFSET(key, kind, member)                                                                  \
	FIELD_OF(key, kind, struct last_offset, member), .unset = UNSET_OMITTED,                   \
							 KNOWN_IF(struct last_offset, known)
#define EDGE(kind, member) FIELD_OF(#member, kind, struct edge_row, member)
#define NODE(kind, member) FIELD_OF(#member, kind, struct node_row, member)

static const struct field last_offset_fields[] = {
	{OFFSET("offset_ns", INTEGER, ns)},
	{OFFSET("error_bound_ns", INTEGER, error_bound_ns)},
	{OFFSET("drift_ppb", REAL, drift_ppb)},
	{0},
};

static const struct field edge_row_fields[] = {
	{EDGE(TEXT, src)},
	{EDGE(TEXT, dst)},
	{EDGE(TEXT, src_port)},
	{EDGE(TEXT, dst_port)},
	{EDGE(INTEGER, outvoted)},
	{EDGE(INTEGER, set_aside)},
	{EDGE(INTEGER, sent)},
	{EDGE(INTEGER, completed)},
	{EDGE(INTEGER, windows)},
	{EDGE(INTEGER, fitted)},
	{EDGE(REAL, incomplete_ratio)},
	{EDGE(INTEGER, min_rtt_ns), .unset = UNSET_OMITTED, KNOWN_IF(struct edge_row, has_rtt)},
	{TABLE_OF(last_offset_fields, struct edge_row, offset)},
	{FIELD_OF("max_wander_rules_bound", FLAG, struct edge_row, wander_rules),
	 .unset = UNSET_OMITTED},
	{EDGE(TEXT, last_problem), .unset = UNSET_OMITTED},
	{0},
};

static const struct field node_row_fields[] = {
	{NODE(TEXT, node)},
	{NODE(INTEGER, solved)},
	{NODE(TEXT, reference), .unset = UNSET_OMITTED},
	{TABLE_OF(last_offset_fields, struct node_row, offset)},
	{0},
};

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

static const struct column score_columns[] = {
	{"OF", "of", CELL_PLAIN},
	{"SCORED", "scored", CELL_PLAIN},
	{"RMS ERROR ns", "rms_error_ns", CELL_PLAIN},
	{"WORST ns", "max_error_ns", CELL_PLAIN},
	{"MISSED", "missed", CELL_PLAIN},
	{0},
};

void
replay_summary_init(struct replay_summary *summary)
{
	*summary = (struct replay_summary){g_ptr_array_new(), g_ptr_array_new(),
					   name_map_create(g_free), name_map_create(g_free)};
}

void
replay_summary_clear(struct replay_summary *summary)
{
	g_ptr_array_unref(summary->edges);
	g_ptr_array_unref(summary->nodes);
	g_hash_table_destroy(summary->edge_by_key);
	g_hash_table_destroy(summary->node_by_name);
}

static struct node_row *
node_row(struct replay_summary *summary, const char *node)
{
	struct node_row *row = g_hash_table_lookup(summary->node_by_name, node);

	if (row == NULL) {
		row = g_new0(struct node_row, 1);
		g_strlcpy(row->node, node, sizeof(row->node));
		g_hash_table_insert(summary->node_by_name, g_strdup(node), row);
		g_ptr_array_add(summary->nodes, row);
	}
	return row;
}

static struct last_offset
last_offset_of(const struct offset *offset)
{
	return (struct last_offset){true, offset->ns, offset_error_bound_ns(offset),
				    round(offset->drift_ppb * 1e3) / 1e3};
}

static void
add_score(struct replay_score *score, const struct offset *offset, const int64_t *true_ns)
{
	double error_ns;

	if (true_ns == NULL) {
		score->unscored++;
		return;
	}
	error_ns = (double)fabsl((long double)offset->ns - *true_ns);
	score->scored++;
	score->missed += *true_ns < offset->lo_ns || *true_ns > offset->hi_ns;
	score->squares_ns2 += error_ns * error_ns;
	score->max_error_ns = MAX(score->max_error_ns, error_ns);
}

void
replay_summary_add_edge(struct replay_summary *summary, const struct edge_record *record,
			const int64_t *true_ns)
{
	struct edge_key key =
		edge_key(record->src, record->src_port, record->dst, record->dst_port);
	struct edge_row *row = g_hash_table_lookup(summary->edge_by_key, key.text);

	if (row == NULL) {
		row = g_new0(struct edge_row, 1);
		g_strlcpy(row->src, record->src, sizeof(row->src));
		g_strlcpy(row->dst, record->dst, sizeof(row->dst));
		g_strlcpy(row->src_port, record->src_port, sizeof(row->src_port));
		g_strlcpy(row->dst_port, record->dst_port, sizeof(row->dst_port));
		row->first_ns = record->start_ns;
		g_hash_table_insert(summary->edge_by_key, g_strdup(key.text), row);
		g_ptr_array_add(summary->edges, row);
		node_row(summary, record->src);
		node_row(summary, record->dst);
	}
	row->sent += record->sent;
	row->completed += record->completed;
	row->windows++;
	row->fitted += record->has_offset;
	row->incomplete_ratio = 1 - (double)row->completed / (double)MAX(row->sent, 1);
	if (record->rtt.known && (!row->has_rtt || record->rtt.min_ns < row->min_rtt_ns))
		row->min_rtt_ns = record->rtt.min_ns;
	row->has_rtt |= record->rtt.known;
	if (record->has_offset) {
		row->offset = last_offset_of(&record->offset);
		add_score(&row->score, &record->offset, true_ns);
		add_score(&summary->score, &record->offset, true_ns);
	} else {
		g_strlcpy(row->last_problem, record->status, sizeof(row->last_problem));
	}

	/* Stamps bound an offset to half a round trip. The rest is for what came between them. */
	row->spacing_ns =
		((double)record->end_ns - (double)row->first_ns) / (double)MAX(row->completed, 2);
	row->wander_rules = row->offset.known && row->has_rtt && row->spacing_ns >= SPARSE_NS &&
			    row->offset.error_bound_ns / 2 > row->min_rtt_ns;
}

void
replay_summary_add_clock(struct replay_summary *summary, const struct clock_record *record,
			 const int64_t *true_ns)
{
	struct node_row *row = node_row(summary, record->node);

	g_strlcpy(row->reference, record->reference, sizeof(row->reference));
	row->solved += record->has_offset;
	if (record->has_offset)
		row->offset = last_offset_of(&record->offset);
	if (record->has_offset && strcmp(record->node, record->reference) != 0) {
		add_score(&row->score, &record->offset, true_ns);
		add_score(&summary->score, &record->offset, true_ns);
	}
}

void
replay_summary_add_verdict(struct replay_summary *summary, const struct verdict_record *record)
{
	struct edge_key key =
		edge_key(record->src, record->src_port, record->dst, record->dst_port);
	struct edge_row *row = g_hash_table_lookup(summary->edge_by_key, key.text);

	if (row == NULL)
		return;
	row->outvoted += strcmp(record->verdict, "outvoted") == 0;
	row->set_aside += strcmp(record->verdict, "set_aside") == 0;
}

void
replay_summary_warn(const struct replay_summary *summary)
{
	const char *first = NULL;
	size_t count = 0;

	for (guint i = 0; i < summary->nodes->len; i++) {
		const struct node_row *row = summary->nodes->pdata[i];

		if (row->solved == 0 && count++ == 0)
			first = row->node;
	}
	if (count > 0)
		log_warning(
			"%zu of %u nodes, %s among them, got no offset from the reference; that "
			"takes a chain of edges whose status is \"ok\" at one time, and so "
			"stamps in both directions",
			count, summary->nodes->len, first);
	for (guint i = 0; i < summary->edges->len; i++) {
		const struct edge_row *row = summary->edges->pdata[i];

		if (!row->wander_rules)
			continue;
		log_warning(
			"--max-wander rules the bound from %s to %s, which is %s on a round trip "
			"of %s: its exchanges are %s apart, and the clocks may wander in between; "
			"lower it if the oscillators are better, or probe more often",
			row->src, row->dst, cell_bound(row->offset.error_bound_ns).text,
			cell_duration(row->min_rtt_ns).text, cell_duration(row->spacing_ns).text);
		break;
	}
}

/* Adds a row's score to it, and to the list of scores for people. It takes over `name`. */
static json_t *
with_score(json_t *row, const struct replay_score *score, json_t *name, json_t *scores)
{
	double rms_ns = sqrt(score->squares_ns2 / (double)MAX(score->scored, 1));
	json_auto_t *figures = OBJECT({"scored", json_integer(score->scored)},
				      {"rms_error_ns", json_real(round(rms_ns * 10) / 10)},
				      {"max_error_ns", json_real(score->max_error_ns)},
				      {"missed", json_integer(score->missed)});

	if (score->scored > 0) {
		json_object_update(row, figures);
		json_array_append(scores, figures);
	}
	json_object_set_new(figures, "of", name);
	return row;
}

void
replay_summary_print(const struct replay_summary *summary, bool as_json, FILE *out)
{
	json_t *edges = json_array(), *nodes = json_array();
	json_auto_t *reply = OBJECT({"edges", edges}, {"nodes", nodes}), *scores = json_array();

	for (guint i = 0; i < summary->edges->len; i++) {
		const struct edge_row *row = summary->edges->pdata[i];
		json_t *name = phrase("edge %s to %s %s", row->src, row->dst, row->src_port);

		json_array_append_new(edges, with_score(fields_to_json(edge_row_fields, row),
							&row->score, name, scores));
	}
	for (guint i = 0; i < summary->nodes->len; i++) {
		const struct node_row *row = summary->nodes->pdata[i];

		json_array_append_new(nodes,
				      with_score(fields_to_json(node_row_fields, row), &row->score,
						 phrase("node %s", row->node), scores));
	}

	if (as_json) {
		reply_print_json(out, reply);
		return;
	}
	table_print(out, edge_columns, edges);
	fputc('\n', out);
	table_print(out, node_columns, nodes);
	if (json_array_size(scores) > 0) {
		fputc('\n', out);
		table_print(out, score_columns, scores);
	}
}
