/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "errors.h"

/* A negative return ends the reading; the file and line are then put before the error's text. */
typedef int journal_visitor(const json_t *record, void *context, struct error *err);

/*
 * Calls `visit` for each record of the given types in `paths`. Both lists end with NULL; NULL for
 * `types` means all. A path is a file, gzipped or not, or a folder, which stands for the *.jsonl
 * and *.jsonl.gz files in it and in its subfolders.
 *
 * Records come in the order of their files, so sort by time where it matters. A clock, wall or
 * timescale record that is stored several times comes once. A last line that a crash cut short is
 * skipped with a warning. Any other bad line, or one of a later version, gives -EINVAL.
 */
int journal_read(const char *const *paths, const char *const *types, journal_visitor *visit,
		 void *context, struct error *err);

/* Sees each line that a daemon wrote before it is parsed, repeats too. True if it took the line. */
struct journal_line;
typedef bool journal_shortcut(const struct journal_line *line, void *context);

/* As journal_read() for all types, but `visit` gets only what the shortcut leaves. */
int journal_read_with_shortcut(const char *const *paths, journal_shortcut *shortcut,
			       journal_visitor *visit, void *context, struct error *err);
