/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/diagnosis.h"
#include "diagnose/saved_selection.h"

struct fabric_file;

typedef int matrix_diagnoser(const json_t *matrix, struct health_limits limits, json_t **reply,
			     struct error *err);

/*
 * Gives a reply to `diagnose` from the edge records in journals, or passes on a saved matrix.
 * `paths` is as for journal_read(). Each window is diagnosed apart, and a fault that lasts is
 * listed once, with `first_ns` and `last_ns`. The records wait in a temporary file.
 * `known` may be NULL, and must be for a matrix, which is also selected whole.
 */
int diagnose_files(const char *const *paths, struct health_limits limits,
		   struct saved_selection selection, const struct fabric_file *known,
		   matrix_diagnoser *diagnose_matrix, json_t **reply, struct error *err);

/*
 * The same for a history that has a window or more. Unless `last_map` is NULL,
 * it gets a reference to the map as the journal ends, or NULL if there are no routes.
 */
int diagnose_history(struct saved_history *history, const struct health_limits *limits,
		     struct saved_selection selection, const struct fabric_file *known,
		     json_t **reply, struct fabric_map **last_map, struct error *err);
