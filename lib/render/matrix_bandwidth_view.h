/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* The throughput of a matrix's slowest ports and pairs, or of all, and what was not tested. */
void matrix_print_bandwidth(FILE *out, const json_t *matrix, bool all);
