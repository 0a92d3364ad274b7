/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <sys/stat.h>

struct own_mapping {
	char *start;
	size_t bytes;
};

/*
 * For af_xdp, which does not say what it has mapped. Finds where the process has that
 * file or socket mapped shared and writable, and returns in how many places, up to `most`.
 */
unsigned int own_mappings_find(const struct stat *file, struct own_mapping *found,
			       unsigned int most);
