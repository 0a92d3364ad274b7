/* SPDX-License-Identifier: BSD-3-Clause */
#include "folders.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

const char *
folder_choose(const char *given, const char *fallback)
{
	const char *inherited = getenv("SONDE_DIR");

	if (given != NULL)
		return given;
	return inherited != NULL && inherited[0] != '\0' ? inherited : fallback;
}

int
folder_create(const char *path)
{
	char *partial = strdup(path);
	int rc;

	if (partial == NULL)
		return -ENOMEM;
	for (char *slash = partial; *slash != '\0' && (slash = strchr(slash + 1, '/')) != NULL;) {
		*slash = '\0';
		mkdir(partial, 0755);
		*slash = '/';
	}
	rc = mkdir(path, 0755) < 0 && errno != EEXIST ? -errno : 0;
	free(partial);
	return rc;
}

struct sockaddr_un
query_socket_address(int run_dir_fd)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" QUERY_SOCKET_NAME,
		 run_dir_fd);
	return address;
}
