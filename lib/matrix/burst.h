/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix_cell.h"

/*
 * The exchanges of one pair of a matrix. They span some milliseconds, which is too short for the
 * edge fit, so they are all kept and read at the end.
 */
struct burst;

/* Release it with g_free(). */
struct burst *burst_create(size_t exchanges);

/* Fit for a poll core. What comes beyond the stated number is ignored. */
void burst_add(struct burst *burst, const struct exchange *exchange);

/* Once, after the last exchange. */
struct matrix_cell burst_summarise(struct burst *burst);
