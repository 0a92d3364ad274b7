/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/stragglers_view.h"

#include <glib.h>

#include "base/phrase.h"
#include "render/diagnosis_view.h"
#include "render/table.h"

#define RANKS_SHOWN 16
#define COLLECTIVES_SHOWN 5

static const struct column rank_columns[] = {
	{"RANK", "rank", CELL_PLAIN},
	{"NODE", "node", CELL_PLAIN},
	{"TIMES LAST", "times_last", CELL_PLAIN},
	{"DELAY", "delay_caused_ns", CELL_DURATION},
	{"OF THAT INHERITED", "delay_inherited_ns", CELL_DURATION},
	{0},
};

static const struct column collective_columns[] = {
	{"COSTLIEST", "name", CELL_PLAIN},          {"GROUP", "group", CELL_PLAIN},
	{"NUMBER", "number", CELL_PLAIN},           {"LAST RANK", "last_rank", CELL_PLAIN},
	{"DELAY", "delay_ns", CELL_DURATION},       {"+/-", "error_bound_ns", CELL_BOUND},
	{"TRANSFER", "transfer_ns", CELL_DURATION}, {"USUALLY", "usual_transfer_ns", CELL_DURATION},
	{"VERDICT", "verdict", CELL_PLAIN},         {0},
};

void
stragglers_keep_costliest(json_t *kept, json_t *collective)
{
	double cost_ns = number_of(collective, "cost_ns");
	size_t place = json_array_size(kept);

	while (place > 0 && cost_ns > number_of(json_array_get(kept, place - 1), "cost_ns"))
		place--;
	if (cost_ns > 0)
		json_array_insert(kept, place, collective);
	json_array_remove(kept, COLLECTIVES_SHOWN);
	json_decref(collective);
}

static void
print_ranks(FILE *out, const json_t *ranks)
{
	json_auto_t *shown = json_array();

	for (size_t i = 0; i < MIN(json_array_size(ranks), RANKS_SHOWN); i++)
		json_array_append(shown, json_array_get(ranks, i));
	table_print(out, rank_columns, shown);
	if (json_array_size(ranks) > RANKS_SHOWN)
		fprintf(out, "and %zu more, which --json lists\n",
			json_array_size(ranks) - RANKS_SHOWN);
	fputc('\n', out);
}

void
stragglers_print(FILE *out, const json_t *summary, const json_t *costliest)
{
	bool has_any = number_of(summary, "matched") > 0;

	if (has_any)
		print_ranks(out, json_object_get(summary, "ranks"));
	if (json_array_size(costliest) > 0) {
		table_print(out, collective_columns, costliest);
		fputc('\n', out);
	}
	if (json_array_size(json_object_get(summary, "faults")) > 0) {
		fputs("Faults on these hosts' paths at that time:\n", out);
		faults_print(out, summary);
		fputc('\n', out);
	}
	lines_print(out, "note: ", json_object_get(summary, "notes"));
	if (has_any)
		fprintf(out,
			"Collectives: %.0f, taking %s. Lost to late ranks: %s; to the network: %s; "
			"unexplained: %s.\n",
			number_of(summary, "matched"),
			cell_duration(number_of(summary, "collective_time_ns")).text,
			cell_duration(number_of(summary, "lost_to_ranks_ns")).text,
			cell_duration(number_of(summary, "lost_to_network_ns")).text,
			cell_duration(number_of(summary, "lost_unexplained_ns")).text);
	line_print(out, "%s: %s.",
		   text_is(summary, "verdict", "rank")      ? "A rank"
		   : text_is(summary, "verdict", "network") ? "The network"
							    : "Cannot tell",
		   text_of(summary, "explanation"));
}
