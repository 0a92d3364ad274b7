/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/csv_reader.h"

#include <ctype.h>
#include <endian.h>
#include <glib.h>
#include <string.h>

#include "base/line_reader.h"

#define COLUMNS_MAX 1024
#define TITLE_LINES_MAX 100
#define ROW_LINES_MAX 100
#define SEPARATORS ",;\t|"
#define UNKNOWN CSV_NAMES_MAX
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

struct header {
	char separator;
	size_t count;
	uint32_t found;
	int repeated; /* a name that two columns have, or UNKNOWN */
	int32_t units_ns[CSV_NAMES_MAX];
	uint8_t columns[COLUMNS_MAX]; /* each one's index among the names, or UNKNOWN */
};

struct csv_reader {
	struct input *input;
	struct line_reader *lines;
	struct csv_layouts layouts;
	uint32_t required; /* of the layout that fits best */
	struct header header;
	struct csv_row row;
};

enum split {
	SPLIT_BLANK,
	SPLIT_WHOLE,
	SPLIT_OPEN_QUOTE,
	SPLIT_TOO_WIDE,
};

static bool
cell_is_name(const struct csv_cell *cell, const char *name)
{
	if (cell->bytes != strlen(name))
		return false;
	for (size_t i = 0; i < cell->bytes; i++) {
		char c = cell->text[i];

		if ((c == ' ' || c == '-' ? '_' : g_ascii_tolower(c)) != name[i])
			return false;
	}
	return true;
}

/* 0 unless the cell is the name and then a unit. */
static int32_t
unit_after_name(const struct csv_cell *cell, const char *name)
{
	static const struct {
		const char *text;
		int32_t ns;
	} units[] = {
		{"ns", 1}, {"us", 1000}, {"\u00b5s", 1000}, {"ms", 1000000}, {"s", 1000000000}};
	const char *at = cell->text + MIN(strlen(name), cell->bytes),
		   *end = cell->text + cell->bytes;

	if (!cell_is_name(&(struct csv_cell){cell->text, at - cell->text}, name))
		return 0;
	while (at < end && strchr("_- ([/", *at) != NULL)
		at++;
	end -= at < end && strchr(")]", end[-1]) != NULL;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (cell_is_name(&(struct csv_cell){at, end - at}, units[i].text))
			return units[i].ns;
	return 0;
}

static void
split_header(const struct text_line *line, const struct csv_layouts *layouts, char separator,
	     struct header *header)
{
	const char *const *names = layouts->names;
	const char *at = line->text, *end = at + line->bytes;

	*header = (struct header){.separator = separator, .repeated = UNKNOWN};
	at += *at == '#'; /* as numpy writes it */
	for (; at <= end && header->count < COLUMNS_MAX; at++) {
		struct csv_cell cell;
		int name = 0;

		at = csv_take_cell(at, end, separator, &cell);
		if (at == NULL)
			return;
		for (; names[name] != NULL && !cell_is_name(&cell, names[name]); name++) {
			int32_t unit_ns = layouts->times & 1U << name
						  ? unit_after_name(&cell, names[name])
						  : 0;

			if (unit_ns != 0) {
				header->units_ns[name] = unit_ns;
				break;
			}
		}
		header->columns[header->count++] = names[name] != NULL ? name : UNKNOWN;
		if (names[name] != NULL && header->found & 1U << name)
			header->repeated = name;
		if (names[name] != NULL)
			header->found |= 1U << name;
	}
}

/* The required columns of the layout of which the header has most. */
static uint32_t
nearest_layout(const struct csv_reader *reader, const struct header *header)
{
	const uint32_t *required = reader->layouts.required;

	return required[__builtin_popcount(header->found & required[1]) >
			__builtin_popcount(header->found & required[0])];
}

/* Keeps in `best` whichever reading of the line has the most required columns. */
static bool
improve_header(const struct csv_reader *reader, const struct text_line *line, struct header *best)
{
	for (const char *separator = SEPARATORS; *separator != '\0'; separator++) {
		struct header header;

		split_header(line, &reader->layouts, *separator, &header);
		if (__builtin_popcount(header.found & nearest_layout(reader, &header)) >
		    __builtin_popcount(best->found & nearest_layout(reader, best)))
			*best = header;
	}
	return (nearest_layout(reader, best) & ~best->found) == 0;
}

static int
find_header(struct csv_reader *reader, struct error *err)
{
	g_autoptr(GString) missing = g_string_new(NULL);
	struct text_line line;
	int rc = 0;

	while (reader->row.line < TITLE_LINES_MAX &&
	       (rc = line_reader_next(reader->lines, &line, err)) > 0) {
		reader->row.line = line.number;
		if (!improve_header(reader, &line, &reader->header))
			continue;
		reader->required = nearest_layout(reader, &reader->header);
		if (reader->header.repeated != UNKNOWN)
			return csv_error(&reader->row, err, "two columns are named %s; remove one",
					 reader->row.names[reader->header.repeated]);
		return 0;
	}
	if (rc < 0)
		return rc;
	if (reader->row.line == 0)
		return error_set(err, EINVAL, "%s is empty", reader->row.path);

	for (int name = 0; reader->row.names[name] != NULL; name++)
		if (nearest_layout(reader, &reader->header) & ~reader->header.found & 1U << name)
			g_string_append_printf(missing, "%s%s", missing->len > 0 ? ", " : "",
					       reader->row.names[name]);
	return error_set(
		err, EINVAL,
		"%s: no header with %s in the first %d lines and %d columns; add a row that "
		"names the columns, separated by commas, semicolons or tabs",
		reader->row.path, missing->str, TITLE_LINES_MAX, COLUMNS_MAX);
}

