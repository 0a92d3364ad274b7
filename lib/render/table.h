/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/util.h"

/* Shows part of a JSON reply to people, so that a command describes its output only once. */

enum cell_format {
	CELL_PLAIN,    /* text, a number, yes or no, or an array of those */
	CELL_DURATION, /* nanoseconds, shown to about three digits in a fitting unit */
	CELL_BOUND,    /* the same, rounded up: for how far the truth may lie from an estimate */
	CELL_PERCENT,  /* a ratio */
};

/* A list of columns ends with one that has no title. */
struct column {
	const char *title;
	const char *field; /* in each row; dots lead into nested objects: "rtt_ns.p50" */
	enum cell_format format;
};

/* One line for each object in `rows`. What is null or absent shows as "-". */
void table_print(FILE *out, const struct column *columns, const json_t *rows);

/* A field as a column names it, or NULL. */
json_t *reply_field(const json_t *row, const char *field);

/* A field's text or number, where dots lead into nested objects. "" and 0 if it is absent. */
const char *reply_text(const json_t *reply, const char *field);
int64_t reply_integer(const json_t *reply, const char *field);

/* One line, on which text from other hosts can neither start another nor drive the terminal. */
void line_print(FILE *out, const char *format, ...) PRINTF_LIKE(2);

/* Such a line for each text in the array, after the prefix. */
void lines_print(FILE *out, const char *prefix, const json_t *texts);

/* Prints text that is JSON already, escaping DEL and the C1 controls, which JSON leaves bare. */
void json_text_print(FILE *out, const char *text);

/* The reply as it is, on one line. */
void reply_print_json(FILE *out, const json_t *reply);

/* Whether `out` is a terminal and NO_COLOR is unset or empty. */
bool colour_allowed(FILE *out);

struct cell_text {
	char text[32];
};

struct cell_text cell_duration(double ns);
struct cell_text cell_bound(double ns);
