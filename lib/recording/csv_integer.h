/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <endian.h>
#include <string.h>

#include "recording/csv_reader.h"

/* Whole numbers in CSV cells, read exactly or not at all. */

int csv_integer_of_any_form(const struct csv_row *row, int column, int64_t least, int64_t most,
			    int64_t *value, struct error *err);

/* Adds up neighbouring digits, then pairs, then fours, all within one word. */
static inline bool
eight_digits(const char *text, uint32_t *value)
{
	uint64_t word;

	memcpy(&word, text, sizeof(word));
	word = le64toh(word) ^ 0x3030303030303030;
	if (((word + 0x0606060606060606) | word) & 0xf0f0f0f0f0f0f0f0)
		return false;
	word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
	word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
	*value = (uint32_t)(word * 10000 + (word >> 32));
	return true;
}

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
	for (uint32_t eight; i + 8 <= cell->bytes && eight_digits(cell->text + i, &eight); i += 8)
		magnitude = magnitude * 100000000 + eight;
	for (; i < cell->bytes && cell->text[i] >= '0' && cell->text[i] <= '9'; i++)
		magnitude = magnitude * 10 + (cell->text[i] - '0');
	if (i < cell->bytes || i > 19 || magnitude > (uint64_t)most || (int64_t)magnitude < least)
		return csv_integer_of_any_form(row, column, least, most, value, err);
	*value = (int64_t)magnitude;
	return 1;
}
