/* SPDX-License-Identifier: BSD-3-Clause */
#include "fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/dev/shm/sonde-fuzz-XXXXXX";
static int folder_made;

void
fuzz_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
	abort();
}

char *
fuzz_text(const uint8_t *data, size_t size)
{
	char *text = calloc(size + 1, 1);

	require(text != NULL);
	return memcpy(text, data, size);
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type;
	return place->level > 0 ? remove(path) : 0;
}

void
fuzz_empty_folder(void)
{
	nftw(fuzz_folder(), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void
remove_folder(void)
{
	fuzz_empty_folder();
	rmdir(folder);
}

const char *
fuzz_folder(void)
{
	if (!folder_made) {
		require(mkdtemp(folder) != NULL);
		folder_made = 1;
		atexit(remove_folder);
	}
	return folder;
}

const char *
fuzz_file(const char *name, const void *data, size_t size)
{
	static char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", fuzz_folder(), name);
	file = fopen(path, "w");
	require(file != NULL);
	require(fwrite(data, 1, size, file) == size);
	require(fclose(file) == 0);
	return path;
}
