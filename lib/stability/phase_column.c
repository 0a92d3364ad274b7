/* SPDX-License-Identifier: BSD-3-Clause */
#include "stability/phase_column.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/nanotime.h"
#include "base/vector.h"
#include "recording/csv_split.h"

#define TITLE_LINES_MAX 100
#define PHASE_MAX_NS 1e21
/* So many show how far one reading may lie from the last. */
#define READINGS_TO_JUDGE 8

/* What the rows with readings have been like. */
struct habits {
	bool starts_with_numbers, has_totals; /* as the first row does */
	size_t last_bytes;
	double last_ns, largest_step_ns;
};

enum reading {
	READING_NUMBER,
	READING_GAP,
	READING_NONE, /* the line is blank */
	READING_TEXT,
};

/* A long double keeps the nanoseconds of a reading that is as large as a Unix time. */
static enum reading
read_cell(struct csv_cell cell, double unit_ns, long double *value)
{
	char text[128], *end;

	if (csv_cell_is_blank(cell))
		return READING_GAP;
	if (cell.bytes >= sizeof(text))
		return READING_TEXT;
	*(char *)mempcpy(text, cell.text, cell.bytes) = '\0';
	/* Within one cell, a comma can only be the decimal one. */
	if ((end = strchr(text, ',')) != NULL)
		*end = '.';
	*value = strtold(text, &end);
	return end == text + cell.bytes && fabsl(*value) * unit_ns < PHASE_MAX_NS ? READING_NUMBER
										  : READING_TEXT;
}

static bool
starts_like_a_number(struct csv_cell cell)
{
	size_t at = 0;

	while (at < cell.bytes && strchr("+-.,", cell.text[at]) != NULL)
		at++;
	return at < cell.bytes && g_ascii_isdigit(cell.text[at]);
}

