/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/matrix_view.h"

#include <glib.h>

#include "base/compare.h"
#include "base/field.h"
#include "base/log.h"
#include "base/map.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "render/csv_writer.h"
#include "render/diagnosis_view.h"
#include "render/health_view.h"
#include "render/matrix_bandwidth_view.h"
#include "render/table.h"

#define GRID_PORTS_MAX 12
#define HEAT_MAP_HOSTS_MAX 64
#define MARKS_PER_LINE 64
#define MARK_LINES_MAX 32
#define WORST_PAIRS 10
#define WORST_PORTS 10
#define FINDINGS_MAX 20 /* for a fleet that is too large for the heat map */

/* From better to worse. */
enum shade {
	SHADE_ABSENT,
	SHADE_UNROUTED,
	SHADE_OK,
	SHADE_NEAR, /* ok, but over half the threshold */
	SHADE_UNTESTED,
	SHADE_UNMEASURED,
	SHADE_SLOW,
	SHADE_LOW_BANDWIDTH,
	SHADE_MTU,
	SHADE_LOSSY,
	SHADE_DEAD,
	SHADES,
};

static const struct look {
	const char *state, *colour;
	char mark;
} looks[SHADES] = {
	[SHADE_ABSENT] = {"", "", ' '},
	[SHADE_UNROUTED] = {"unrouted", "\033[2m", '-'},
	[SHADE_OK] = {"ok", "\033[32m", '.'},
	[SHADE_NEAR] = {"ok", "\033[33m", ':'},
	[SHADE_UNTESTED] = {"untested", "\033[2m", '?'},
	[SHADE_UNMEASURED] = {"unmeasured", "\033[2m", '?'},
	[SHADE_SLOW] = {"slow", "\033[31m", 'S'},
	[SHADE_LOW_BANDWIDTH] = {"low_bandwidth", "\033[31m", 'B'},
	[SHADE_MTU] = {"mtu", "\033[35m", 'M'},
	[SHADE_LOSSY] = {"lossy", "\033[35m", 'L'},
	[SHADE_DEAD] = {"dead", "\033[1;31m", 'X'},
};

struct shown_port {
	const char *node, *name, *state; /* only a host without ports has no state */
	size_t host;
	size_t counts[SHADES]; /* of the pairs that it is part of */
};

struct ranked {
	json_t *cell;
	enum shade shade;
	size_t src, dst; /* places among the ports */
	double loss_ratio, rtt_ns;
};

/* What the view reads of a cell. */
struct cell_facts {
	const char *src, *src_port, *dst, *dst_port, *state, *reason;
	double loss_ratio;
	struct rtt {
		double p50;
	} rtt_ns;
};

struct view {
	FILE *out;
	bool coloured, has_bandwidth;
	double threshold_ns;
	struct shown_port *ports;
	struct ranked *cells;
	size_t host_count, port_count, cell_count, counts[SHADES];
	int node_width, port_width;
	const char *why_unrouted; /* or NULL */
};

static const struct field port_fields[] = {
	{FIELD_OF("node", TEXT, struct shown_port, node)},
	{FIELD_OF("port", TEXT, struct shown_port, name)},
	{FIELD_OF("state", TEXT, struct shown_port, state)},
	{0},
};

static const struct field view_fields[] = {
	{FIELD_OF("threshold_ns", REAL, struct view, threshold_ns)},
	{ARRAY_OF("ports", port_fields, struct view, ports, port_count)},
	{0},
};

static const struct field rtt_fields[] = {{FIELD_OF("p50", REAL, struct rtt, p50)}, {0}};

#define CELL(member, kind) FIELD_OF(#member, kind, struct cell_facts, member)

static const struct field cell_fields[] = {
	{CELL(src, TEXT)},
	{CELL(src_port, TEXT)},
	{CELL(dst, TEXT)},
	{CELL(dst_port, TEXT)},
	{CELL(state, TEXT)},
	{CELL(reason, TEXT)},
	{CELL(loss_ratio, REAL)},
	{CELL(rtt_ns, OBJECT), .table = rtt_fields},
	{0},
};

