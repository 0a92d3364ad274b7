/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/input.h"
#include "journal/journal_entry.h"
#include "journal/journal_gap.h"

/* The files that a folder stands for, as an extended pattern. A state folder also holds leases. */
#define JOURNAL_NAMES "!(leases).jsonl?(.gz|.zst)"

#define SAVED_MATRIX_VERSION 1

/* A negative return ends the reading; the file and line are then put before the error's text. */
typedef int entry_visitor(const struct journal_entry *entry, void *context, struct error *err);
typedef int journal_visitor(const json_t *record, void *context, struct error *err);

/*
 * Calls `visit` for each record of the given types in `paths`. Both lists end with NULL. A path is
 * a file or a pipe, compressed or not, or a folder, which stands for the JOURNAL_NAMES in and below
 * it. A saved matrix is refused unless "matrix" is among the types, and an edge may lack its
 * paths unless "paths" is.
 *
 * Records come in the order of their files, so sort by time where it matters. A daemon's record
 * that is stored several times, as in two spans that overlap, comes once. A last line that a crash
 * cut short is skipped with a warning. Any other bad line, or one of a later version, gives
 * -EINVAL.
 *
 * Whatever the types, it warns of what the journal's `gap` records say is missing. Ask for "gap" to
 * put that in a result too.
 */
int journal_read_entries(const char *const *paths, const char *const *types, entry_visitor *visit,
			 void *context, struct error *err);

/* The same for an input that the caller has opened, to see what kind it is. */
int journal_read_input(struct input *input, const char *const *types, entry_visitor *visit,
		       void *context, struct error *err);

/* As the first, with each record as it was written, which is much slower. NULL means all types. */
int journal_read(const char *const *paths, const char *const *types, journal_visitor *visit,
		 void *context, struct error *err);

enum input_kind {
	INPUT_JOURNAL, /* or other JSON, or nothing at all: the journal's reader names the flaw */
	INPUT_MATRIX,
	INPUT_MAP,
	INPUT_TABLE,
};

enum input_kind input_kind_of(const struct input *input);
