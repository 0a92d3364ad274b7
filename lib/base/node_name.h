/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <string.h>

/* The length of "gpu1" in "gpu1.example.org". An IPv4 address has no shorter form. */
static inline size_t
short_name_length(const char *name)
{
	return name[strspn(name, "0123456789.:")] == '\0' ? strlen(name) : strcspn(name, ".");
}

/* Whether they are equal, or one is the other with a domain added. */
static inline bool
node_names_match(const char *a, const char *b)
{
	size_t shared = 0;

	while (a[shared] != '\0' && a[shared] == b[shared])
		shared++;
	if (a[shared] == b[shared])
		return true;
	return short_name_length(a) == short_name_length(b) &&
	       ((a[shared] == '.' && b[shared] == '\0') || (a[shared] == '\0' && b[shared] == '.'));
}
