/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "base/errors.h"

/*
 * Refuses a name that is neither a type of record nor among `others`, which ends with NULL or is
 * NULL. A misspelt type would otherwise select nothing, and look like a quiet fleet.
 */
int record_type_check(const char *type, const char *const *others, struct error *err);

/* Whether `types` selects any of a node's clock records, or any of the rest. NULL selects all. */
bool types_select_clocks(const char *const *types);
bool types_select_edges(const char *const *types);
