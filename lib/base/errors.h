/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <errno.h>

#include "base/util.h"

/*
 * Library calls fail by returning a negative errno. Those that a user can cause to fail also fill
 * in one of these with the cause, the place and the remedy. -EINVAL means bad input.
 */
struct error {
	char text[1536]; /* with room for a few node names at their longest */
};

/* Both return -code, and may quote err->text to add to it. The second appends strerror(code). */
#define error_set(err, code, ...) error_code(error_format(err, code, 0, __VA_ARGS__))
#define error_errno(err, code, ...) error_code(error_format(err, code, 1, __VA_ARGS__))
#define error_no_memory(err) error_set(err, ENOMEM, "out of memory")

int error_format(struct error *err, int code, int with_reason, const char *format, ...)
	PRINTF_LIKE(4);

/* Inline, so that compilers and analysers know that a failure is never 0. */
static inline int
error_code(int code)
{
	return code > 0 ? -code : -EIO;
}
