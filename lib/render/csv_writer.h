/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/*
 * JSON objects as rows of RFC 4180 CSV. `fields` ends with NULL; dots lead into nested objects, and
 * become `_` in the header. What is null or absent is empty. Text that a spreadsheet would take for
 * a formula gets an apostrophe before it.
 */
void csv_print_header(FILE *out, const char *const *fields);
void csv_print_row(FILE *out, const char *const *fields, const json_t *row);