static bool
starts_host(const struct view *view, size_t place)
{
	return place == 0 || strcmp(view->ports[place - 1].node, view->ports[place].node) != 0;
}

static size_t
find_port(const struct view *view, const struct groups *by_node, const char *node, const char *name)
{
	const GPtrArray *ports = groups_get(by_node, TEXT_KEY(node));

	for (size_t i = 0; i < ports->len; i++) {
		const struct shown_port *port = ports->pdata[i];

		if (strcmp(port->name, name) == 0)
			return port - view->ports;
	}
	return 0;
}

static void
read_view(struct view *view, const json_t *matrix)
{
	const json_t *cells = json_object_get(matrix, "cells");
	struct groups by_node = {0};
	struct error err;

	fields_read(matrix, view_fields, view, &err);
	for (size_t i = 0; i < view->port_count; i++) {
		view->ports[i].node = view->ports[i].node ?: "";
		view->ports[i].name = view->ports[i].name ?: "";
		groups_add(&by_node, TEXT_KEY(view->ports[i].node), &view->ports[i]);
		view->host_count += starts_host(view, i);
		view->ports[i].host = view->host_count - 1;
		view->node_width = MAX(view->node_width, (int)strlen(view->ports[i].node));
		view->port_width = MAX(view->port_width, (int)strlen(view->ports[i].name));
	}
	view->cell_count = view->port_count > 0 ? json_array_size(cells) : 0;
	view->cells = g_new(struct ranked, view->cell_count + 1);
	for (size_t i = 0; i < view->cell_count; i++) {
		struct cell_facts facts = {"", "", "", "", ""};
		struct ranked *cell = &view->cells[i];

		fields_read(json_array_get(cells, i), cell_fields, &facts, &err);
		*cell = (struct ranked){json_array_get(cells, i),
					.src = find_port(view, &by_node, facts.src, facts.src_port),
					.dst = find_port(view, &by_node, facts.dst, facts.dst_port),
					.loss_ratio = facts.loss_ratio, .rtt_ns = facts.rtt_ns.p50};
		while (cell->shade < SHADE_DEAD &&
		       strcmp(facts.state, looks[cell->shade].state) != 0)
			cell->shade++;
		if (cell->shade == SHADE_OK && cell->rtt_ns > view->threshold_ns / 2)
			cell->shade = SHADE_NEAR;
		if (cell->shade == SHADE_UNROUTED && view->why_unrouted == NULL)
			view->why_unrouted = facts.reason;
		view->counts[cell->shade]++;
		view->ports[cell->src].counts[cell->shade]++;
		view->ports[cell->dst].counts[cell->shade]++;
	}
	groups_clear(&by_node);
}

static void
print_name(const struct view *view, const char *name, int width)
{
	char safe[NODE_NAME_SIZE];

	snprintf(safe, sizeof(safe), "%s", name);
	log_defuse(safe);
	fprintf(view->out, "%-*s ", width, safe);
}

static void
paint(const struct view *view, enum shade shade, int width, const char *text)
{
	bool coloured = view->coloured && shade != SHADE_ABSENT;

	fprintf(view->out, "%s%*s%s", coloured ? looks[shade].colour : "", width, text,
		coloured ? "\033[0m" : "");
}

static void
print_grid(const struct view *view)
{
	struct ranked grid[GRID_PORTS_MAX][GRID_PORTS_MAX] = {0};

	for (size_t i = 0; i < view->cell_count; i++)
		grid[view->cells[i].src][view->cells[i].dst] = view->cells[i];
	fprintf(view->out, "Median round trip in us, from each row's port to each column's\n%*s",
		view->node_width + view->port_width + 4, "");
	for (size_t dst = 0; dst < view->port_count; dst++)
		fprintf(view->out, "%8zu", dst + 1);
	for (size_t src = 0; src < view->port_count; src++) {
		fputc('\n', view->out);
		print_name(view, starts_host(view, src) ? view->ports[src].node : "",
			   view->node_width);
		print_name(view, view->ports[src].name, view->port_width);
		fprintf(view->out, "%2zu ", src + 1);
		for (size_t dst = 0; dst < view->port_count; dst++) {
			const struct ranked *cell = &grid[src][dst];
			char text[32], mark = looks[cell->shade].mark;

			if (cell->shade == SHADE_DEAD)
				snprintf(text, sizeof(text), "dead ");
			else if (cell->rtt_ns == 0)
				snprintf(text, sizeof(text), "%c ", mark);
			else
				snprintf(text, sizeof(text), "%.*f%c", cell->rtt_ns < 1e6,
					 cell->rtt_ns / 1e3,
					 cell->shade >= SHADE_SLOW ? mark : ' ');
			paint(view, cell->shade, 8, text);
		}
	}
	fprintf(view->out,
		"\nS slow, %sM loses large packets, L lossy, - not routed, ? not measured\n",
		view->has_bandwidth ? "B low bandwidth, " : "");
}

