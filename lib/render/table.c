/* SPDX-License-Identifier: BSD-3-Clause */
#include "render/table.h"

#include <glib.h>
#include <libsmartcols.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

struct cell_text
cell_duration(double ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	struct cell_text cell;
	size_t unit = 0;

	for (; fabs(ns) >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		ns /= 1000;
	snprintf(cell.text, sizeof(cell.text), "%.*f %s",
		 unit == 0 ? 0 : (fabs(ns) < 100) + (fabs(ns) < 10), ns, units[unit]);
	return cell;
}

struct cell_text
cell_bound(double ns)
{
	double step_ns = 1;

	while (ns > 1000 * step_ns && step_ns < 1e9)
		step_ns *= 10;
	return cell_duration(ceil(ns / step_ns) * step_ns);
}

json_t *
reply_field(const json_t *row, const char *field)
{
	const char *dot = strchr(field, '.');
	g_autofree char *outer = dot != NULL ? g_strndup(field, dot - field) : NULL;

	return dot != NULL ? reply_field(json_object_get(row, outer), dot + 1)
			   : json_object_get(row, field);
}

static void
append_value(GString *cell, const json_t *value, enum cell_format format)
{
	if (json_is_string(value)) {
		g_string_append(cell, json_string_value(value));
	} else if (json_is_boolean(value)) {
		g_string_append(cell, json_is_true(value) ? "yes" : "no");
	} else if (json_array_size(value) > 0) {
		for (size_t i = 0; i < json_array_size(value); i++) {
			g_string_append(cell, i > 0 ? "," : "");
			append_value(cell, json_array_get(value, i), format);
		}
	} else if (!json_is_number(value)) {
		g_string_append_c(cell, '-');
	} else if (format == CELL_DURATION) {
		g_string_append(cell, cell_duration(json_number_value(value)).text);
	} else if (format == CELL_BOUND) {
		g_string_append(cell, cell_bound(json_number_value(value)).text);
	} else if (format == CELL_PERCENT) {
		g_string_append_printf(cell, "%.2f%%", 100 * json_number_value(value));
	} else if (json_is_integer(value)) {
		g_string_append_printf(cell, "%lld", json_integer_value(value));
	} else {
		g_string_append_printf(cell, "%.1f", json_real_value(value));
	}
}

static bool
holds_numbers(const struct column *column, const json_t *rows)
{
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (json_is_number(reply_field(json_array_get(rows, i), column->field)))
			return true;
	return false;
}

void
table_print(FILE *out, const struct column *columns, const json_t *rows)
{
	/* libsmartcols escapes control characters in cells. */
	struct libscols_table *table = scols_new_table();
	g_autoptr(GString) cell = g_string_new(NULL);

	scols_table_set_stream(table, out);
	scols_table_set_column_separator(table, "  ");
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	for (const struct column *column = columns; column->title != NULL; column++)
		scols_table_new_column(table, column->title, 0,
				       holds_numbers(column, rows) ? SCOLS_FL_RIGHT : 0);
	for (size_t row = 0; row < json_array_size(rows); row++) {
		struct libscols_line *line = scols_table_new_line(table, NULL);

		for (size_t i = 0; columns[i].title != NULL; i++) {
			append_value(g_string_truncate(cell, 0),
				     reply_field(json_array_get(rows, row), columns[i].field),
				     columns[i].format);
			scols_line_set_data(line, i, cell->str);
		}
	}
	scols_print_table(table);
	scols_unref_table(table);
}

void
line_print(FILE *out, const char *format, ...)
{
	char line[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	log_defuse(line);
	fprintf(out, "%s\n", line);
}

void
lines_print(FILE *out, const char *prefix, const json_t *texts)
{
	for (size_t i = 0; i < json_array_size(texts); i++)
		line_print(out, "%s%s", prefix, json_string_value(json_array_get(texts, i)) ?: "");
}

static int
print_json_bytes(const char *text, size_t bytes, void *out)
{
	const char *plain = text, *end = text + bytes;

	for (const char *at = text; at < end; at++) {
		bool is_c1 = *at == '\xc2' && at + 1 < end && (unsigned char)at[1] < 0xa0;

		if (!is_c1 && *at != '\x7f')
			continue;
		fwrite(plain, 1, at - plain, out);
		at += is_c1;
		fprintf(out, "\\u%04x", (unsigned char)*at);
		plain = at + 1;
	}
	fwrite(plain, 1, end - plain, out);
	return 0;
}

void
json_text_print(FILE *out, const char *text)
{
	print_json_bytes(text, strlen(text), out);
}

void
reply_print_json(FILE *out, const json_t *reply)
{
	json_dump_callback(reply, print_json_bytes, out, JSON_COMPACT | JSON_REAL_PRECISION(12));
	fputc('\n', out);
}

bool
colour_allowed(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR");

	return isatty(fileno(out)) && (no_colour == NULL || no_colour[0] == '\0');
}

const char *
reply_text(const json_t *reply, const char *field)
{
	return json_string_value(reply_field(reply, field)) ?: "";
}

int64_t
reply_integer(const json_t *reply, const char *field)
{
	return json_integer_value(reply_field(reply, field));
}
