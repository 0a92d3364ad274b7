/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_pairs.h"

const char *const matrix_pattern_names[] = {"mesh", "rail", "incast", "pairs", NULL};
