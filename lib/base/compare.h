/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

/* -1, 0 or 1. A difference could overflow, or be rounded to 0. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For qsort() and bsearch(), in rising order. */

static inline int
compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static inline int
compare_int64s(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static inline int
compare_uint32s(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}
