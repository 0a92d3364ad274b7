/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/line_reader.h"

/* The cells of a line, for a table of any kind. csv_reader.h reads one whose columns are known. */

/* Without its quotes and padding. It does not end with a NUL. */
struct csv_cell {
	const char *text;
	size_t bytes;
};

/* Returns where the cell ends, at a separator or at `end`; NULL if its quotes stay open. */
const char *csv_take_cell(const char *at, const char *end, char separator, struct csv_cell *cell);

/* Copies a cell's text, with doubled quotes undone, and returns its length. `out`: bytes + 1. */
size_t csv_unquote(const struct csv_cell *cell, char *out);

/* Whether it is empty, or says NaN, null or the like. */
bool csv_cell_is_blank(struct csv_cell cell);

/* A vector. */
struct csv_cells {
	struct csv_cell *cells;
	size_t count;
};

/* The likeliest, or else a space, which stands for any run of them. */
char csv_separator_of(const struct text_line *line);

/*
 * Fills `cells`, which may be used again. Returns their number, less the empty ones at the end: 0
 * for a blank line or a comment.
 */
size_t csv_split(const struct text_line *line, char separator, struct csv_cells *cells);
