/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnosis.h"

/*
 * Diagnoses of what was measured earlier. Each gives a reply to `diagnose`, or fails on bad input.
 */

/* From the result of a matrix. A limit of 0, or below 0 for loss, is taken from the result. */
int diagnose_matrix(const json_t *matrix, struct health_limits limits, json_t **reply,
		    struct error *err);

/*
 * From one saved matrix, or from the edge records in journals; `paths` is as for journal_read().
 * Each window is diagnosed apart, and a fault that lasts is listed once, with `first_ns` and
 * `last_ns`. The records wait in a temporary file, and take 16 bytes each in memory.
 */
int diagnose_files(const char *const *paths, struct health_limits limits, json_t **reply,
		   struct error *err);

/* Adds `v` and `faults` to a whole result, and `passed`: it is complete, with no bad cell and no
 * error. */
void matrix_add_verdict(json_t *matrix);
