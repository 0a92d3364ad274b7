/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/matrix_view.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/phrase.h"
#include "render/csv_writer.h"
#include "render/diagnosis_view.h"
#include "render/health_view.h"
#include "render/table.h"

#define GRID_PORTS_MAX 12
#define WORST_PAIRS 10

/* From better to worse. */
enum shade {
	SHADE_ABSENT,
	SHADE_UNROUTED,
	SHADE_OK,
	SHADE_NEAR, /* ok, but over half the threshold */
	SHADE_UNMEASURED,
	SHADE_SLOW,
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
	[SHADE_UNMEASURED] = {"unmeasured", "\033[2m", '?'},
	[SHADE_SLOW] = {"slow", "\033[31m", 'S'},
	[SHADE_LOSSY] = {"lossy", "\033[35m", 'L'},
	[SHADE_DEAD] = {"dead", "\033[1;31m", 'X'},
};

struct ranked {
	json_t *cell;
	enum shade shade;
	size_t src, dst; /* places among the ports */
	double loss_ratio, rtt_ns;
};

struct view {
	FILE *out;
	bool coloured;
	const json_t *ports;
	struct ranked *cells;
	size_t port_count, cell_count, counts[SHADES];
	int node_width, port_width;
};

static const json_t *
port_at(const struct view *view, size_t place)
{
	return json_array_get(view->ports, place);
}

static bool
starts_host(const struct view *view, size_t place)
{
	return place == 0 ||
	       !text_is(port_at(view, place - 1), "node", text_of(port_at(view, place), "node"));
}

/* Cells come in the order of their ports, so a search that starts at the last hit is short. */
static size_t
find_port(const struct view *view, size_t from, const char *node, const char *name)
{
	for (size_t i = 0; i < view->port_count; i++) {
		const json_t *port = port_at(view, (from + i) % view->port_count);

		if (text_is(port, "node", node) && text_is(port, "port", name))
			return (from + i) % view->port_count;
	}
	return 0;
}

static void
read_cells(struct view *view, const json_t *matrix)
{
	struct ranked last = {0};

	for (size_t i = 0; i < view->cell_count; i++) {
		json_t *cell = json_array_get(json_object_get(matrix, "cells"), i);

		last = (struct ranked){
			.cell = cell,
			.src = find_port(view, last.src, text_of(cell, "src"),
					 text_of(cell, "src_port")),
			.dst = find_port(view, last.dst, text_of(cell, "dst"),
					 text_of(cell, "dst_port")),
			.loss_ratio = number_of(cell, "loss_ratio"),
			.rtt_ns = number_of(json_object_get(cell, "rtt_ns"), "p50"),
		};
		while (last.shade < SHADE_DEAD && !text_is(cell, "state", looks[last.shade].state))
			last.shade++;
		if (last.shade == SHADE_OK && last.rtt_ns > number_of(matrix, "threshold_ns") / 2)
			last.shade = SHADE_NEAR;
		view->counts[last.shade]++;
		view->cells[i] = last;
	}
	for (size_t i = 0; i < view->port_count; i++) {
		view->node_width =
			MAX(view->node_width, (int)strlen(text_of(port_at(view, i), "node")));
		view->port_width =
			MAX(view->port_width, (int)strlen(text_of(port_at(view, i), "port")));
	}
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
print_grid_cell(const struct view *view, const struct ranked *cell)
{
	char text[32];

	if (cell->shade == SHADE_DEAD)
		snprintf(text, sizeof(text), "dead ");
	else if (cell->rtt_ns == 0)
		snprintf(text, sizeof(text), "%c ", looks[cell->shade].mark);
	else
		snprintf(text, sizeof(text), "%.*f%c", cell->rtt_ns < 1e6, cell->rtt_ns / 1e3,
			 cell->shade >= SHADE_SLOW ? looks[cell->shade].mark : ' ');
	paint(view, cell->shade, 8, text);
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
		print_name(view, starts_host(view, src) ? text_of(port_at(view, src), "node") : "",
			   view->node_width);
		print_name(view, text_of(port_at(view, src), "port"), view->port_width);
		fprintf(view->out, "%2zu ", src + 1);
		for (size_t dst = 0; dst < view->port_count; dst++)
			print_grid_cell(view, &grid[src][dst]);
	}
	fputs("\nS slow, L lossy, - not routed, ? not measured\n", view->out);
}

static void
print_mark(const struct view *view, enum shade shade)
{
	paint(view, shade, 1, (char[]){looks[shade].mark, '\0'});
}

/* The median of its routed pairs, so that a port does not take on the colour of one bad peer. */
static enum shade
typical_shade(const size_t counts[SHADES])
{
	size_t routed = 0, so_far = 0;
	enum shade shade;

	for (shade = SHADE_OK; shade < SHADES; shade++)
		routed += counts[shade];
	for (shade = SHADE_DEAD; shade > SHADE_OK; shade--) {
		so_far += counts[shade];
		if (2 * so_far > routed)
			break;
	}
	return routed > 0 ? shade : SHADE_ABSENT;
}

struct port_heat {
	size_t host;
	size_t counts[SHADES];
};

