/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>

/* The value that would be at index `rank` if they were sorted. Overwrites them. */
double select_rank(double *values, size_t count, size_t rank);
