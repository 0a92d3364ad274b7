/* SPDX-License-Identifier: BSD-3-Clause */
#include "recording/csv_integer.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NUMBER_SIZE 48
/* A tool that writes "12.0" held the number in a double, which is exact only up to here. */
#define EXACT_IN_DOUBLE (INT64_C(1) << 53)

/*
 * Copies "1 234 567" without its marks, and returns what follows. "1,234" could be a fraction, so a
 * single comma or point is not taken for a mark.
 */
static const char *
copy_grouped_digits(const char *text, char *digits)
{
	size_t leading = strspn(text, DIGITS), mark_bytes = strcspn(text + leading, DIGITS);
	const char *mark = text + leading, *at = mark;
	char *out = mempcpy(digits, text, leading);
	bool is_mark = mark_bytes == 1
			       ? strchr(",.' _", *mark) != NULL
			       : !strncmp(mark, "\xc2\xa0", 2) || !strncmp(mark, "\xe2\x80\xaf", 3);

	while (is_mark && leading >= 1 && leading <= 3 && strncmp(at, mark, mark_bytes) == 0 &&
	       strspn(at + mark_bytes, DIGITS) == 3) {
		out = mempcpy(out, at + mark_bytes, 3);
		at += mark_bytes + 3;
	}
	if (at == mark + 4 && strchr(",.", *mark) != NULL) {
		out = digits + leading;
		at = mark;
	}
	*out = '\0';
	return at;
}

static int
refuse_rounded(const struct csv_row *row, int column, const char *text, struct error *err)
{
	return csv_error(row, err,
			 "%s \"%s\" has been rounded by a spreadsheet or through floating point, "
			 "and its last digits are lost; use the original file, or import the "
			 "column as text",
			 row->names[column], text);
}

int
csv_integer_of_any_form(const struct csv_row *row, int column, int64_t least, int64_t most,
			int64_t *value, struct error *err)
{
	const struct csv_cell *cell = &row->cells[column];
	char text[NUMBER_SIZE], digits[NUMBER_SIZE];
	const char *start = text, *rest;
	bool negative, decimal;

	if (csv_cell_is_blank(*cell))
		return 0;
	snprintf(text, sizeof(text), "%.*s", (int)cell->bytes, cell->text);

	start += *start == '\''; /* how a spreadsheet is told to keep all digits */
	negative = *start == '-';
	rest = copy_grouped_digits(start + (negative || *start == '+'), digits);
	decimal = *rest == '.' || *rest == ',';
	if (*digits != '\0' &&
	    toupper((unsigned char)rest[decimal + strspn(rest + decimal, DIGITS)]) == 'E')
		return refuse_rounded(row, column, text, err);
	if (*digits == '\0' || strlen(text) != cell->bytes ||
	    rest[decimal ? 1 + strspn(rest + 1, "0") : 0] != '\0')
		return csv_error(row, err,
				 "%s \"%s\" is not a whole number; mend or remove the row",
				 row->names[column], text);
	errno = 0;
	*value = strtoll(digits, NULL, 10);
	if (decimal && *value > EXACT_IN_DOUBLE)
		return refuse_rounded(row, column, text, err);
	*value = negative ? -*value : *value;
	if (errno == ERANGE || *value < least || *value > most)
		return csv_error(row, err, "%s \"%s\" must be from %" PRId64 " to %" PRId64,
				 row->names[column], text, least, most);
	return 1;
}
