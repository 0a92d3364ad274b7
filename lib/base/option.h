/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdio.h>

#include "base/field.h"

/*
 * A table of fields declares each option's flag, config key, default, range and help. Flags and
 * files are first gathered in a JSON object, keyed by name with _ for -, which then fills a struct.
 * People type these, so a value may be text whatever its type. Integers are int64_t, choices are
 * int, and texts are pointers.
 */

#define OPTION_AUTO (-1)

/*
 * Adds the command line's flags to `given`, with "help" for --help and "version" for --version.
 * Moves the operands to the end of argv and returns the index of the first.
 */
int options_read_flags(const struct field *table, int argc, char **argv, json_t *given,
		       struct error *err);

/*
 * Sets the fields of `values` to their presets and then from `given`, which must outlive them.
 * Errors name a key of `place`, or a flag if `place` is NULL. Unknown keys are errors.
 */
int options_apply(const struct field *table, json_t *given, const char *place, void *values,
		  struct error *err);

/* The values in force, in the form that options_apply() reads. */
json_t *options_to_json(const struct field *table, const void *values);

void options_print_help(const struct field *table, FILE *out);
