/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/log.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "render/csv_writer.h"
#include "render/table.h"
#include "sonde/command.h"
#include "stability/phase_files.h"
#include "stability/statistics.h"

#define TAUS_MAX 1000

struct stability_settings {
	struct phase_settings phase;
	const char *taus;
	bool detrend, json, csv;
};

#define FIELD(key, kind, member) FIELD_OF(key, kind, struct stability_settings, member)

static const struct field options[] = {
	{FIELD("taus", NAMES, taus), "LIST", "averaging times, such as 1s,10s,5m [powers of two]"},
	{FIELD("tau0", DURATION, phase.tau0_ns), "D", "the time between a column's readings [1s]",
	 .least = 1, .most = 1e6 * NS_PER_S},
	{FIELD("column", INTEGER, phase.column), "N", "which of several columns, from 1",
	 .least = 1, .most = 1024},
	{FIELD("nodes", NAMES, phase.nodes), "LIST", "only these nodes of a journal"},
	{FIELD("detrend", FLAG, detrend), NULL, "take the mean frequency out of MTIE"},
	{FIELD("json", FLAG, json), NULL, "print JSON, not a table"},
	{FIELD("csv", FLAG, csv), NULL, "print CSV, not a table"},
	{0},
};

/* In rising order. Tables of stability give seconds, so a bare number is read as those. */
static int
parse_taus(const char *list, GArray *taus_ns, struct error *err)
{
	g_auto(GStrv) words = g_strsplit(list, ",", TAUS_MAX + 1);

	if (g_strv_length(words) == 0 || g_strv_length(words) > TAUS_MAX)
		return error_set(err, EINVAL, "--taus takes from 1 to %d times", TAUS_MAX);
	for (char **word = words; *word != NULL; word++) {
		char *end;
		double tau_ns = g_ascii_strtod(g_strstrip(*word), &end) * NS_PER_S;
		int64_t ns;

		if (*end != '\0' && duration_parse(*word, &ns, err) < 0)
			return error_set(err, EINVAL, "--taus: %s", err->text);
		if (*end != '\0')
			tau_ns = (double)ns;
		if (!(tau_ns >= 1 && tau_ns < 0x1p62))
			return error_set(err, EINVAL, "--taus: \"%s\" is not a time above 0",
					 *word);
		g_array_append_val(taus_ns, tau_ns);
	}
	g_array_sort(taus_ns, compare_doubles);
	return 0;
}

static int
measure_at(const struct named_phase *series, const GArray *taus_ns, struct stability_point **points,
	   size_t *count, struct error *err)
{
	double tau0_ns = (double)series->phase.tau0_ns;

	for (guint i = 0; i < taus_ns->len; i++) {
		double tau_ns = g_array_index(taus_ns, double, i), factor = round(tau_ns / tau0_ns);

		if (fabs(factor * tau0_ns / tau_ns - 1) > PHASE_SPACING_TOLERANCE)
			return error_set(
				err, EINVAL,
				"--taus: %g s is not a multiple of %s, the time between the "
				"readings of %s",
				tau_ns / NS_PER_S, duration_text(series->phase.tau0_ns).text,
				series->name);
		if (*count == 0 || (*points)[*count - 1].factor < (size_t)factor)
			APPEND(*points, *count)->factor = (size_t)factor;
	}
	stability_measure(&series->phase, *points, *count);
	return 0;
}

static json_t *
real_or_null(double value)
{
	return real_if(isfinite(value), value);
}

