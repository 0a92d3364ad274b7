/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/un.h>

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
