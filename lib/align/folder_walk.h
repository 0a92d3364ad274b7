/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "errors.h"

/* `named` is true for the path itself, and false for a file found under it. */
typedef int file_visitor(const char *path, bool named, void *context, struct error *err);

/*
 * Visits `path` if it is a file. If it is a folder, visits in order of name the files in and under
 * it that match the extended shell pattern, leaving out hidden ones. Stops at a negative result.
 */
int folder_walk(const char *path, const char *pattern, file_visitor *visit, void *context,
		struct error *err);
