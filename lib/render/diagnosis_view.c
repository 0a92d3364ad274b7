/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/diagnosis_view.h"

#include "base/phrase.h"
#include "render/table.h"

#define UNEXPLAINED_SHOWN 20

void
faults_print(FILE *out, const json_t *reply)
{
	const json_t *edges = json_object_get(reply, "unexplained"), *fault;
	size_t count = json_array_size(edges), i;

	json_array_foreach(json_object_get(reply, "faults"), i, fault) {
		line_print(out, "%s%s: %s", text_of(fault, "kind"),
			   flag_of(fault, "certain") ? "" : " (uncertain)",
			   text_of(fault, "summary"));
		line_print(out, "  %s", text_of(fault, "evidence"));
		if (json_object_get(fault, "when") != NULL)
			line_print(out, "  %s", text_of(fault, "when"));
	}

	for (i = 0; i < MIN(count, UNEXPLAINED_SHOWN); i++) {
		const json_t *edge = json_array_get(edges, i);

		line_print(out, "unexplained, %s: %s %s -> %s %s: %s", text_of(edge, "kind"),
			   text_of(edge, "src"), text_of(edge, "src_port"), text_of(edge, "dst"),
			   text_of(edge, "dst_port"), text_of(edge, "evidence"));
	}
	if (count > UNEXPLAINED_SHOWN)
		fprintf(out, "unexplained: %zu more, which --json lists\n",
			count - UNEXPLAINED_SHOWN);
}

void
diagnosis_print(FILE *out, const json_t *reply)
{
	const json_t *faults = json_object_get(reply, "faults"), *note;
	size_t i;

	faults_print(out, reply);
	json_array_foreach(json_object_get(reply, "notes"), i, note)
		line_print(out, "note: %s", json_string_value(note) ?: "");
	fprintf(out, "Faults: %zu. Edges examined: %.0f, between %.0f ports.\n",
		json_array_size(faults), number_of(reply, "edges"), number_of(reply, "ports"));
}
