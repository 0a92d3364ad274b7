/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "journal/journal_entry.h"

/*
 * A day of a fleet is gigabytes of edge, clock and wall records, on which jansson would spend
 * minutes. This reads such a line straight into its struct, about ten times as fast, whatever the
 * order of its fields. It gives exactly what the full parser would, or else false: for any other
 * type, any error, and rare forms such as escapes or exponents. `text` must end with a NUL.
 *
 * An edge's paths are most of its line. Unless they are wanted, they are passed over unchecked.
 */
bool record_skim(const char *text, size_t bytes, bool with_paths, struct journal_entry *entry);
