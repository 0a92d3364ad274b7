/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <limits.h>

/* A folder of a test's own: TestSuite(name, .init = scratch_create, .fini = scratch_remove) */
void scratch_create(void);
void scratch_remove(void);

struct path {
	char text[PATH_MAX];
};

struct path scratch_path(const char *name);

/* Writes a file in the folder, and makes the folders that lead to it. */
struct path scratch_write(const char *name, const char *text);
