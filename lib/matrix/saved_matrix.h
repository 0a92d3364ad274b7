/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/diagnosis.h"

/* Gives a reply to `diagnose`. A limit of 0, or below 0 for loss, is taken from the matrix. */
int diagnose_matrix(const json_t *matrix, struct health_limits limits, json_t **reply,
		    struct error *err);

/* Adds a later page of `matrix_status` to the first, and takes it over. */
void matrix_join_page(json_t *matrix, json_t *page);

/* The `map` query that would help to place its faults, or NULL if no pair has a flaw. */
json_t *matrix_map_request(const json_t *matrix);

/* Keeps the reply to that as its `map`, unless it is an error or has no switches. */
void matrix_add_map(json_t *matrix, const json_t *reply);

/* Adds `v`, `faults` and `passed` to a whole result. It passes with no bad cell and no error. */
void matrix_add_verdict(json_t *matrix);
