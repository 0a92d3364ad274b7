/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/errors.h"

/* Where a daemon keeps its files, for it and for those who ask it. */

#define RUN_DIR_DEFAULT "/run/sonde"
#define STATE_DIR_DEFAULT "/var/lib/sonde"
#define QUERY_SOCKET_NAME "sonde.sock"

/* `given` if it is not NULL, else $SONDE_DIR, else `fallback`. */
const char *folder_choose(const char *given, const char *fallback);

/* Makes the folder and its parents. 0 also if it exists. */
int folder_create(const char *path);

/* Reaches the socket through the open folder, since a path may be longer than an address holds. */
struct sockaddr_un query_socket_address(int run_dir_fd);

/* A file without a name in $TMPDIR, or NULL. The second puts errno into words, and returns -EIO. */
FILE *temporary_file_open(struct error *err);
int temporary_file_failure(struct error *err);

/* `named` is true for the path itself, and false for a file found under it. */
typedef int file_visitor(const char *path, bool named, void *context, struct error *err);

/*
 * Visits `path` unless it is a folder. Of a folder, visits in order of name the files in and under
 * it that match the extended shell pattern, leaving out hidden ones. Stops at a negative result.
 */
int folder_walk(const char *path, const char *pattern, file_visitor *visit, void *context,
		struct error *err);
