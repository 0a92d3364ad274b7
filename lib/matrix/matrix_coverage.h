/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix_grid.h"

/* The `coverage` of a matrix's result: how much of its pattern it has, also as a sentence. */
json_t *matrix_coverage(const struct matrix_grid *grid);
