/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "csv_reader.h"

/* Whole numbers in CSV cells, read exactly or not at all. */

int csv_integer_of_any_form(const struct csv_row *row, int column, int64_t least, int64_t most,
			    int64_t *value, struct error *err);

/*
 * Returns 1 with a value from `least` to `most`, 0 for a cell that is empty or says NaN, null or
 * the like, or -EINVAL. "12.0" and "1,234,567" are read. "1.79E+18" has lost digits, and is not.
 */
static inline int
csv_integer(const struct csv_row *row, int column, int64_t least, int64_t most, int64_t *value,
	    struct error *err)
{
	const struct csv_cell *cell = &row->cells[column];
	uint64_t magnitude = 0;
	size_t i = 0;

	*value = 0;
	if (cell->bytes == 0)
		return 0;
	for (; i < cell->bytes && cell->text[i] >= '0' && cell->text[i] <= '9'; i++)
		magnitude = magnitude * 10 + (cell->text[i] - '0');
	if (i < cell->bytes || i > 19 || magnitude > (uint64_t)most || (int64_t)magnitude < least)
		return csv_integer_of_any_form(row, column, least, most, value, err);
	*value = (int64_t)magnitude;
	return 1;
}
