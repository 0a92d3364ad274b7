/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/evidence.h"
#include "matrix/matrix_rows.h"

/*
 * Finds what holds a saved matrix's pairs below their limits. A pair is as slow as the worse of its
 * two ports, so a port is blamed only if all its pairs are low and a partner does better elsewhere.
 */

/* Start from all zeroes. */
struct bandwidth_blame {
	struct judged_pair *pairs;
	size_t pair_count;
};

void bandwidth_blame_add(struct bandwidth_blame *blame, struct evidence *evidence,
			 const struct cell_row *row);

/* Adds its faults to a reply of diagnose(), the worst first. `ports` are the matrix's. */
void bandwidth_blame_lay(struct bandwidth_blame *blame, struct evidence *evidence,
			 const json_t *ports, json_t *reply);

void bandwidth_blame_free(struct bandwidth_blame *blame);