static int
add_rows(const struct named_phase *series, const char *name_field, const GArray *taus_ns,
	 json_t *rows, struct error *err)
{
	g_autofree struct stability_point *points = NULL;
	size_t count = 0;
	int rc = 0;

	if (taus_ns->len > 0 && series->phase.run_count > 0)
		rc = measure_at(series, taus_ns, &points, &count, err);
	else
		points = stability_by_octave(&series->phase, &count);
	if (rc == 0 && count == 0)
		log_warning("%s has under three readings in a row, and is left out", series->name);
	for (size_t i = 0; i < count && rc == 0; i++)
		json_array_append_new(rows, OBJECT({name_field, text_or_null(series->name)},
						   {"tau_s", json_real(points[i].tau_s)},
						   {"adev", real_or_null(points[i].adev)},
						   {"tdev_ns", real_or_null(points[i].tdev_ns)},
						   {"mtie_ns", real_or_null(points[i].mtie_ns)},
						   {"terms", json_integer(points[i].terms)}));
	return rc;
}

/* With five digits, as the field's tables have them. */
static void
print_table(const char *name_field, const json_t *rows)
{
	static const char *const figures[] = {"adev", "tdev_ns", "mtie_ns"};
	g_autofree char *title = g_ascii_strup(name_field, -1);
	const struct column columns[] = {
		{title, name_field},
		{"TAU s", "tau_s"},
		{"ADEV", "adev"},
		{"TDEV ns", "tdev_ns"},
		{"MTIE ns", "mtie_ns"},
		{"TERMS", "terms"},
		{0},
	};
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		json_object_set_new(row, "tau_s", phrase("%.10g", number_of(row, "tau_s")));
		for (size_t k = 0; k < ARRAY_SIZE(figures); k++)
			if (json_is_real(json_object_get(row, figures[k])))
				json_object_set_new(row, figures[k],
						    phrase(k == 0 ? "%.4e" : "%.5g",
							   number_of(row, figures[k])));
	}
	table_print(stdout, columns, rows);
}

static void
print_rows(const struct stability_settings *settings, const char *name_field, json_t *rows)
{
	const char *const fields[] = {name_field, "tau_s", "adev", "tdev_ns",
				      "mtie_ns",  "terms", NULL};
	json_auto_t *reply = OBJECT({"points", json_incref(rows)});

	if (settings->json) {
		reply_print_json(stdout, reply);
	} else if (settings->csv) {
		csv_print_header(stdout, fields);
		for (size_t i = 0; i < json_array_size(rows); i++)
			csv_print_row(stdout, fields, json_array_get(rows, i));
	} else {
		print_table(name_field, rows);
	}
}

static enum exit_status
run(void *values, char **operands)
{
	const struct stability_settings *settings = values;
	g_autoptr(GArray) taus_ns = g_array_new(FALSE, FALSE, sizeof(double));
	json_auto_t *rows = json_array();
	struct phase_set set = {0};
	const char *name_field;
	struct error err;
	int rc = 0;

	if (operands[0] == NULL)
		rc = error_set(&err, EINVAL,
			       "name a journal, or a file of phase readings in seconds, or - for "
			       "standard input");
	else if (settings->json && settings->csv)
		rc = error_set(&err, EINVAL, "--csv does not go with --json");
	else if (settings->taus != NULL)
		rc = parse_taus(settings->taus, taus_ns, &err);
	if (rc == 0)
		rc = phase_files_read((const char *const *)operands, &settings->phase, &set, &err);

	name_field = set.of_nodes ? "node" : "file";
	for (size_t i = 0; i < set.count && rc == 0; i++) {
		if (settings->detrend)
			phase_detrend(&set.series[i].phase);
		rc = add_rows(&set.series[i], name_field, taus_ns, rows, &err);
	}
	phase_set_clear(&set);
	if (rc == 0 && json_array_size(rows) == 0)
		rc = error_set(&err, EINVAL, "there are too few readings; give a longer run");
	if (rc < 0)
		return log_failure(rc, &err);
	print_rows(settings, name_field, rows);
	return EXIT_FINE;
}

const struct command cmd_stability = {
	.name = "stability",
	.summary = "Give the Allan deviation, TDEV and MTIE of clocks",
	.operands = "FILE...",
	.options = options,
	.values_bytes = sizeof(struct stability_settings),
	.run = run,
};
