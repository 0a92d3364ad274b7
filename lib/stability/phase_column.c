/* SPDX-License-Identifier: BSD-3-Clause */
#include "stability/phase_column.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/nanotime.h"
#include "base/vector.h"
#include "recording/csv_split.h"

#define TITLE_LINES_MAX 100
#define PHASE_MAX_S 1e12

enum reading {
	READING_NUMBER,
	READING_GAP,
	READING_NONE, /* the line is blank */
	READING_TEXT,
};

/* A long double keeps the nanoseconds of a reading that is as large as a Unix time. */
static enum reading
read_cell(struct csv_cell cell, long double *seconds)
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
	*seconds = strtold(text, &end);
	return end == text + cell.bytes && fabsl(*seconds) < PHASE_MAX_S ? READING_NUMBER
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

/* Returns an enum reading, or -EINVAL. */
static int
read_line(const struct text_line *line, size_t column, bool begun, struct csv_cells *cells,
	  long double *seconds, struct error *err)
{
	char separator = csv_separator_of(line);
	size_t filled = csv_split(line, separator, cells);
	struct csv_cell cell = {""};
	enum reading reading;

	/* pandas writes a missing value that is alone on its line as "". */
	if (filled == 0)
		return line->text[0] == '"' ? READING_GAP : READING_NONE;
	if (MAX(column, 1) <= filled)
		cell = cells->cells[MAX(column, 1) - 1];
	reading = read_cell(cell, seconds);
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
				 "\"%.*s\" is not a number of seconds; mend it, or write NaN for a "
				 "missing reading",
				 (int)MIN(cell.bytes, 40), cell.text);
	return reading;
}

int
phase_read_column(struct input *input, size_t column, struct phase *phase, struct error *err)
{
	g_autofree struct line_reader *lines = line_reader_create(input);
	struct phase_run *run = APPEND(phase->runs, phase->run_count);
	struct csv_cells cells = {0};
	long double seconds = 0, first_s = 0;
	struct text_line line;
	int rc;

	while ((rc = line_reader_next(lines, &line, err)) > 0) {
		rc = read_line(&line, column, run->count > 0, &cells, &seconds, err);
		if (rc == READING_TEXT && line.number > TITLE_LINES_MAX)
			rc = error_set(err, EINVAL, "still no number; name a column of readings");
		if (run->count == PHASE_READINGS_MAX)
			rc = error_set(err, EINVAL, "past the limit of %d readings",
				       PHASE_READINGS_MAX);
		if (rc < 0) {
			rc = error_set(err, -rc, "%s:%" PRIu64 ": %s", input_path(input),
				       line.number, err->text);
			break;
		}
		if (rc == READING_NUMBER && run->count == 0)
			first_s = seconds;
		if (rc == READING_NUMBER)
			*APPEND(run->ns, run->count) = (double)((seconds - first_s) * NS_PER_S);
		else if (rc == READING_GAP && run->count > 0)
			*APPEND(run->ns, run->count) = NAN;
	}
	g_free(cells.cells);

	while (run->count > 0 && isnan(run->ns[run->count - 1]))
		run->count--;
	if (rc == 0 && run->count == 0)
		return error_set(err, EINVAL, "%s has no readings%s", input_path(input),
				 column > 0 ? " in that --column" : "");
	return rc;
}
