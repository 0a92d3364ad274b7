/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* A latency matrix, for people and for spreadsheets. */

/*
 * A grid of ports, a heat map of hosts or a mark for each host: the first that is not too wide.
 * Then the worst pairs, the verdict and what it covered.
 */
void matrix_print(FILE *out, const json_t *matrix, bool every_pair);

/* A row for each cell. */
void matrix_print_csv(FILE *out, const json_t *matrix);

/* Start from all zeroes but `out`, and release `shown` at the end. */
struct matrix_progress {
	FILE *out;
	size_t lines_drawn;
	json_t *shown; /* the last status that was printed as plain lines */
};

/* Redraws a table of hosts on a terminal; elsewhere it prints a line for what has changed. */
void matrix_progress_show(struct matrix_progress *progress, json_t *status);
