/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/saved_matrix.h"

#include "base/phrase.h"
#include "base/vector.h"
#include "estimate/floors.h"
#include "host/sysfs.h"
#include "journal/journal_reader.h"
#include "matrix/matrix_rows.h"

/* What a pass over a matrix's hosts, ports and cells has found. */
struct reading {
	struct evidence evidence;
	size_t counts[PAIR_UNMEASURED + 1], cell_count, lost_hosts;
	struct cell_row *unstarted; /* dead pairs that have no figures; a vector */
	size_t unstarted_count;
};

static void
read_hosts(struct reading *reading, const json_t *matrix)
{
	const json_t *item;
	struct error err;
	size_t i;

	json_array_foreach(json_object_get(matrix, "hosts"), i, item) {
		struct host_row host = {"", .error = ""};

		if (fields_read(item, host_row_fields, &host, &err) < 0)
			continue;
		reading->lost_hosts += host.state == HOST_ERROR;
		if (host.state == HOST_ERROR)
			evidence_add_silence(&reading->evidence, host.node,
					     host.cause_known ? HOST_REFUSES : HOST_SILENT,
					     host.error);
		else
			evidence_add_answer(&reading->evidence, host.node, 0);
	}
	json_array_foreach(json_object_get(matrix, "ports"), i, item) {
		struct port_facts facts = {.link = PORT_LINK_UP};

		if (fields_read(item, port_facts_fields, &facts, &err) == 0)
			evidence_add_port(&reading->evidence, text_of(item, "node"), &facts);
	}
}

static struct delay_summary
summary_of(int64_t p50_ns)
{
	return (struct delay_summary){p50_ns != DELAY_UNKNOWN, .p50_ns = p50_ns};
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
		record.paths[i] =
			(struct path_summary){cell->paths[i].sent, cell->paths[i].completed,
					      summary_of(cell->paths[i].rtt_ns)};
	evidence_add_record(evidence, &record, DELAY_UNKNOWN);
}

static int
read_cell(struct reading *reading, const json_t *json, struct error *err)
{
	struct cell_row row = {.src_port = "",
			       .dst_port = "",
			       .reason = "",
			       .cell = {.rtt_p50_ns = DELAY_UNKNOWN, .one_way_ns = DELAY_UNKNOWN}};
	int rc = fields_read(json, cell_row_fields, &row, err);

	reading->cell_count++;
	reading->counts[row.state]++;
	if (rc < 0)
		error_set(err, EINVAL, "cell %zu: %s", reading->cell_count, err->text);
	else if (row.cell.sent > 0 && row.state != PAIR_UNROUTED && row.state != PAIR_UNMEASURED)
		add_edge(&reading->evidence, &row);
	g_clear_pointer(&row.cell.paths, g_free);
	if (row.cell.sent == 0 && row.state == PAIR_DEAD)
		*APPEND(reading->unstarted, reading->unstarted_count) = row;
	return rc;
}

/* A host that dropped out has answered probes before; those would make it look alive. */
static void
forget_edges_of_silent_hosts(struct evidence *evidence)
{
	size_t kept = 0;

	for (size_t i = 0; i < evidence->edge_count; i++) {
		const uint32_t *ends = evidence->edges[i].senders;

		if (evidence->hosts[evidence->ports[ends[FORWARD]].host].silence[0] == '\0' &&
		    evidence->hosts[evidence->ports[ends[BACKWARD]].host].silence[0] == '\0')
			evidence->edges[kept++] = evidence->edges[i];
	}
	evidence->edge_count = kept;
}

static bool
is_out(struct evidence *evidence, const char *node, const char *name)
{
	uint32_t port = evidence_port(evidence, node, name);

	return evidence->ports[port].outage[0] != '\0' ||
	       evidence->hosts[evidence->ports[port].host].presence > HOST_ANSWERS;
}

/* Pairs without figures have no part in the diagnosis, so the reply must tell of them. */
static void
add_gaps(struct reading *reading, json_t *reply)
{
	size_t unmeasured = reading->counts[PAIR_UNMEASURED];

	for (size_t i = 0; i < reading->unstarted_count; i++) {
		const struct cell_row *row = &reading->unstarted[i];

		if (is_out(&reading->evidence, row->src, row->src_port) ||
		    is_out(&reading->evidence, row->dst, row->dst_port))
			continue;
		json_array_append_new(
			json_object_get(reply, "unexplained"),
			OBJECT({"kind", json_string("unanswered")}, {"src", json_string(row->src)},
			       {"src_port", text_or_null(row->src_port)},
			       {"dst", json_string(row->dst)},
			       {"dst_port", text_or_null(row->dst_port)},
			       {"evidence", phrase("it could not start: %s", row->reason)}));
	}
	if (unmeasured > 0)
		json_array_append_new(
			json_object_get(reply, "notes"),
			phrase("%zu of %zu pairs were not measured, and may hide faults",
			       unmeasured, reading->cell_count));
}

/* Of the reading, only the counts are left afterwards. */
static int
read_and_diagnose(struct reading *reading, const json_t *matrix, struct health_limits limits,
		  json_t **reply, struct error *err)
{
	const json_t *cells = json_object_get(matrix, "cells");
	struct health_limits own = {.max_loss = MAX_LOSS_DEFAULT};
	int rc = 0;

	if (!json_is_array(cells))
		return error_set(err, EINVAL,
				 "it has no \"cells\"; save one with sonde matrix --json");
	if (health_limits_read(matrix, &own, err) < 0)
		return -EINVAL;
	limits.threshold_ns = limits.threshold_ns > 0 ? limits.threshold_ns : own.threshold_ns;
	limits.max_loss = limits.max_loss >= 0 ? limits.max_loss : own.max_loss;
	read_hosts(reading, matrix);
	for (size_t i = 0; i < json_array_size(cells) && rc == 0; i++)
		rc = read_cell(reading, json_array_get(cells, i), err);
	if (rc == 0) {
		forget_edges_of_silent_hosts(&reading->evidence);
		*reply = diagnosis_reply(&reading->evidence, &limits);
		add_gaps(reading, *reply);
	}
	evidence_free(&reading->evidence);
	g_free(reading->unstarted);
	return rc;
}

int
diagnose_matrix(const json_t *matrix, struct health_limits limits, json_t **reply,
		struct error *err)
{
	return read_and_diagnose(&(struct reading){0}, matrix, limits, reply, err);
}

void
matrix_add_verdict(json_t *matrix)
{
	struct reading reading = {0};
	json_t *diagnosis = NULL, *finding;
	struct error err;
	size_t i;
	int rc = read_and_diagnose(&reading, matrix, (struct health_limits){.max_loss = -1},
				   &diagnosis, &err);
	size_t ok = reading.counts[PAIR_OK];
	/* Lost hosts count apart, since a lost host's last pairs may all be unrouted ones. */
	bool passed = rc == 0 && text_is(matrix, "state", "completed") && reading.lost_hosts == 0 &&
		      ok > 0 && ok + reading.counts[PAIR_UNROUTED] == reading.cell_count;

	json_array_foreach(json_object_get(matrix, "findings"), i, finding)
		passed &= !text_is(finding, "severity", "error");
	json_object_set_new(matrix, "v", json_integer(SAVED_MATRIX_VERSION));
	json_object_set_new(matrix, "faults", field_of(diagnosis, "faults"));
	json_object_set_new(matrix, "unexplained", field_of(diagnosis, "unexplained"));
	json_object_set_new(matrix, "passed", json_boolean(passed));
	json_decref(diagnosis);
}
