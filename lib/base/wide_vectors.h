/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

/* Builds a static function a second time, for CPUs with 32-byte vectors. The loader chooses. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) /* whose runtime starts after that */
#define FOR_WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define FOR_WIDE_VECTORS
#endif
