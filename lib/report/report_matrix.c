/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/phrase.h"
#include "report/report_state.h"

/* `places` has each port's place in `ports`. */
static json_t *
place_of(json_t *places, json_t *ports, const char *node, const char *port)
{
	char name[NODE_NAME_SIZE + PORT_NAME_SIZE];

	snprintf(name, sizeof(name), "%s\n%s", node, port);
	if (json_object_get(places, name) == NULL) {
		json_object_set_new_nocheck(places, name, json_integer(json_array_size(ports)));
		json_array_append_new(ports, json_pack("[ss]", node, port));
	}
	return json_object_get(places, name);
}

static json_t *
figure_of(const json_t *object, const char *key, int decimals)
{
	return json_is_number(json_object_get(object, key))
		       ? rounded_number(number_of(object, key), decimals)
		       : json_null();
}

/* What is wrong with a cell, or NULL. */
static const char *
find_flaw(const json_t *cell)
{
	const json_t *rtt = json_object_get(cell, "rtt_ns");
	const json_t *figures[] = {json_object_get(rtt, "p50"), json_object_get(rtt, "p99"),
				   json_object_get(cell, "loss_ratio")};

	if (text_of(cell, "src")[0] == '\0' || text_of(cell, "dst")[0] == '\0')
		return "lacks \"src\" or \"dst\"";
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		if (figures[i] != NULL && !json_is_null(figures[i]) && !json_is_number(figures[i]))
			return "has a round trip or a loss that is not a number";
	return NULL;
}

static void
note_verdicts(struct report *report, const json_t *matrix)
{
	const json_t *item;
	size_t i;

	json_array_foreach(json_object_get(matrix, "faults"), i, item)
		report_event(
			report,
			(struct event){RECORD_UNDATED, NULL, "error", text_of(item, "summary")},
			"%s: %s", text_of(item, "kind"), text_of(item, "evidence"));
	json_array_foreach(json_object_get(matrix, "findings"), i, item)
		report_event(report,
			     (struct event){RECORD_UNDATED, NULL, text_of(item, "severity"),
					    text_of(item, "node")},
			     "%s", text_of(item, "text"));
}

int
report_add_matrix(struct report *report, const json_t *matrix, struct error *err)
{
	const json_t *given = json_object_get(matrix, "cells"), *cell;
	json_t *places, *ports, *cells;
	size_t i;

	if (report->matrix != NULL)
		return error_set(err, EINVAL, "a page holds one matrix: make another for this one");
	if (json_array_size(given) == 0)
		return error_set(err, EINVAL, "it has no cells; save one with sonde matrix --json");
	json_array_foreach(given, i, cell)
		if (find_flaw(cell) != NULL)
			return error_set(err, EINVAL, "cell %zu %s", i + 1, find_flaw(cell));
	places = json_object();
	ports = json_array();
	cells = json_array();
	json_array_foreach(given, i, cell) {
		const json_t *rtt = json_object_get(cell, "rtt_ns");
		json_t *src =
			place_of(places, ports, text_of(cell, "src"), text_of(cell, "src_port"));
		json_t *dst =
			place_of(places, ports, text_of(cell, "dst"), text_of(cell, "dst_port"));

		json_array_append_new(cells,
				      json_pack("[OOsooo]", src, dst, text_of(cell, "state"),
						figure_of(rtt, "p50", 0), figure_of(rtt, "p99", 0),
						figure_of(cell, "loss_ratio", 6)));
	}
	json_decref(places);
	report->matrix = OBJECT({"ports", ports}, {"cells", cells},
				{"state", text_or_null(text_of(matrix, "state"))});
	note_verdicts(report, matrix);
	return 0;
}
