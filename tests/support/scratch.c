/* SPDX-License-Identifier: BSD-3-Clause */
#include "scratch.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static char folder[] = "/tmp/sonde-test-XXXXXX";

void
scratch_create(void)
{
	cr_assert_not_null(mkdtemp(folder));
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

void
scratch_remove(void)
{
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

struct path
scratch_path(const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", folder, name);
	return path;
}

struct path
scratch_write(const char *name, const char *text)
{
	struct path path = scratch_path(name);
	FILE *file;

	for (char *slash = path.text + sizeof(folder); (slash = strchr(slash, '/')) != NULL;) {
		*slash = '\0';
		mkdir(path.text, 0755);
		*slash++ = '/';
	}
	file = fopen(path.text, "w");
	cr_assert_not_null(file, "cannot write %s", path.text);
	fputs(text, file);
	cr_assert_eq(fclose(file), 0);
	return path;
}
