/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnosis.h"

/* Diagnoses of what was measured earlier. Each gives a reply to `diagnose`, or fails on bad input.
 */

/* From the result of a matrix. A limit of 0, or below 0 for loss, is taken from the result. */
int diagnose_matrix(const json_t *matrix, struct health_limits limits, json_t **reply,
		    struct error *err);

/*
 * From the edge records in journal files or folders; the list ends with NULL. Each
 * window is diagnosed apart, and a fault that lasts is listed once, with `first_ns` and `last_ns`.
 */
int diagnose_journal(const char *const *paths, const struct health_limits *limits, json_t **reply,
		     struct error *err);

/* Adds `faults` to a whole result, and `passed`: it is complete, with no bad cell and no error. */
void matrix_add_verdict(json_t *matrix);
