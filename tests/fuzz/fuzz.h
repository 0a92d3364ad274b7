/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What each fuzz_NAME.c defines. It returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the run with a finding unless the condition holds. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* The input with a terminator, in memory of just that size, for the caller to free. */
char *fuzz_text(const uint8_t *data, size_t size);

/* A folder of this process's own, in memory. It is removed at exit. */
const char *fuzz_folder(void);
void fuzz_empty_folder(void);

/* Writes a file in that folder. The path is valid until the next call. */
const char *fuzz_file(const char *name, const void *data, size_t size);
