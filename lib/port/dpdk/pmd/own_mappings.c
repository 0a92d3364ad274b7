/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/own_mappings.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* A line of that file reads "START-END RIGHTS OFFSET MAJOR:MINOR INODE NAME". */
unsigned int
own_mappings_find(const struct stat *file, struct own_mapping *found, unsigned int most)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char identity[64], *line = NULL;
	unsigned int count = 0;
	size_t size = 0;

	if (maps == NULL)
		return 0;
	snprintf(identity, sizeof(identity), " %02x:%02x %ju ", major(file->st_dev),
		 minor(file->st_dev), (uintmax_t)file->st_ino);
	while (count < most && getline(&line, &size, maps) > 0) {
		void *start, *end;

		if (strstr(line, " rw-s ") != NULL && strstr(line, identity) != NULL &&
		    sscanf(line, "%p-%p", &start, &end) == 2)
			found[count++] = (struct own_mapping){start, (char *)end - (char *)start};
	}
	free(line);
	fclose(maps);
	return count;
}
