/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "recording/csv_split.h"

/*
 * Streams a table as people save it: separated by commas, semicolons, tabs or bars, with columns in
 * any order and letter case. Titles above the header, blank rows, rows that start with # and
 * repeated headers are skipped.
 */
struct csv_reader;

#define CSV_NAMES_MAX 32

struct csv_row {
	const char *path;
	const char *const *names;
	uint64_t line;
	bool ended; /* false for a last row that lacks its newline */
	/* For each name. `text` is NULL if there is no such column, or the row ends before it. */
	struct csv_cell cells[CSV_NAMES_MAX + 1]; /* the last takes the unknown columns */
};

/* A table that comes in two layouts. */
struct csv_layouts {
	const char *const *names; /* they end with NULL */
	uint32_t required[2]; /* a bit for each name: the header must have all of one of these */
	uint32_t times;       /* names that may have a unit after them: "t1_us" or "T1 (s)" */
};

/* The path and the names must outlive the reader. */
int csv_open(const char *path, const struct csv_layouts *layouts, struct csv_reader **opened,
	     struct error *err);
void csv_close(struct csv_reader *reader);

bool csv_has_column(const struct csv_reader *reader, int column);

/* Of a time: how many nanoseconds its unit has, or 0 if the header gives none. */
int64_t csv_unit_ns(const struct csv_reader *reader, int column);

/* Returns 1 with a row that lasts until the next call, 0 at the end, or a negative errno. */
int csv_next(struct csv_reader *reader, const struct csv_row **row, struct error *err);

/* Fails with -EINVAL, and puts the file and line before the message. */
#define csv_error(row, err, format, ...)                                                           \
	error_set(err, EINVAL, "%s:%llu: " format, (row)->path, (unsigned long long)(row)->line,   \
		  ##__VA_ARGS__)
