/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

/*
 * The packet path's vector code is written once, in the compiler's portable vector types, and built
 * twice: into an ordinary function, and into one that is FOR_WIDE_VECTORS.
 */
#ifdef __x86_64__
#define FOR_WIDE_VECTORS __attribute__((target("avx2")))
#else
#define FOR_WIDE_VECTORS
#endif

/* Whether this CPU can run the second. Tests clear it, to hold the two builds equal. */
extern bool wide_vectors;
