/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/nccl_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As in NCCL's misc/param.cc the first NAME=VALUE counts, and quotes are part of the value. */
static bool
find_in(const char *folder, const char *file_name, const char *name, struct configured *found)
{
	size_t length = strlen(name);
	bool is_found = false;
	char line[4096];
	FILE *file;

	if (folder == NULL)
		return false;
	snprintf(found->file, sizeof(found->file), "%s%s", folder, file_name);
	file = fopen(found->file, "re");
	if (file == NULL)
		return false;
	while (!is_found && fgets(line, sizeof(line), file) != NULL) {
		if (strncmp(line, name, length) != 0)
			continue;

		/* UCX allows blanks, and whoever wrote them for NCCL meant the same. */
		const char *rest = line + length + strspn(line + length, " \t");

		is_found = *rest++ == '=';
		if (is_found)
			snprintf(found->value, sizeof(found->value), "%.*s",
				 (int)strcspn(rest, "\r\n"), rest);
	}
	fclose(file);
	return is_found;
}

bool
nccl_config_find(const char *name, struct configured *found)
{
	const char *home = getenv("HOME"), *own = getenv("NCCL_CONF_FILE");

	if (strncmp(name, "UCX_", strlen("UCX_")) == 0)
		return find_in(".", "/ucx.conf", name, found) ||
		       find_in(getenv("UCX_CONFIG_DIR"), "/ucx.conf", name, found) ||
		       find_in(home, "/ucx.conf", name, found) ||
		       find_in("/etc/ucx", "/ucx.conf", name, found);
	return (own != NULL && own[0] != '\0' ? find_in(own, "", name, found)
					      : find_in(home, "/.nccl.conf", name, found)) ||
	       find_in("/etc", "/nccl.conf", name, found);
}
