/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/diagnosis_view.h"

#include <glib.h>

#include "base/phrase.h"
#include "render/table.h"

#define UNEXPLAINED_SHOWN 20
#define ADDRESSES_SHOWN 6
#define FLOWS_SHOWN 2

/* An IPv6 address has brackets before its port. */
static void
print_flow(FILE *out, const json_t *flow, bool first)
{
	const char *src = text_of(flow, "src_address"), *dst = text_of(flow, "dst_address");
	const char *open = strchr(src, ':') != NULL ? "[" : "", *close = open[0] != '\0' ? "]" : "";
	char label[32] = "";

	if (number_of(flow, "flow_label") > 0)
		snprintf(label, sizeof(label), ", flow label %.0f", number_of(flow, "flow_label"));
	line_print(out, "  %-12sudp %s%s%s:%.0f -> %s%s%s:%.0f%s (%s to %s)",
		   first ? "check with:" : "", open, src, close, number_of(flow, "src_udp_port"),
		   open, dst, close, number_of(flow, "dst_udp_port"), label, text_of(flow, "src"),
		   text_of(flow, "dst"));
}

static void
print_details(FILE *out, const json_t *fault)
{
	const json_t *addresses = json_object_get(fault, "addresses"), *item;
	g_autoptr(GString) list = g_string_new(NULL);
	size_t count = json_array_size(addresses), i;

	for (i = 0; i < MIN(count, ADDRESSES_SHOWN); i++)
		g_string_append_printf(list, " %s",
				       json_string_value(json_array_get(addresses, i)) ?: "");
	if (count > ADDRESSES_SHOWN)
		g_string_append_printf(list, " and %zu more", count - ADDRESSES_SHOWN);
	if (count > 0)
		line_print(out, "  addresses: %s", list->str);
	json_array_foreach(json_object_get(fault, "flows"), i, item)
		if (i < FLOWS_SHOWN)
			print_flow(out, item, i == 0);
}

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
		print_details(out, fault);
		if (text_is(fault, "kind", "flapping") && text_is(fault, "scope", "link") &&
		    !json_is_false(json_object_get(fault, "open")))
			line_print(out, "  once it is mended: sonde clear --fault %s",
				   text_of(fault, "id"));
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
	const json_t *faults = json_object_get(reply, "faults");

	faults_print(out, reply);
	lines_print(out, "note: ", json_object_get(reply, "notes"));
	if (text_of(reply, "explanation")[0] != '\0')
		line_print(out, "note: %s", text_of(reply, "explanation"));
	fprintf(out, "Faults: %zu. Edges examined: %.0f, between %.0f port%s.\n",
		json_array_size(faults), number_of(reply, "edges"), number_of(reply, "ports"),
		number_of(reply, "ports") == 1 ? "" : "s");
}

void
incidents_print(FILE *out, const json_t *reply)
{
	const json_t *faults = json_object_get(reply, "faults"), *item;
	size_t open = 0, i;
	double episodes = 0;

	faults_print(out, reply);
	lines_print(out, "note: ", json_object_get(reply, "notes"));
	json_array_foreach(faults, i, item) {
		episodes += number_of(item, "count");
		open += flag_of(item, "open");
	}
	fprintf(out, "Faults: %zu, in %.0f %s. Open now: %zu.\n", json_array_size(faults), episodes,
		episodes == 1 ? "episode" : "episodes", open);
}
