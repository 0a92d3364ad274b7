/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/saved_matrix.h"

#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "estimate/floors.h"
#include "fabric/map_routes.h"
#include "host/sysfs.h"
#include "journal/journal_reader.h"
#include "matrix/bandwidth_blame.h"
#include "matrix/matrix_doubt.h"
#include "matrix/matrix_routes.h"
#include "matrix/matrix_rows.h"

/* A larger matrix is a sample, and few of its pairs are those whose routes are traced. */
#define ROUTED_HOSTS_MAX 512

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
		/* A low MTU takes every large probe and no small packet. Other loss says nothing.
		 */
		if (path->large_lost[way] > 0 &&
		    (path->lost[way] > 0 || path->large_lost[way] < path->large_sent[way]))
			continue;
		summary.large_sent[way] = path->large_sent[way];
		summary.large_lost[way] = path->large_lost[way];
	}
	return summary;
}

/* How many paths the map has routes for, in either direction. */
static unsigned int
count_routes(const struct fabric_map *map, const struct cell_row *row)
{
	const struct map_pair *pair;
	uint32_t src, dst;

	if (map == NULL || map->pair_count == 0)
		return 0;
	src = map_find_port(map, row->src, row->src_port);
	dst = map_find_port(map, row->dst, row->dst_port);
	pair = map_find_pair(map, src, dst) ?: map_find_pair(map, dst, src);
	return pair != NULL ? pair->path_count : 0;
}

static int64_t
share_of(int64_t total, unsigned int path, unsigned int paths)
{
	return (total + paths - 1 - path) / paths;
}

/* Paths that are alike are not listed. They took turns, so each gets its share of the counts. */
static void
add_alike_paths(struct edge_record *record, const struct matrix_cell *cell, unsigned int paths)
{
	for (unsigned int i = 0; i < paths; i++) {
		struct matrix_path path = {share_of(cell->sent, i, paths),
					   share_of(cell->completed, i, paths), cell->rtt_p50_ns};

		for (int way = 0; way < DIRECTIONS; way++) {
			path.lost[way] = share_of(cell->lost[way], i, paths);
			path.large_sent[way] = share_of(cell->large_sent[way], i, paths);
		}
		record->paths[record->path_count++] = path_summary_of(&path);
	}
}

