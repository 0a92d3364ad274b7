/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/recording_four_stamps.h"

#include "base/nanotime.h"
#include "recording/csv_integer.h"
#include "recording/recording_format.h"

#define STAMPS 4
/* What is left of Unix seconds in a spreadsheet's 15 digits. */
#define SPREADSHEET_DECIMALS 5

/* A cell's one point or comma, if only digits follow it. Several would group thousands. */
static const char *
decimal_mark(const struct csv_cell *cell)
{
	const char *mark = cell->text + cell->bytes;

	while (mark > cell->text && g_ascii_isdigit(mark[-1]))
		mark--;
	if (mark == cell->text || (*--mark != '.' && *mark != ','))
		return NULL;
	return memchr(cell->text, *mark, mark - cell->text) == NULL ? mark : NULL;
}

/*
 * Without a unit in the header, stamps with a fraction are seconds, and others nanoseconds. 0 if
 * the row has no stamp.
 */
static int64_t
unit_shown_by(const struct csv_row *row)
{
	int64_t unit_ns = 0;

	for (int column = COLUMN_T1; column <= COLUMN_T4; column++) {
		const struct csv_cell *cell = &row->cells[column];
		const char *digit;

		if (cell->bytes == 0 || !g_ascii_isdigit(cell->text[cell->bytes - 1]))
			continue;
		unit_ns = 1;
		digit = decimal_mark(cell);
		while (digit != NULL && ++digit < cell->text + cell->bytes)
			if (*digit != '0')
				return NS_PER_S;
	}
	return unit_ns;
}

/*
 * Whole and fraction are read apart, since a double holds Unix seconds only to 240 ns. A stamp may
 * be off by its last digit. Writers drop trailing zeroes, so *digit_ns is the column's finest yet.
 */
static int
read_stamp(struct csv_row *row, int column, int64_t unit_ns, int64_t *digit_ns, struct stamp *stamp,
	   struct error *err)
{
	struct csv_cell *cell = &row->cells[column];
	const char *mark = unit_ns > 1 && cell->bytes > 0 ? decimal_mark(cell) : NULL;
	int64_t most = STAMP_MAX_NS / unit_ns - 1, fraction_ns = 0, place_ns = unit_ns;
	int rc;

	if (mark != NULL) {
		for (const char *digit = mark + 1; digit < cell->text + cell->bytes; digit++)
			fraction_ns += (*digit - '0') * (place_ns /= 10);
		cell->bytes = mark - cell->text;
	}
	rc = csv_integer(row, column, -most, most, &stamp->ns, err);
	if (rc < 0)
		return error_set(err, EINVAL,
				 "%s. A header such as t1_ns, t1_us or t1_s gives the unit",
				 err->text);
	if (rc == 0 && mark == NULL)
		return 0;
	stamp->ns = stamp->ns * unit_ns + (*cell->text == '-' ? -fraction_ns : fraction_ns);
	*digit_ns = CLAMPED(place_ns, 1, *digit_ns);
	stamp->slack_ns = *digit_ns - 1;
	stamp->source = STAMP_USER;
	return 0;
}

static bool
shows_all_digits(const struct csv_cell *cell)
{
	const char *mark = cell->bytes > 0 ? decimal_mark(cell) : NULL;

	return mark != NULL && cell->text + cell->bytes - mark > 1 + SPREADSHEET_DECIMALS;
}

static void
name_if_unnamed(struct csv_row *row, const struct csv_reader *csv, int column, const char *name)
{
	if (!csv_has_column(csv, column))
		row->cells[column] = (struct csv_cell){name, strlen(name)};
}

int
four_stamps_read(struct foreign_reader *reader, struct csv_reader *csv, struct error *err)
{
	const struct csv_row *next;
	int64_t unit_ns = 0, digits_ns[STAMPS] = {NS_PER_S, NS_PER_S, NS_PER_S, NS_PER_S};
	int rc;

	while ((rc = csv_next(csv, &next, err)) > 0) {
		struct packet_row packets[DIRECTIONS] = {
			{.has_seq = true, .seq = reader->exchanges},
			{.has_seq = true, .seq = reader->exchanges}};
		struct stamp *stamps[STAMPS] = {
			&packets[FORWARD].passage.tx, &packets[FORWARD].passage.rx,
			&packets[BACKWARD].passage.tx, &packets[BACKWARD].passage.rx};
		struct csv_row row = *next;

		reader->exchanges++;
		unit_ns = unit_ns ?: unit_shown_by(&row);
		if (shows_all_digits(&row.cells[COLUMN_T2]))
			reader->round_stamps_in_a_row = 0;
		name_if_unnamed(&row, csv, COLUMN_SRC, "src");
		name_if_unnamed(&row, csv, COLUMN_DST, "dst");
		for (int i = 0; i < STAMPS && rc >= 0; i++)
			rc = read_stamp(&row, COLUMN_T1 + i,
					csv_unit_ns(csv, COLUMN_T1 + i) ?: unit_ns ?: 1, &digits_ns[i], stamps[i], err);
		if (rc >= 0)
			rc = foreign_reader_add(reader, &row, &packets[FORWARD], false, err);
		/* A request that was lost has no answer to lose. */
		if (rc >= 0 && (stamp_taken(stamps[2]) || stamp_taken(stamps[3])))
			rc = foreign_reader_add(reader, &row, &packets[BACKWARD], true, err);
		if (rc < 0)
			return rc;
	}
	return rc;
}
