/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/fleet_view.h"

#include <glib.h>

#include "base/hostlist_fold.h"
#include "base/phrase.h"
#include "render/table.h"

#define HOSTLIST_BYTES 40

static const struct column columns[] = {
	{"NODES", "node", CELL_PLAIN},
	{"COUNT", "count", CELL_PLAIN},
	{"STATE", "state", CELL_PLAIN},
	{"HEALTH", "health", CELL_PLAIN},
	{"ACTION", "action", CELL_PLAIN},
	{"LOAD", "utilization", CELL_PERCENT},
	{"FREE", "free_channels", CELL_PLAIN},
	{"LEASED", "leased", CELL_PLAIN},
	{"AGE", "age_ns", CELL_DURATION},
	{"NOTE", "note", CELL_PLAIN},
	{0},
};

/* Appends the ports that are not healthy, and returns the reason of the first. */
static const char *
list_ailing_ports(GString *out, const json_t *host)
{
	const char *reason = "";
	const json_t *port;
	size_t i;

	json_array_foreach(json_object_get(host, "ports"), i, port) {
		if (text_is(port, "health", "healthy"))
			continue;
		if (reason[0] == '\0')
			reason = text_of(port, "reason");
		g_string_append_printf(out, "%s%s %s", out->len > 0 ? ", " : "",
				       text_of(port, "port"), text_of(port, "health"));
	}
	return reason;
}

/* As "0-3,6". g_free() it. */
static char *
gpu_list(const json_t *gpus)
{
	GString *out = g_string_new(NULL);

	for (size_t first = 0, last = 0; first < json_array_size(gpus); first = ++last) {
		json_int_t from = json_integer_value(json_array_get(gpus, first)), to = from;

		for (; json_integer_value(json_array_get(gpus, last + 1)) == to + 1; last++)
			to++;
		g_string_append_printf(out, "%s%lld", first > 0 ? "," : "", from);
		if (to > from)
			g_string_append_printf(out, "-%lld", to);
	}
	return g_string_free(out, false);
}

/* A line for the host, and in `likeness` what it has in common with all that may share it. */
static json_t *
row_of(const json_t *host, GString *likeness)
{
	json_t *row = json_copy((json_t *)host);
	const char *reason = list_ailing_ports(g_string_truncate(likeness, 0), host);
	const json_t *age = json_object_get(host, "age_ms");
	g_autofree char *leased = gpu_list(json_object_get(host, "leased_gpus"));
	g_autofree char *twice = gpu_list(json_object_get(host, "gpus_leased_twice"));

	if (likeness->len > 0)
		json_object_set_new(row, "note", phrase("%s: %s", likeness->str, reason));
	else
		json_object_set(row, "note", json_object_get(host, "reason"));
	if (twice[0] != '\0')
		json_object_set_new(row, "note",
				    phrase("leased twice: GPU %s%s%s", twice,
					   likeness->len > 0 ? "; " : "", text_of(row, "note")));
	json_object_set_new(row, "leased", text_or_null(leased));
	json_object_set_new(row, "age_ns",
			    real_if(json_is_number(age), 1e6 * json_number_value(age)));
	json_object_set_new(row, "names", json_array());
	g_string_append_printf(likeness, "\n%s %s %s %s %s", leased, twice, text_of(host, "state"),
			       text_of(host, "health"), text_of(host, "action"));
	return row;
}

/* A line shows the worst of its hosts: `sign` is 1 where that is the greatest, and else -1. */
static void
keep_worst(json_t *row, const json_t *other, const char *key, int sign)
{
	json_t *value = json_object_get(other, key);

	if (json_is_number(value) && (!json_is_number(json_object_get(row, key)) ||
				      sign * json_number_value(value) > sign * number_of(row, key)))
		json_object_set(row, key, value);
}

static void
name_row(json_t *row)
{
	const json_t *names = json_object_get(row, "names");
	size_t count = json_array_size(names);
	g_autofree const char **texts = g_new(const char *, count);
	g_autofree char *list = NULL;

	for (size_t i = 0; i < count; i++)
		texts[i] = json_string_value(json_array_get(names, i));
	list = hostlist_fold(texts, count, HOSTLIST_BYTES);
	json_object_set_new(row, "node", json_string(list));
	json_object_set_new(row, "count", json_integer(count));
}

static void
print_counts(FILE *out, const json_t *hosts)
{
	json_auto_t *counts = json_object();
	const char *kind, *separator = ": ";
	json_t *each;
	size_t i;

	json_array_foreach(hosts, i, each) {
		kind = text_of(each, text_is(each, "health", "unreachable") ? "state" : "health");
		json_object_set_new(
			counts, kind,
			json_integer(json_integer_value(json_object_get(counts, kind)) + 1));
	}
	fprintf(out, "%zu %s", json_array_size(hosts),
		json_array_size(hosts) == 1 ? "host" : "hosts");
	json_object_foreach(counts, kind, each) {
		fprintf(out, "%s%lld %s", separator, json_integer_value(each), kind);
		separator = ", ";
	}
	fputs(".\n", out);
}

void
fleet_print(FILE *out, const json_t *reply, bool fold)
{
	const json_t *hosts = json_object_get(reply, "hosts");
	json_auto_t *rows = json_array(), *by_likeness = json_object();
	g_autoptr(GString) likeness = g_string_new(NULL);
	json_t *each;
	size_t i;

	json_array_foreach(hosts, i, each) {
		json_auto_t *own = row_of(each, likeness);
		json_t *row = fold ? json_object_get(by_likeness, likeness->str) : NULL;

		if (row == NULL) {
			json_array_append(rows, row = own);
			json_object_set(by_likeness, likeness->str, row);
		}
		keep_worst(row, own, "utilization", 1);
		keep_worst(row, own, "free_channels", -1);
		keep_worst(row, own, "age_ns", 1);
		json_array_append_new(json_object_get(row, "names"),
				      json_string(text_of(each, "node")));
	}
	json_array_foreach(rows, i, each)
		name_row(each);
	table_print(out, columns, rows);
	fputc('\n', out);
	/* The other notes say what the table does. */
	if (flag_of(reply, "partial"))
		line_print(out, "note: %s",
			   json_string_value(json_array_get(json_object_get(reply, "notes"), 0))
				   ?: "");
	if (text_of(reply, "reference")[0] == '\0')
		fputs("note: no reference answers, so the hosts themselves were asked\n", out);
	if (text_of(reply, "explanation")[0] != '\0')
		line_print(out, "note: %s", text_of(reply, "explanation"));
	if (number_of(reply, "open_faults") > 0)
		fprintf(out, "note: open faults: %.0f; see `sonde diagnose`\n",
			number_of(reply, "open_faults"));
	print_counts(out, hosts);
}