static void
print_heat_rows(const struct view *view, const struct port_heat *ports, const uint8_t *worst,
		size_t host_count)
{
	fprintf(view->out,
		"The worst pair from each row's host to each column's, then each of its ports\n%*s",
		view->node_width + 6, "");
	for (size_t host = 0; host < host_count; host += 8)
		fprintf(view->out, "%-9zu", host + 1);
	for (size_t place = 0; place < view->port_count; place++) {
		if (starts_host(view, place)) {
			fputc('\n', view->out);
			print_name(view, text_of(port_at(view, place), "node"), view->node_width);
			fprintf(view->out, "%4zu", ports[place].host + 1);
			for (size_t dst = 0; dst < host_count; dst++) {
				fputs(dst % 8 == 0 ? " " : "", view->out);
				print_mark(view, worst[ports[place].host * host_count + dst]);
			}
			fputs(" | ", view->out);
		}
		print_mark(view, typical_shade(ports[place].counts));
	}
	fputs("\n. ok, : over half the threshold, S slow, L lossy, X dead, - not routed, ? not "
	      "measured\n",
	      view->out);
}

static void
print_heat_map(const struct view *view)
{
	struct port_heat *ports = calloc(view->port_count, sizeof(*ports));
	size_t host_count = 0;
	uint8_t *worst;

	if (ports == NULL)
		return;
	for (size_t place = 0; place < view->port_count; place++) {
		host_count += starts_host(view, place);
		ports[place].host = host_count - 1;
	}
	worst = calloc(host_count, host_count);
	for (size_t i = 0; worst != NULL && i < view->cell_count; i++) {
		const struct ranked *cell = &view->cells[i];
		uint8_t *square =
			&worst[ports[cell->src].host * host_count + ports[cell->dst].host];

		*square = MAX(*square, cell->shade);
		ports[cell->src].counts[cell->shade]++;
		ports[cell->dst].counts[cell->shade]++;
	}
	if (worst != NULL)
		print_heat_rows(view, ports, worst, host_count);
	free(worst);
	free(ports);
}

static int
compare_badness(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->shade != b->shade)
		return (int)b->shade - (int)a->shade;
	if (a->loss_ratio != b->loss_ratio)
		return a->loss_ratio < b->loss_ratio ? 1 : -1;
	return (a->rtt_ns < b->rtt_ns) - (a->rtt_ns > b->rtt_ns);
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
	json_t *rows = json_array();

	if (!every_pair)
		qsort(view->cells, view->cell_count, sizeof(*view->cells), compare_badness);
	for (const struct ranked *cell = view->cells; cell < view->cells + view->cell_count; cell++)
		if (every_pair || (json_array_size(rows) < WORST_PAIRS && cell->shade >= SHADE_OK &&
				   cell->shade != SHADE_UNMEASURED))
			json_array_append(rows, cell->cell);
	fputs(every_pair ? "\n" : "\nThe worst pairs\n", view->out);
	table_print(view->out, columns, rows);
	json_decref(rows);
}

/* Unrouted pairs are not among the worst, so nothing else would show this. */
static void
print_why_unrouted(const struct view *view)
{
	for (size_t i = 0; i < view->cell_count; i++) {
		const char *reason = text_of(view->cells[i].cell, "reason");

		if (view->cells[i].shade == SHADE_UNROUTED && reason[0] != '\0') {
			line_print(view->out, "Not routed: %s.", reason);
			return;
		}
	}
}

static void
print_verdict(const struct view *view, const json_t *matrix)
{
	fputc('\n', view->out);
	findings_print(view->out, json_object_get(matrix, "findings"));
	faults_print(view->out, matrix);
	print_why_unrouted(view);
	fprintf(view->out, "%s: %zu of %zu pairs ok against %s",
		flag_of(matrix, "passed") ? "Passed" : "Not passed",
		view->counts[SHADE_OK] + view->counts[SHADE_NEAR], view->cell_count,
		cell_duration(number_of(matrix, "threshold_ns")).text);
	for (enum shade shade = SHADE_DEAD; shade > SHADE_ABSENT; shade--)
		if (view->counts[shade] > 0 && shade != SHADE_OK && shade != SHADE_NEAR)
			fprintf(view->out, ", %zu %s", view->counts[shade], looks[shade].state);
	line_print(view->out, " (%s, %.1f s).", text_of(matrix, "state"),
		   number_of(matrix, "elapsed_ns") / 1e9);
}

void
matrix_print(FILE *out, const json_t *matrix, bool every_pair)
{
	struct view view = {.out = out,
			    .coloured = colour_allowed(out),
			    .ports = json_object_get(matrix, "ports"),
			    .cell_count = json_array_size(json_object_get(matrix, "cells"))};

	view.port_count = json_array_size(view.ports);
	view.cells = calloc(view.cell_count + 1, sizeof(*view.cells));
	if (view.cells == NULL)
		return;
	read_cells(&view, matrix);
	if (view.port_count <= GRID_PORTS_MAX)
		print_grid(&view);
	else
		print_heat_map(&view);
	print_pairs(&view, every_pair);
	print_verdict(&view, matrix);
	free(view.cells);
}

void
matrix_print_csv(FILE *out, const json_t *matrix)
{
	static const char *const fields[] = {
		"src",        "src_port",   "dst",        "dst_port",         "state",
		"sent",       "completed",  "loss_ratio", "rtt_ns.min",       "rtt_ns.p50",
		"rtt_ns.p99", "rtt_ns.max", "one_way_ns", "one_way_doubt_ns", "stamps",
		"reason",     NULL};
	const json_t *cell;
	size_t i;

	csv_print_header(out, fields);
	json_array_foreach(json_object_get(matrix, "cells"), i, cell)
		csv_print_row(out, fields, cell);
}
