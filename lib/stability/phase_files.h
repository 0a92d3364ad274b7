/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"
#include "stability/phase.h"

/* Phase from users' files: of each node in some journals, or of each file that is a column. */

struct phase_settings {
	int64_t tau0_ns, column; /* for columns; 0: the default */
	const char *nodes;       /* for journals: a hostlist, or NULL for all */
};

struct named_phase {
	char *name;
	struct phase phase;
};

struct phase_set {
	struct named_phase *series;
	size_t count;
	bool of_nodes; /* else the names are files' */
};

/* `paths` ends with NULL. Start from all zeroes, and clear the set even if this fails. */
int phase_files_read(const char *const *paths, const struct phase_settings *settings,
		     struct phase_set *set, struct error *err);
void phase_set_clear(struct phase_set *set);
