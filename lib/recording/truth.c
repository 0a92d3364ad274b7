/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/truth.h"

#include <math.h>

#include "base/map.h"
#include "base/vector.h"
#include "recording/csv_integer.h"
#include "recording/recording_packet.h"

struct truth {
	GHashTable *columns; /* by node: its column plus one */
	char **names;        /* of each column; "" for one that is skipped */
	size_t width;
	int64_t *readings_ns; /* row by row */
	size_t count;
};

void
truth_destroy(struct truth *truth)
{
	if (truth == NULL)
		return;
	g_hash_table_destroy(truth->columns);
	g_strfreev(truth->names);
	g_free(truth->readings_ns);
	g_free(truth);
}

static void
take_header(struct truth *truth, const struct csv_cell *cells, size_t width)
{
	g_strfreev(truth->names);
	truth->names = g_new0(char *, width + 1);
	truth->width = width;
	for (size_t i = 0; i < width; i++)
		csv_unquote(&cells[i], truth->names[i] = g_malloc(cells[i].bytes + 1));
}

static bool
is_number(struct csv_cell cell)
{
	for (size_t i = 0; i < cell.bytes; i++)
		if (g_ascii_isalpha(cell.text[i]) && g_ascii_tolower(cell.text[i]) != 'e')
			return false;
	return !csv_cell_is_blank(cell) && !g_ascii_isalpha(cell.text[0]);
}

static size_t
count_numbers(const struct csv_cell *cells, size_t count)
{
	size_t numbers = 0;

	for (size_t i = 0; i < count; i++)
		numbers += is_number(cells[i]);
	return numbers;
}

static int
take_row(struct truth *truth, const struct csv_cell *cells, size_t filled, struct csv_row *row,
	 struct error *err)
{
	const size_t width = truth->width;
	const bool may_have_notes = truth->count == 0 && count_numbers(cells, filled) >= 2;

	if (filled > width)
		return csv_error(row, err, "%zu readings, where the header names %zu nodes", filled,
				 width);
	if (truth->count + width > TRUTH_READINGS_MAX)
		return csv_error(row, err, "past the limit of %d readings", TRUTH_READINGS_MAX);

	for (size_t i = 0; i < width; i++) {
		int64_t *ns = APPEND(truth->readings_ns, truth->count);
		int rc;

		row->cells[0] = i < filled ? cells[i] : (struct csv_cell){""};
		if (may_have_notes && !is_number(row->cells[0]))
			truth->names[i][0] = '\0';
		if (truth->names[i][0] == '\0')
			continue;
		if (truth->count <= width &&
		    !g_hash_table_insert(truth->columns, g_strdup(truth->names[i]),
					 GSIZE_TO_POINTER(i + 1)))
			return error_set(err, EINVAL, "%s: two columns are named %s; remove one",
					 row->path, truth->names[i]);
		row->names = (const char *const *)&truth->names[i];
		if ((rc = csv_integer(row, 0, -STAMP_MAX_NS, STAMP_MAX_NS, ns, err)) < 0)
			return rc;
		if (rc == 0)
			return csv_error(row, err, "%s has no reading; mend or remove the row",
					 truth->names[i]);
		if (truth->count > width && *ns <= *(ns - width))
			return csv_error(row, err,
					 "the clock of %s does not go on from the row before; give "
					 "what each clock read, in nanoseconds, oldest first",
					 truth->names[i]);
	}
	return 0;
}

/* The header is the last line before the numbers. It may be a comment, as numpy writes it. */
static int
read_lines(struct truth *truth, struct input *input, struct error *err)
{
	g_autofree struct line_reader *lines = line_reader_create(input);
	struct csv_row row = {input_path(input)};
	struct csv_cells cells = {0};
	struct text_line line;
	char separator = ',';
	bool has_plain_header = false;
	int rc = 0;

	while (rc == 0 && (rc = line_reader_next(lines, &line, err)) > 0) {
		bool in_comment = line.text[0] == '#' && truth->count == 0 && !has_plain_header;
		size_t width;

		row.line = line.number;
		line.text += in_comment;
		line.bytes -= in_comment;
		if (truth->count == 0)
			separator = csv_separator_of(&line);
		rc = 0;
		if ((width = csv_split(&line, separator, &cells)) == 0)
			continue;
		if (truth->count > 0 || (truth->width > 0 && !in_comment &&
					 count_numbers(cells.cells, width) > (separator == ' '))) {
			rc = take_row(truth, cells.cells, width, &row, err);
		} else {
			take_header(truth, cells.cells, width);
			has_plain_header = !in_comment;
		}
	}
	g_free(cells.cells);
	if (rc == 0 && (truth->width < 2 || truth->count < 2 * truth->width))
		return error_set(err, EINVAL,
				 "%s needs a row of nodes' names, and two or more of what their "
				 "clocks read at one instant",
				 input_path(input));
	return rc;
}

int
truth_read(const char *path, struct truth **loaded, struct error *err)
{
	struct input *input;
	int rc = input_open(path, &input, err);

	if (rc < 0)
		return rc;
	*loaded = g_new0(struct truth, 1);
	(*loaded)->columns = name_map_create(NULL);
	if ((rc = read_lines(*loaded, input, err)) < 0)
		g_clear_pointer(loaded, truth_destroy);
	input_close(input);
	return rc;
}

bool
truth_offset(const struct truth *truth, const char *near, const char *far, int64_t near_ns,
	     int64_t *offset_ns)
{
	size_t a = GPOINTER_TO_SIZE(g_hash_table_lookup(truth->columns, near));
	size_t b = GPOINTER_TO_SIZE(g_hash_table_lookup(truth->columns, far));
	size_t width = truth->width, low = 0, high = truth->count / width - 1;
	const int64_t *before, *after;
	long double share;

	if (a-- == 0 || b-- == 0 || near_ns < truth->readings_ns[a] ||
	    near_ns > truth->readings_ns[high * width + a])
		return false;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		if (truth->readings_ns[middle * width + a] <= near_ns)
			low = middle;
		else
			high = middle;
	}
	before = &truth->readings_ns[low * width];
	after = before + width;
	share = (long double)(near_ns - before[a]) / (after[a] - before[a]);
	*offset_ns = before[b] + llroundl(share * (after[b] - before[b])) - near_ns;
	return true;
}
