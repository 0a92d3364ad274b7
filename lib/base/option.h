/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/errors.h"

/*
 * One table declares each option's flag, config key, default, range and help. Flags and files are
 * first gathered in a JSON object, keyed by name with _ for -, which then fills a struct's fields.
 */

enum option_type {
	OPTION_FLAG,    /* bool */
	OPTION_TEXT,    /* const char *, NULL if unset */
	OPTION_NAMES,   /* const char *; a file may also give an array, which is joined by commas */
	OPTION_INTEGER, /* int64_t */
	OPTION_REAL,    /* double */
	OPTION_DURATION, /* int64_t, in nanoseconds */
	OPTION_BYTES,    /* int64_t, written 4096, 64K, 16M or 1G */
	OPTION_CHOICE,   /* int or an enum: an index into `choices` */
	OPTION_LIST,     /* repeatable; json_t *: an array, or NULL if unset */
	OPTION_TABLE,    /* the options of `table`, whose struct lies at `offset` */
};

#define OPTION_AUTO (-1)

/* A table ends with an entry that has neither a name nor a table. */
struct option_def {
	const char *name;
	enum option_type type;
	size_t offset;
	const char *argument; /* its name in the help */
	const char *help;
	const char *preset; /* the default as a user writes it; NULL leaves the field alone */
	double least, most; /* for numbers; unchecked if equal */
	const char *const *choices; /* ends with NULL */
	const struct option_def *table;
	char letter;
	bool may_be_auto; /* a duration that also takes the word auto, as OPTION_AUTO */
};

/* Fills an entry's first fields: {OPTION("gap", DURATION, struct settings, gap_ns), ...} */
#define OPTION(flag, kind, owner, field)                                                           \
	.name = (flag), .type = OPTION_##kind, .offset = offsetof(owner, field)
#define OPTIONS_OF(inner, owner, field)                                                            \
	.type = OPTION_TABLE, .table = (inner), .offset = offsetof(owner, field)

/*
 * Adds the command line's flags to `given`, with "help" for --help and "version" for --version.
 * Moves the operands to the end of argv and returns the index of the first.
 */
int options_read_flags(const struct option_def *table, int argc, char **argv, json_t *given,
		       struct error *err);

/*
 * Sets the fields of `values` to their presets and then from `given`, which must outlive them.
 * Errors name a key of `place`, or a flag if `place` is NULL. Unknown keys are errors.
 */
int options_apply(const struct option_def *table, json_t *given, const char *place, void *values,
		  struct error *err);

/* The values in force, in the form that options_apply() reads. */
json_t *options_to_json(const struct option_def *table, const void *values);

void options_print_help(const struct option_def *table, FILE *out);