static void
add_edge(struct evidence *evidence, const struct cell_row *row)
{
	const struct matrix_cell *cell = &row->cell;
	unsigned int routes = count_routes(evidence->map, row);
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
	/* Clean paths clear the links on their routes, and their large probes both ports. */
	if (record.path_count == 0 && routes > 0 && cell->completed > 0)
		add_alike_paths(&record, cell, routes);
	else if (record.path_count == 0 && routes <= 1 &&
		 cell->large_sent[FORWARD] + cell->large_sent[BACKWARD] > 0)
		add_alike_paths(&record, cell, 1);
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

static json_t *
judge(struct evidence *evidence, const struct health_limits *limits)
{
	struct diagnosis diagnosis = {0};
	size_t left_out = matrix_leave_out_untraced(evidence, limits);
	json_t *reply;

	if (diagnose(evidence, limits, &diagnosis) < 0)
		return reply_error("no_memory", "out of memory");
	matrix_doubt_faults(evidence, &diagnosis);
	reply = diagnosis_to_reply(evidence, &diagnosis);
	if (left_out > 0)
		json_array_append_new(
			json_object_get(reply, "notes"),
			phrase("pairs left out, since they have no traced routes and may cross a "
			       "faulty link or switch: %zu",
			       left_out));
	diagnosis_clear(&diagnosis);
	return reply;
}

static size_t
count_untested_ports(const json_t *matrix)
{
	const json_t *port;
	size_t i, count = 0;

	json_array_foreach(json_object_get(matrix, "ports"), i, port)
		count += !text_is(port, "untested", "");
	return count;
}

static void
note_untested(const json_t *matrix, size_t pairs, json_t *notes)
{
	size_t ports = count_untested_ports(matrix);

	if (pairs + ports > 0)
		json_array_append_new(notes, phrase("the bandwidth of %zu pairs and %zu ports is "
						    "untested, and may hide faults",
						    pairs, ports));
}

static int
diagnose_cells(const json_t *matrix, const struct fabric_map *map, struct health_limits limits,
	       size_t counts[PAIR_STATES], json_t **reply, struct error *err)
{
	const json_t *cells = json_object_get(matrix, "cells");
	struct health_limits own = {.max_loss = MAX_LOSS_DEFAULT};
	g_autofree struct cell_row *unstarted = NULL; /* dead pairs that have no figures */
	size_t unstarted_count = 0, kept = 0;
	struct evidence evidence = {map};
	struct bandwidth_blame blame = {0};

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
			bandwidth_blame_free(&blame);
			evidence_free(&evidence);
			return error_set(err, EINVAL, "cell %zu: %s", i + 1, err->text);
		}
		counts[row.state]++;
		bandwidth_blame_add(&blame, &evidence, &row);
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
	*reply = judge(&evidence, &limits);
	bandwidth_blame_lay(&blame, &evidence, json_object_get(matrix, "ports"), *reply);
	bandwidth_blame_free(&blame);
	note_untested(matrix, counts[PAIR_UNTESTED], json_object_get(*reply, "notes"));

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

/* Also counts the cells in each state. */
static int
read_and_diagnose(const json_t *matrix, struct health_limits limits, size_t counts[PAIR_STATES],
		  json_t **reply, struct error *err)
{
	const json_t *saved = json_object_get(matrix, "map");
	struct fabric_map *map = NULL;
	int rc;

	if (saved != NULL && map_restore(saved, &map, err) < 0)
		return error_set(err, EINVAL, "its \"map\": %s", err->text);
	rc = diagnose_cells(matrix, map, limits, counts, reply, err);
	map_unref(map);
	return rc;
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

json_t *
matrix_map_request(const json_t *matrix)
{
	const json_t *hosts = json_object_get(matrix, "hosts"), *item;
	bool flawed = false;
	json_t *nodes;
	size_t i;

	json_array_foreach(json_object_get(matrix, "cells"), i, item)
		flawed |= !text_is(item, "state", "ok") && !text_is(item, "state", "unrouted") &&
			  !text_is(item, "state", "unmeasured") &&
			  !text_is(item, "state", "untested") &&
			  !text_is(item, "state", "low_bandwidth");
	if (!flawed)
		return NULL;
	nodes = json_array();
	if (json_array_size(hosts) <= ROUTED_HOSTS_MAX)
		json_array_foreach(hosts, i, item)
			json_array_append_new(nodes, field_of(item, "node"));
	return OBJECT({"type", json_string("map")}, {"routes_among", nodes});
}

void
matrix_add_map(json_t *matrix, const json_t *reply)
{
	static const char *const kept[] = {"version", "switches", "links", "ports", "routes"};
	struct fabric_map *map;
	struct error err;
	json_t *saved;

	/* A map that cannot be read back must not cost the matrix its verdict. */
	if (json_array_size(json_object_get(reply, "switches")) == 0 ||
	    map_restore(reply, &map, &err) < 0)
		return;
	map_unref(map);
	saved = json_object();
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		json_object_set_new(saved, kept[i], field_of(reply, kept[i]));
	json_object_set_new(matrix, "map", saved);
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
	/* Nor need they show a port without a peer, or one that fails only in an incast. */
	passed &= count_untested_ports(matrix) == 0;
	json_array_foreach(json_object_get(diagnosis, "faults"), i, item)
		passed &= !text_is(item, "kind", "low_bandwidth");
	json_object_set_new(matrix, "v", json_integer(SAVED_MATRIX_VERSION));
	json_object_set_new(matrix, "faults", field_of(diagnosis, "faults"));
	json_object_set_new(matrix, "unexplained", field_of(diagnosis, "unexplained"));
	json_object_set_new(matrix, "passed", json_boolean(passed));
}
