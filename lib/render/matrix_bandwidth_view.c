/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/matrix_bandwidth_view.h"

#include <glib.h>
#include <math.h>
#include <stdint.h>

#include "base/compare.h"
#include "base/phrase.h"
#include "base/rate_text.h"
#include "render/table.h"

#define SLOWEST_PORTS 16
#define SLOWEST_PAIRS 10
#define REASONS_SHOWN 10

static const char *const port_rates[] = {"sent_gbps", "received_gbps", "incast_gbps", "link_gbps",
					 NULL};
static const char *const pair_rates[] = {"gbps", "alone_gbps", "min_gbps", NULL};

/* Of the first two, which are the measured ones. */
static double
least_rate(const json_t *row, const char *const *rates)
{
	double least = INFINITY;

	for (int i = 0; i < 2; i++)
		if (json_is_number(json_object_get(row, rates[i])))
			least = MIN(least, number_of(row, rates[i]));
	return least;
}

static int
by_rate(const void *left, const void *right, void *rates)
{
	double a = least_rate(*(json_t *const *)left, rates);
	double b = least_rate(*(json_t *const *)right, rates);

	return COMPARE(a, b);
}

/* Copies of the slowest rows, with their rates in words. */
static json_t *
slowest_rows(const json_t *list, const char *const *rates, size_t most)
{
	g_autoptr(GPtrArray) measured = g_ptr_array_new();
	json_t *rows = json_array(), *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (isfinite(least_rate(item, rates)))
			g_ptr_array_add(measured, item);
	g_ptr_array_sort_with_data(measured, by_rate, (void *)rates);
	for (i = 0; i < MIN(measured->len, most); i++) {
		json_t *row = json_copy(measured->pdata[i]);

		for (const char *const *rate = rates; *rate != NULL; rate++)
			if (json_is_number(json_object_get(row, *rate)))
				json_object_set_new(
					row, *rate,
					json_string(rate_text(number_of(row, *rate)).text));
		if (flag_of(row, "cpu_bound"))
			json_object_set_new(row, "bandwidth",
					    phrase("%s, CPU-bound", text_of(row, "bandwidth")));
		json_array_append_new(rows, row);
	}
	return rows;
}

/* The last column is that of an incast. */
static void
print_table(FILE *out, const char *title, struct column *columns, size_t count, bool incast,
	    json_t *rows)
{
	if (!incast)
		columns[count - 2] = (struct column){0};
	if (json_array_size(rows) > 0) {
		fprintf(out, "\n%s\n", title);
		table_print(out, columns, rows);
	}
	json_decref(rows);
}

static void
add_reason(GPtrArray *reasons, GHashTable *seen, char *reason)
{
	if (g_hash_table_contains(seen, reason)) {
		g_free(reason);
		return;
	}
	g_hash_table_add(seen, reason);
	g_ptr_array_add(reasons, reason);
}

/* A reason that lies with one port names it, and so is given once for all its pairs. */
static void
print_untested(FILE *out, const json_t *matrix)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) reasons = g_ptr_array_new();
	const json_t *item;
	size_t i;

	json_array_foreach(json_object_get(matrix, "cells"), i, item)
		if (text_is(item, "bandwidth", "untested"))
			add_reason(reasons, seen, g_strdup(text_of(item, "reason")));
	json_array_foreach(json_object_get(matrix, "ports"), i, item) {
		const char *reason = text_of(item, "untested");

		if (reason[0] != '\0' && !g_hash_table_contains(seen, reason))
			add_reason(reasons, seen,
				   g_strdup_printf("%s %s: %s", text_of(item, "node"),
						   text_of(item, "port"), reason));
	}
	fputs(reasons->len > 0 ? "\n" : "", out);
	for (i = 0; i < MIN(reasons->len, REASONS_SHOWN); i++)
		line_print(out, "Untested: %s.", (const char *)reasons->pdata[i]);
	if (reasons->len > REASONS_SHOWN)
		fprintf(out, "%u more reasons, which --json lists\n", reasons->len - REASONS_SHOWN);
}

void
matrix_print_bandwidth(FILE *out, const json_t *matrix, bool all)
{
	struct column ports[] = {
		{"NODE", "node"},
		{"PORT", "port"},
		{"LINK", "link_gbps"},
		{"SENDS", "sent_gbps"},
		{"RECEIVES", "received_gbps"},
		{"FROM ALL AT ONCE", "incast_gbps"},
		{0},
	};
	struct column pairs[] = {
		{"FROM", "src"},
		{"PORT", "src_port"},
		{"TO", "dst"},
		{"PORT", "dst_port"},
		{"BANDWIDTH", "bandwidth"},
		{"RATE", "gbps"},
		{"LIMIT", "min_gbps"},
		{"LOADED RTT", "loaded_rtt_ns.p50", CELL_DURATION},
		{"P99", "loaded_rtt_ns.p99", CELL_DURATION},
		{"LOSS", "loaded_loss_ratio", CELL_PERCENT},
		{"RATE ALONE", "alone_gbps"},
		{0},
	};
	bool incast = text_is(matrix, "pattern", "incast");

	print_table(out, "The slowest ports, each with its best peer", ports, ARRAY_SIZE(ports),
		    incast,
		    slowest_rows(json_object_get(matrix, "ports"), port_rates,
				 all ? SIZE_MAX : SLOWEST_PORTS));
	print_table(out, "The slowest pairs, and their probes under that load", pairs,
		    ARRAY_SIZE(pairs), incast,
		    slowest_rows(json_object_get(matrix, "cells"), pair_rates,
				 all ? SIZE_MAX : SLOWEST_PAIRS));
	print_untested(out, matrix);
}
