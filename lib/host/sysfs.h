/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/util.h"

/* Small files under /sys and /proc. Values are returned whole, for use within one expression. */

struct sysfs_path {
	char text[PATH_MAX];
};

struct sysfs_text {
	char text[256];
};

/* An absolute path under `root`, which is NULL for the real one. */
struct sysfs_path sysfs_path(const char *root, const char *format, ...) PRINTF_LIKE(2);

/* Each of these takes a folder and a name within it. */
bool sysfs_exists(const char *folder, const char *name);

/* The first line, without trailing blanks. Empty if it cannot be read. */
struct sysfs_text sysfs_line(const char *folder, const char *name);

/* The decimal or 0x number that the file starts with. */
int64_t sysfs_integer(const char *folder, const char *name, int64_t otherwise);

/* The last part of the path that a symbolic link holds. Empty if there is no such link. */
struct sysfs_text sysfs_link_name(const char *folder, const char *name);

/* The names in a folder in natural order, with no dot files. Empty if it cannot be read. */
struct sysfs_names {
	struct dirent **entries;
	size_t count;
};

struct sysfs_names sysfs_names_read(const char *folder);
void sysfs_names_free(struct sysfs_names *names);

/* Copies text into an array, cut to fit. */
#define TEXT_COPY(array, source)                                                                   \
	snprintf(array, sizeof(array), "%.*s", (int)sizeof(array) - 1, source)