static void
print_mark(const struct view *view, enum shade shade)
{
	paint(view, shade, 1, (char[]){looks[shade].mark, '\0'});
}

/* The median of its routed pairs, so that a port does not take on the colour of one bad peer. */
static enum shade
typical_shade(const struct shown_port *port)
{
	const size_t *counts = port->counts;
	size_t routed = 0, so_far = 0;
	enum shade shade;

	/* A sample has no pairs for a port that is closed, or for a host that never answered. */
	if (port->state == NULL || strcmp(port->state, "down") == 0)
		return SHADE_DEAD;
	for (shade = SHADE_OK; shade < SHADES; shade++)
		routed += counts[shade];
	for (shade = SHADE_DEAD; shade > SHADE_OK; shade--) {
		so_far += counts[shade];
		if (2 * so_far > routed)
			break;
	}
	return routed > 0 ? shade : SHADE_ABSENT;
}

static void
print_legend(const struct view *view)
{
	fprintf(view->out,
		"\n. ok, : over half the threshold, S slow, %sM loses large packets, L lossy, X "
		"dead, - not routed, ? not measured\n",
		view->has_bandwidth ? "B low bandwidth, " : "");
}

static void
print_heat_map(const struct view *view)
{
	struct shown_port *ports = view->ports;
	size_t host_count = view->host_count;
	g_autofree uint8_t *worst = g_malloc0_n(host_count, host_count);

	FOR_EACH(cell, view->cells, view->cell_count) {
		uint8_t *square =
			&worst[ports[cell->src].host * host_count + ports[cell->dst].host];

		*square = MAX(*square, cell->shade);
	}
	fprintf(view->out,
		"The worst pair from each row's host to each column's, then each of its ports\n%*s",
		view->node_width + 6, "");
	for (size_t host = 0; host < host_count; host += 8)
		fprintf(view->out, "%-9zu", host + 1);
	for (size_t place = 0; place < view->port_count; place++) {
		if (starts_host(view, place)) {
			fputc('\n', view->out);
			print_name(view, view->ports[place].node, view->node_width);
			fprintf(view->out, "%4zu", ports[place].host + 1);
			for (size_t dst = 0; dst < host_count; dst++) {
				fputs(dst % 8 == 0 ? " " : "", view->out);
				print_mark(view, worst[ports[place].host * host_count + dst]);
			}
			fputs(" | ", view->out);
		}
		print_mark(view, typical_shade(&ports[place]));
	}
	print_legend(view);
}

static void
print_host_marks(const struct view *view)
{
	size_t hosts_per_mark = (view->host_count - 1) / (MARKS_PER_LINE * MARK_LINES_MAX) + 1;
	const struct shown_port *port = view->ports, *end = port + view->port_count;

	if (hosts_per_mark == 1)
		fputs("A mark for each host", view->out);
	else
		fprintf(view->out, "A mark for every %zu hosts", hosts_per_mark);
	fputs(": the median pair of the worst port. A line names its first host", view->out);
	for (size_t mark = 0; port < end; mark++) {
		enum shade worst = SHADE_ABSENT;

		if (mark % MARKS_PER_LINE == 0) {
			fputc('\n', view->out);
			print_name(view, port->node, view->node_width);
		}
		for (; port < end && port->host / hosts_per_mark == mark; port++)
			worst = MAX(worst, typical_shade(port));
		fputs(mark % 8 == 0 ? " " : "", view->out);
		print_mark(view, worst == SHADE_ABSENT ? SHADE_UNMEASURED : worst);
	}
	print_legend(view);
}