/* The unit that ends a heading, as in offset_ns or "Phase (us)", in nanoseconds; or 0. */
static double
unit_ending(const char *at, const char *end, bool is_comment)
{
	static const struct {
		const char *text;
		double ns;
	} units[] = {{"ps", 1e-3},     {"ns", 1},   {"us", 1e3}, {"\u00b5s", 1e3},
		     {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
	const char *word;

	end -= at < end && strchr(")]", end[-1]) != NULL;
	for (word = end; word > at && strchr("_ ([/", word[-1]) == NULL;)
		word--;
	/* A title may end in "100 ms", and a comment in any words, such as "by us". */
	if (word - at >= 2 && word[-1] == ' ' &&
	    (is_comment ? word - at < 4 || memcmp(word - 4, " in ", 4) != 0
			: g_ascii_isdigit(word[-2])))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strlen(units[i].text) == (size_t)(end - word) &&
		    g_ascii_strncasecmp(word, units[i].text, end - word) == 0)
			return units[i].ns;
	return 0;
}

/* The same for a line above the readings. numpy writes the headings as a comment. */
static double
unit_in_title(struct text_line title, size_t column, struct csv_cells *cells)
{
	size_t marks = strspn(title.text, "#% "), filled, heading = 0;
	const char *at = NULL, *end = NULL;
	bool is_comment = strcspn(title.text, "#%") < marks;
	char separator;

	title.text += marks;
	title.bytes -= marks;
	separator = csv_separator_of(&title);
	filled = csv_split(&title, separator, cells);
	for (size_t i = 0; i < filled; i++) {
		struct csv_cell cell = cells->cells[i];

		if (starts_like_a_number(cell))
			return 0;
		/* Blanks also part a heading from its unit in brackets. */
		heading += separator != ' ' || strchr("([", cell.text[0]) == NULL;
		if (column == 0 || heading == column) {
			at = at ?: cell.text;
			end = cell.text + cell.bytes;
		}
	}
	return at != NULL ? unit_ending(at, end, is_comment) : 0;
}

/* Returns an enum reading, or -EINVAL. */
static int
read_line(const struct text_line *line, size_t column, bool begun, struct csv_cells *cells,
	  double unit_ns, long double *value, struct error *err)
{
	char separator = csv_separator_of(line);
	size_t filled = csv_split(line, separator, cells);
	struct csv_cell cell = {""};
	enum reading reading;

	cells->count = filled;
	/* pandas writes a missing value that is alone on its line as "". */
	if (filled == 0)
		return line->text[0] == '"' ? READING_GAP : READING_NONE;
	if (MAX(column, 1) <= filled)
		cell = cells->cells[MAX(column, 1) - 1];
	reading = read_cell(cell, unit_ns, value);
	if (!begun && reading == READING_TEXT && !starts_like_a_number(cell))
		return reading;

	if (column == 0 && filled == 2 && separator == ',')
		return error_set(err, EINVAL,
				 "the comma may be a decimal one, or part two columns; use decimal "
				 "points, or name the readings' --column");
	if (column == 0 && filled > 1)
		return error_set(err, EINVAL, "%zu columns; name the readings' --column", filled);
	if (reading == READING_TEXT)
		return error_set(err, EINVAL,
				 "\"%.*s\" is not a number that can be a reading; mend it, or "
				 "write NaN for a "
				 "missing reading",
				 (int)MIN(cell.bytes, 40), cell.text);
	return reading;
}

static bool
is_word(struct csv_cell cell)
{
	for (size_t i = 0; i < cell.bytes; i++)
		if (g_ascii_isdigit(cell.text[i]))
			return false;
	return !csv_cell_is_blank(cell);
}

/* What would mark a spreadsheet's row of sums: "total" in any cell, or a word in the first. */
static const struct csv_cell *
find_label(const struct csv_cells *cells, const struct habits *habits)
{
	FOR_EACH(cell, cells->cells, cells->count)
		if (!habits->has_totals && cell->bytes == strlen("total") &&
		    g_ascii_strncasecmp(cell->text, "total", cell->bytes) == 0)
			return cell;
	return habits->starts_with_numbers && is_word(cells->cells[0]) ? cells->cells : NULL;
}

/* Refuses a number that is no reading. A last line that only lacks its newline is one. */
static int
check_row(const struct text_line *line, const struct csv_cells *cells, size_t column,
	  const struct phase_run *run, struct habits *habits, struct error *err)
{
	struct csv_cell cell = cells->cells[MAX(column, 1) - 1];
	double ns = run->ns[run->count - 1], step_ns = fabs(ns - habits->last_ns);
	const struct csv_cell *label = find_label(cells, habits);

	if (run->count == 1)
		*habits = (struct habits){starts_like_a_number(cells->cells[0]), label != NULL};
	else if (label != NULL)
		return error_set(err, EINVAL,
				 "the row \"%.*s\" is unlike the readings above it; remove it, or "
				 "start it with #",
				 (int)MIN(label->bytes, 40), label->text);
	if (!line->ended && run->count > READINGS_TO_JUDGE && cell.bytes < habits->last_bytes &&
	    step_ns > 3 * habits->largest_step_ns)
		return error_set(err, EINVAL,
				 "\"%.*s\" looks cut short; remove the line, or end it with a "
				 "newline if it is whole",
				 (int)cell.bytes, cell.text);
	habits->last_bytes = cell.bytes;
	habits->last_ns = ns;
	habits->largest_step_ns = MAX(habits->largest_step_ns, step_ns);
	return 0;
}

int
phase_read_column(struct input *input, size_t column, struct phase *phase, struct error *err)
{
	g_autofree struct line_reader *lines = line_reader_create(input);
	struct phase_run *run = APPEND(phase->runs, phase->run_count);
	struct csv_cells cells = {0};
	struct habits habits = {0};
	long double value = 0, first = 0;
	double unit_ns = NS_PER_S;
	struct text_line line;
	int rc;

	while ((rc = line_reader_next(lines, &line, err)) > 0) {
		rc = read_line(&line, column, run->count > 0, &cells, unit_ns, &value, err);
		if (run->count == 0 && (rc == READING_TEXT || rc == READING_NONE))
			unit_ns = unit_in_title(line, column, &cells) ?: unit_ns;
		if (rc == READING_TEXT && line.number > TITLE_LINES_MAX)
			rc = error_set(err, EINVAL,
				       "still no number; name the readings' --column, or pass a "
				       "recording through `sonde replay` first");
		if (run->count == PHASE_READINGS_MAX)
			rc = error_set(err, EINVAL, "past the limit of %d readings",
				       PHASE_READINGS_MAX);
		if (rc == READING_NUMBER && run->count == 0)
			first = value;
		if (rc == READING_NUMBER) {
			*APPEND(run->ns, run->count) = (double)((value - first) * unit_ns);
			rc = check_row(&line, &cells, column, run, &habits, err);
		} else if (rc == READING_GAP && run->count > 0) {
			*APPEND(run->ns, run->count) = NAN;
		}
		if (rc < 0) {
			rc = error_set(err, -rc, "%s:%" PRIu64 ": %s", input_path(input),
				       line.number, err->text);
			break;
		}
	}
	g_free(cells.cells);

	while (run->count > 0 && isnan(run->ns[run->count - 1]))
		run->count--;
	if (rc == 0 && run->count == 0)
		return error_set(err, EINVAL, "%s has no readings%s", input_path(input),
				 column > 0 ? " in that --column" : "");
	return rc;
}
