/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/saved_matrix.h"

#include "base/phrase.h"
#include "base/vector.h"
#include "estimate/floors.h"
#include "host/sysfs.h"
#include "journal/journal_reader.h"
#include "matrix/matrix_rows.h"

static struct delay_summary
summary_of(int64_t p50_ns)
{
	return (struct delay_summary){p50_ns != DELAY_UNKNOWN, .p50_ns = p50_ns};
}

static struct path_summary
path_summary_of(const struct matrix_path *path)
{
	struct path_summary summary = {path->sent, path->completed, summary_of(path->rtt_p50_ns)};

	for (int way = 0; way < DIRECTIONS; way++) {
		summary.lost[way] = path->lost[way];
		summary.uncounted[way] = path->uncounted[way];
		summary.large_sent[way] = path->large_sent[way];
		summary.large_lost[way] = path->large_lost[way];
	}
	return summary;
}

static void
add_edge(struct evidence *evidence, const struct cell_row *row)
{
	const struct matrix_cell *cell = &row->cell;
	struct edge_record record = {
		.sent = cell->sent,
		.completed = cell->completed,
		.unconfirmed = cell->unconfirmed,
		.lost = {cell->lost[FORWARD], cell->lost[BACKWARD]},
		.dropped = {cell->dropped[FORWARD], cell->dropped[BACKWARD]},
		.rtt = summary_of(cell->rtt_p50_ns),
		.one_way[FORWARD] = summary_of(cell->one_way_ns),
		.tx_source[FORWARD] = cell->stamps,
		.path_count = MIN(cell->path_count, PATHS_MAX),
	};

	TEXT_COPY(record.src, row->src);
	TEXT_COPY(record.dst, row->dst);
	TEXT_COPY(record.src_port, row->src_port);
	TEXT_COPY(record.dst_port, row->dst_port);
	record.rtt.min_ns = cell->rtt_min_ns;
	record.one_way[BACKWARD].known = record.one_way[FORWARD].known && record.rtt.known;
	record.one_way[BACKWARD].p50_ns = ns_minus(cell->rtt_p50_ns, cell->one_way_ns);
	for (unsigned int i = 0; i < record.path_count; i++)
		record.paths[i] = path_summary_of(&cell->paths[i]);
	/* Paths that are alike are not listed, but their large probes speak for both ports. */
	if (record.path_count == 0 && cell->large_sent[FORWARD] + cell->large_sent[BACKWARD] > 0)
		record.paths[record.path_count++] = path_summary_of(&(struct matrix_path){
			cell->sent, cell->completed, cell->rtt_p50_ns,
			.lost = {cell->lost[FORWARD], cell->lost[BACKWARD]},
			.large_sent = {cell->large_sent[FORWARD], cell->large_sent[BACKWARD]}});
	evidence_add_record(evidence, &record, DELAY_UNKNOWN);
}

static void
add_hosts_and_ports(struct evidence *evidence, const json_t *matrix)
{
	const json_t *item;
	struct error err;
	size_t i;

	json_array_foreach(json_object_get(matrix, "hosts"), i, item) {
		struct host_row host = {"", .error = ""};

		if (fields_read(item, host_row_fields, &host, &err) < 0)
			continue;
		if (host.state == HOST_ERROR)
			evidence_add_silence(evidence, host.node,
					     host.cause_known ? HOST_REFUSES : HOST_SILENT,
					     host.error);
		else
			evidence_add_answer(evidence, host.node, 0);
	}
	json_array_foreach(json_object_get(matrix, "ports"), i, item) {
		struct port_facts facts = {.link = PORT_LINK_UP};

		if (fields_read(item, port_facts_fields, &facts, &err) == 0)
			evidence_add_port(evidence, text_of(item, "node"), &facts);
	}
}

static bool
is_on_silent_host(const struct evidence *evidence, uint32_t port)
{
	return evidence->hosts[evidence->ports[port].host].presence > HOST_ANSWERS;
}

static bool
is_out(struct evidence *evidence, const char *node, const char *name)
{
	uint32_t port = evidence_port(evidence, node, name);

	return evidence->ports[port].outage[0] != '\0' || is_on_silent_host(evidence, port);
}