int
csv_open(const char *path, const struct csv_layouts *layouts, struct csv_reader **opened,
	 struct error *err)
{
	struct csv_reader *reader = g_new0(struct csv_reader, 1);
	int rc;

	reader->layouts = *layouts;
	reader->row.path = path;
	reader->row.names = layouts->names;
	rc = input_open(path, &reader->input, err);
	if (rc == 0) {
		reader->lines = line_reader_create(reader->input);
		rc = find_header(reader, err);
	}
	if (rc < 0)
		csv_close(reader);
	else
		*opened = reader;
	return rc;
}

void
csv_close(struct csv_reader *reader)
{
	g_free(reader->lines);
	input_close(reader->input);
	g_free(reader);
}

bool
csv_has_column(const struct csv_reader *reader, int column)
{
	return reader->header.found & 1U << column;
}

int64_t
csv_unit_ns(const struct csv_reader *reader, int column)
{
	return reader->header.units_ns[column];
}

/*
 * Splits eight bytes at a time, which is most of a replay's work. Returns false unless the row has
 * all its cells, and no quote, padding or other byte that needs csv_take_cell().
 */
static bool
split_plain_row(struct csv_reader *reader, const struct text_line *line)
{
	const uint64_t separators = EACH_BYTE(reader->header.separator), tops = EACH_BYTE(0x80);
	const uint8_t *column = reader->header.columns, *last = column + reader->header.count - 1;
	const char *cell = line->text, *end = cell + line->bytes;
	struct csv_cell *cells = reader->row.cells;

	for (const char *at = cell; at < end; at += sizeof(uint64_t)) {
		uint64_t inside = end - at >= 8 ? tops : tops >> 8 * (8 - (end - at));
		uint64_t word, others, found, plain;

		memcpy(&word, at, sizeof(word));
		word = le64toh(word);
		others = word ^ separators;
		/* A sum sets a byte's top bit if the byte is not 0, or is past the quote. */
		found = ~(((others & ~tops) + ~tops) | others) & inside;
		plain = ((word & ~tops) + EACH_BYTE(0x7f - '"')) & ~word;
		if (((found | plain) & inside) != inside)
			return false;
		for (; found != 0; found &= found - 1) {
			const char *stop = at + __builtin_ctzll(found) / 8;

			if (column == last)
				return false;
			cells[*column++] = (struct csv_cell){cell, stop - cell};
			cell = stop + 1;
		}
	}
	cells[*column] = (struct csv_cell){cell, end - cell};
	return column == last;
}

static enum split
split_row(struct csv_reader *reader, const struct text_line *line)
{
	const struct header *header = &reader->header;
	const char *at = line->text, *end = at + line->bytes;
	size_t column = 0, filled = 0;

	if (*at == '#')
		return SPLIT_BLANK;
	if (split_plain_row(reader, line))
		return line->bytes >= header->count ? SPLIT_WHOLE : SPLIT_BLANK;
	for (; at <= end; at++, column++) {
		struct csv_cell cell;

		at = csv_take_cell(at, end, header->separator, &cell);
		if (at == NULL)
			return SPLIT_OPEN_QUOTE;
		if (column >= header->count && cell.bytes > 0)
			return SPLIT_TOO_WIDE;
		if (column < header->count)
			reader->row.cells[header->columns[column]] = cell;
		filled |= cell.bytes;
	}
	for (; column < header->count; column++)
		reader->row.cells[header->columns[column]] = (struct csv_cell){0};
	return filled != 0 ? SPLIT_WHOLE : SPLIT_BLANK;
}

/*
 * Files that were joined repeat their header. Only a row whose last required cell starts with no
 * digit is worth comparing with it.
 */
static bool
repeats_header(struct csv_reader *reader, const struct text_line *line)
{
	const struct csv_cell *cell = &reader->row.cells[31 - __builtin_clz(reader->required)];
	struct header header;

	if (cell->bytes == 0 || isdigit((unsigned char)cell->text[0]))
		return false;
	header.found = 0;
	return improve_header(reader, line, &header) && header.count == reader->header.count &&
	       memcmp(header.units_ns, reader->header.units_ns, sizeof(header.units_ns)) == 0 &&
	       memcmp(header.columns, reader->header.columns, header.count) == 0;
}

int
csv_next(struct csv_reader *reader, const struct csv_row **row, struct error *err)
{
	struct text_line line;
	int rc;

	*row = &reader->row;
	while ((rc = line_reader_next(reader->lines, &line, err)) > 0) {
		enum split split;

		/* A quoted cell may run over several lines. */
		reader->row.line = line.number;
		for (int lines = 1; (split = split_row(reader, &line)) == SPLIT_OPEN_QUOTE;
		     lines++) {
			rc = lines < ROW_LINES_MAX ? line_reader_extend(reader->lines, &line, err)
						   : 0;
			if (rc < 0)
				return rc;
			if (rc == 0)
				return csv_error(*row, err,
						 "a quote opens here and never closes, or not "
						 "within %d lines",
						 ROW_LINES_MAX);
		}
		if (split == SPLIT_TOO_WIDE)
			return csv_error(*row, err,
					 "more cells than the header's %zu; quote any cell that "
					 "holds the separator",
					 reader->header.count);
		reader->row.ended = line.ended;
		if (split == SPLIT_WHOLE && !repeats_header(reader, &line))
			return 1;
	}
	return rc;
}