static size_t
count_pairs(const struct shown_port *port, enum shade from)
{
	size_t count = 0;

	for (enum shade shade = from; shade < SHADES; shade++)
		count += port->counts[shade];
	return count;
}

static int
by_bad_pairs(const void *left, const void *right)
{
	size_t a = count_pairs(*(const struct shown_port *const *)left, SHADE_SLOW);
	size_t b = count_pairs(*(const struct shown_port *const *)right, SHADE_SLOW);

	return COMPARE(b, a);
}

/* A bad port stands out here from its peers, each of which has it as its one bad peer. */
static void
print_worst_ports(const struct view *view)
{
	const struct column columns[] = {
		{"NODE", "node", CELL_PLAIN},
		{"PORT", "port", CELL_PLAIN},
		{"ROUTED PAIRS", "pairs", CELL_PLAIN},
		{"DEAD", "dead", CELL_PLAIN},
		{"LOSSY", "lossy", CELL_PLAIN},
		{"MTU", "mtu", CELL_PLAIN},
		{"SLOW", "slow", CELL_PLAIN},
		{view->has_bandwidth ? "LOW BANDWIDTH" : NULL, "low_bandwidth", CELL_PLAIN},
		{0},
	};
	g_autoptr(GPtrArray) ports = g_ptr_array_new();
	json_auto_t *rows = json_array();

	for (size_t i = 0; i < view->port_count; i++)
		if (count_pairs(&view->ports[i], SHADE_SLOW) > 0)
			g_ptr_array_add(ports, &view->ports[i]);
	if (ports->len == 0)
		return;
	g_ptr_array_sort(ports, by_bad_pairs);
	for (size_t i = 0; i < MIN(ports->len, WORST_PORTS); i++) {
		const struct shown_port *port = ports->pdata[i];
		json_t *row = OBJECT({"node", text_or_null(port->node)},
				     {"port", text_or_null(port->name)},
				     {"pairs", json_integer(count_pairs(port, SHADE_OK))});

		for (enum shade shade = SHADE_SLOW; shade < SHADES; shade++)
			json_object_set_new(row, looks[shade].state,
					    json_integer(port->counts[shade]));
		json_array_append_new(rows, row);
	}
	fputs("\nThe ports with the most bad pairs\n", view->out);
	table_print(view->out, columns, rows);
}

/* Errors come first, so those that are cut off matter least. One about the whole fleet stays. */
static void
print_findings(const struct view *view, const json_t *findings)
{
	size_t count = json_array_size(findings);
	size_t most = view->host_count > HEAT_MAP_HOSTS_MAX ? MIN(count, FINDINGS_MAX) : count;
	json_auto_t *shown = json_array();

	for (size_t i = 0; i < count; i++)
		if (i < most || text_is(json_array_get(findings, i), "node", ""))
			json_array_append(shown, json_array_get(findings, i));
	findings_print(view->out, shown);
	if (count > json_array_size(shown))
		fprintf(view->out, "%zu more findings, which --json lists\n",
			count - json_array_size(shown));
}

static int
compare_badness(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->shade != b->shade)
		return (int)b->shade - (int)a->shade;
	return COMPARE(b->loss_ratio, a->loss_ratio) ?: COMPARE(b->rtt_ns, a->rtt_ns);
}