/* Also counts the cells in each state. */
static int
read_and_diagnose(const json_t *matrix, struct health_limits limits, size_t counts[PAIR_STATES],
		  json_t **reply, struct error *err)
{
	const json_t *cells = json_object_get(matrix, "cells");
	struct health_limits own = {.max_loss = MAX_LOSS_DEFAULT};
	g_autofree struct cell_row *unstarted = NULL; /* dead pairs that have no figures */
	size_t unstarted_count = 0, kept = 0;
	struct evidence evidence = {0};

	if (!json_is_array(cells))
		return error_set(err, EINVAL,
				 "it has no \"cells\"; save one with sonde matrix --json");
	if (fields_read(matrix, health_limits_fields, &own, err) < 0)
		return -EINVAL;
	limits.threshold_ns = limits.threshold_ns > 0 ? limits.threshold_ns : own.threshold_ns;
	limits.max_loss = limits.max_loss >= 0 ? limits.max_loss : own.max_loss;

	add_hosts_and_ports(&evidence, matrix);
	for (size_t i = 0; i < json_array_size(cells); i++) {
		struct cell_row row = {
			.src_port = "",
			.dst_port = "",
			.reason = "",
			.cell = {.rtt_p50_ns = DELAY_UNKNOWN, .one_way_ns = DELAY_UNKNOWN}};

		if (fields_read(json_array_get(cells, i), cell_row_fields, &row, err) < 0) {
			g_free(row.cell.paths);
			evidence_free(&evidence);
			return error_set(err, EINVAL, "cell %zu: %s", i + 1, err->text);
		}
		counts[row.state]++;
		if (row.cell.sent > 0 && row.state != PAIR_UNROUTED && row.state != PAIR_UNMEASURED)
			add_edge(&evidence, &row);
		g_clear_pointer(&row.cell.paths, g_free);
		if (row.cell.sent == 0 && row.state == PAIR_DEAD)
			*APPEND(unstarted, unstarted_count) = row;
	}

	/* A host that dropped out has answered probes before; those would make it look alive. */
	for (size_t i = 0; i < evidence.edge_count; i++)
		if (!is_on_silent_host(&evidence, evidence.edges[i].senders[FORWARD]) &&
		    !is_on_silent_host(&evidence, evidence.edges[i].senders[BACKWARD]))
			evidence.edges[kept++] = evidence.edges[i];
		else
			g_free(evidence.edges[i].figures);
	evidence.edge_count = kept;
	*reply = diagnosis_reply(&evidence, &limits);

	/* Pairs without figures have no part in the diagnosis, so the reply must tell of them. */
	for (size_t i = 0; i < unstarted_count; i++) {
		const struct cell_row *row = &unstarted[i];

		if (is_out(&evidence, row->src, row->src_port) ||
		    is_out(&evidence, row->dst, row->dst_port))
			continue;
		json_array_append_new(
			json_object_get(*reply, "unexplained"),
			OBJECT({"kind", json_string("unanswered")}, {"src", json_string(row->src)},
			       {"src_port", text_or_null(row->src_port)},
			       {"dst", json_string(row->dst)},
			       {"dst_port", text_or_null(row->dst_port)},
			       {"evidence", phrase("it could not start: %s", row->reason)}));
	}
	if (counts[PAIR_UNMEASURED] > 0)
		json_array_append_new(
			json_object_get(*reply, "notes"),
			phrase("%zu of %zu pairs were not measured, and may hide faults",
			       counts[PAIR_UNMEASURED], json_array_size(cells)));
	if (flag_of(json_object_get(matrix, "coverage"), "sampled"))
		json_array_append_new(
			json_object_get(*reply, "notes"),
			phrase("the matrix is %s",
			       text_of(json_object_get(matrix, "coverage"), "summary")));
	evidence_free(&evidence);
	return 0;
}

int
diagnose_matrix(const json_t *matrix, struct health_limits limits, json_t **reply,
		struct error *err)
{
	return read_and_diagnose(matrix, limits, (size_t[PAIR_STATES]){0}, reply, err);
}

void
matrix_join_page(json_t *matrix, json_t *page)
{
	static const char *const paged[] = {"cells", "ports", "findings"};

	for (size_t i = 0; i < ARRAY_SIZE(paged); i++)
		json_array_extend(json_object_get(matrix, paged[i]),
				  json_object_get(page, paged[i]));
	json_object_set_new(matrix, "cursor", field_of(page, "cursor"));
	json_decref(page);
}

void
matrix_add_verdict(json_t *matrix)
{
	size_t counts[PAIR_STATES] = {0}, i;
	json_auto_t *diagnosis = NULL;
	const json_t *item;
	struct error err;
	int rc = read_and_diagnose(matrix, (struct health_limits){.max_loss = -1}, counts,
				   &diagnosis, &err);
	bool passed = rc == 0 && text_is(matrix, "state", "completed") && counts[PAIR_OK] > 0 &&
		      counts[PAIR_OK] + counts[PAIR_UNROUTED] ==
			      json_array_size(json_object_get(matrix, "cells"));

	/* The cells need not show a lost host, since its last pairs may all be unrouted ones. */
	json_array_foreach(json_object_get(matrix, "hosts"), i, item)
		passed &= !text_is(item, "state", "ERROR");
	json_array_foreach(json_object_get(matrix, "findings"), i, item)
		passed &= !text_is(item, "severity", "error");
	json_object_set_new(matrix, "v", json_integer(SAVED_MATRIX_VERSION));
	json_object_set_new(matrix, "faults", field_of(diagnosis, "faults"));
	json_object_set_new(matrix, "unexplained", field_of(diagnosis, "unexplained"));
	json_object_set_new(matrix, "passed", json_boolean(passed));
}
