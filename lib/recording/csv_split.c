/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/csv_split.h"

#include <string.h>

#include "base/vector.h"

#define NO_BREAK_SPACE "\xc2\xa0"

static bool
starts_with(const char *text, const char *end, const char *prefix)
{
	return (size_t)(end - text) >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static struct csv_cell
trimmed(const char *text, const char *end)
{
	while (text < end &&
	       (*text == ' ' || *text == '\t' || starts_with(text, end, NO_BREAK_SPACE)))
		text += *text == NO_BREAK_SPACE[0] ? 2 : 1;
	while (text < end && (end[-1] == ' ' || end[-1] == '\t' ||
			      starts_with(MAX(text, end - 2), end, NO_BREAK_SPACE)))
		end -= end[-1] == NO_BREAK_SPACE[1] ? 2 : 1;
	return (struct csv_cell){text, end - text};
}

const char *
csv_take_cell(const char *at, const char *end, char separator, struct csv_cell *cell)
{
	const char *stop, *closing = NULL;

	while (at < end && *at != separator && (*at == ' ' || *at == '\t'))
		at++;
	at += starts_with(at, end, "=\""); /* how a spreadsheet is told to keep all digits */
	if (at < end && *at == '"') {
		closing = ++at;
		while ((closing = memchr(closing, '"', end - closing)) != NULL && closing[1] == '"')
			closing += 2;
		if (closing == NULL)
			return NULL;
	}
	stop = closing != NULL ? closing : at;
	while (stop < end && *stop != separator)
		stop++;
	/* Text after a closing quote stays in the cell, so that it cannot pass for a clean one. */
	*cell = trimmed(at,
			closing != NULL && trimmed(closing + 1, stop).bytes == 0 ? closing : stop);
	return stop;
}

size_t
csv_unquote(const struct csv_cell *cell, char *out)
{
	size_t used = 0;

	for (size_t i = 0; i < cell->bytes; i++) {
		out[used++] = cell->text[i];
		i += cell->text[i] == '"' && i + 1 < cell->bytes && cell->text[i + 1] == '"';
	}
	out[used] = '\0';
	return used;
}

bool
csv_cell_is_blank(struct csv_cell cell)
{
	static const char *const blanks[] = {"",    "-",    "NA",   "N/A", "#N/A",
					     "NaN", "null", "None", "<NA>"};

	for (size_t i = 0; i < ARRAY_SIZE(blanks); i++)
		if (cell.bytes == strlen(blanks[i]) &&
		    g_ascii_strncasecmp(cell.text, blanks[i], cell.bytes) == 0)
			return true;
	return false;
}

/* Where another separator is in use, commas are often decimal ones. */
char
csv_separator_of(const struct text_line *line)
{
	struct csv_cell text = trimmed(line->text, line->text + line->bytes);

	for (const char *separator = ";\t|,"; *separator != '\0'; separator++)
		if (memchr(text.text, *separator, text.bytes) != NULL)
			return *separator;
	return ' ';
}

size_t
csv_split(const struct text_line *line, char separator, struct csv_cells *cells)
{
	const char *at = line->text, *end = at + line->bytes;
	size_t count = 0, filled = 0;

	if (at[strspn(at, " \t")] == '#' && strncmp(at, "#N/A", 4) != 0)
		return 0;
	for (; at != NULL && at < end; at = at != NULL ? at + 1 : NULL) {
		struct csv_cell cell = {at, end - at}; /* what an open quote leaves */

		at = csv_take_cell(at, end, separator, &cell);
		if (separator == ' ' && cell.bytes == 0)
			continue;
		if (count == cells->count)
			APPEND(cells->cells, cells->count);
		cells->cells[count++] = cell;
		filled = cell.bytes > 0 ? count : filled;
	}
	return filled;
}