static void
print_pairs(const struct view *view, bool every_pair)
{
	static const struct column columns[] = {
		{"FROM", "src", CELL_PLAIN},
		{"PORT", "src_port", CELL_PLAIN},
		{"TO", "dst", CELL_PLAIN},
		{"PORT", "dst_port", CELL_PLAIN},
		{"STATE", "state", CELL_PLAIN},
		{"RTT MIN", "rtt_ns.min", CELL_DURATION},
		{"MEDIAN", "rtt_ns.p50", CELL_DURATION},
		{"P99", "rtt_ns.p99", CELL_DURATION},
		{"LOSS", "loss_ratio", CELL_PERCENT},
		{"ONE WAY ns", "one_way_ns", CELL_PLAIN},
		{"+/-", "one_way_doubt_ns", CELL_BOUND},
		{0},
	};
	json_auto_t *rows = json_array();

	if (!every_pair)
		qsort(view->cells, view->cell_count, sizeof(*view->cells), compare_badness);
	FOR_EACH(cell, view->cells, view->cell_count)
		if (every_pair || (json_array_size(rows) < WORST_PAIRS && cell->shade >= SHADE_OK &&
				   cell->shade != SHADE_UNMEASURED))
			json_array_append(rows, cell->cell);
	fputs(every_pair ? "\n" : "\nThe worst pairs\n", view->out);
	table_print(view->out, columns, rows);
}

void
matrix_print(FILE *out, const json_t *matrix, bool every_pair)
{
	struct view view = {out, colour_allowed(out), json_object_get(matrix, "bandwidth") != NULL};

	read_view(&view, matrix);
	if (view.port_count <= GRID_PORTS_MAX) {
		print_grid(&view);
	} else if (view.host_count <= HEAT_MAP_HOSTS_MAX) {
		print_heat_map(&view);
	} else {
		print_host_marks(&view);
		print_worst_ports(&view);
	}
	print_pairs(&view, every_pair);
	if (view.has_bandwidth)
		matrix_print_bandwidth(out, matrix, every_pair);

	fputc('\n', out);
	print_findings(&view, json_object_get(matrix, "findings"));
	faults_print(out, matrix);
	/* Unrouted pairs are not among the worst, so nothing else would show this. */
	if (view.why_unrouted != NULL)
		line_print(out, "Not routed: %s.", view.why_unrouted);
	if (json_object_get(matrix, "coverage") != NULL)
		line_print(out, "Coverage: %s.", reply_text(matrix, "coverage.summary"));
	fprintf(out, "%s: %zu of %zu pairs ok against %s",
		flag_of(matrix, "passed") ? "Passed" : "Not passed",
		view.counts[SHADE_OK] + view.counts[SHADE_NEAR], view.cell_count,
		cell_duration(view.threshold_ns).text);
	if (view.has_bandwidth)
		fprintf(out, ", %.3g%% of the link's rate and %.3g%% of the peers'",
			100 * json_number_value(reply_field(matrix, "bandwidth.min_link_ratio")),
			100 * json_number_value(reply_field(matrix, "bandwidth.min_peer_ratio")));
	for (enum shade shade = SHADE_DEAD; shade > SHADE_ABSENT; shade--)
		if (view.counts[shade] > 0 && shade != SHADE_OK && shade != SHADE_NEAR)
			fprintf(out, ", %zu %s", view.counts[shade], looks[shade].state);
	line_print(out, " (%s, %.1f s).", text_of(matrix, "state"),
		   number_of(matrix, "elapsed_ns") / 1e9);

	fields_free(view_fields, &view);
	g_free(view.cells);
}

void
matrix_print_csv(FILE *out, const json_t *matrix)
{
	const char *fields[] = {"src",
				"src_port",
				"dst",
				"dst_port",
				"state",
				"sent",
				"completed",
				"loss_ratio",
				"rtt_ns.min",
				"rtt_ns.p50",
				"rtt_ns.p99",
				"rtt_ns.max",
				"one_way_ns",
				"one_way_doubt_ns",
				"stamps",
				"reason",
				"bandwidth",
				"gbps",
				"alone_gbps",
				"min_gbps",
				"loaded_rtt_ns.p50",
				"loaded_rtt_ns.p99",
				"loaded_loss_ratio",
				NULL};
	const json_t *cell;
	size_t i;

	/* Without a bandwidth test, the row ends before its columns. */
	for (i = 0; fields[i] != NULL; i++)
		if (strcmp(fields[i], "bandwidth") == 0 &&
		    json_object_get(matrix, fields[i]) == NULL)
			fields[i] = NULL;
	csv_print_header(out, fields);
	json_array_foreach(json_object_get(matrix, "cells"), i, cell)
		csv_print_row(out, fields, cell);
}
