/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/wide_vectors.h"

bool wide_vectors;

#ifdef __x86_64__
static __attribute__((constructor)) void
detect_wide_vectors(void)
{
	__builtin_cpu_init();
	wide_vectors = __builtin_cpu_supports("avx2");
}
#endif
