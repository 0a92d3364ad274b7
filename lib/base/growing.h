/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdlib.h>
#include <string.h>

/*
 * Appends a zeroed element to an array that only this has grown, and returns it, or NULL if memory
 * is short. The room doubles whenever the count is a power of two, so it need not be stored.
 */
#define APPEND(array, count) append_element(&(array), &(count), sizeof(*(array)))

static inline void *
append_element(void *array_at, size_t *count, size_t bytes)
{
	char *array;

	memcpy(&array, array_at, sizeof(array));
	if ((*count & (*count - 1)) == 0) {
		array = reallocarray(array, *count ? 2 * *count : 1, bytes);
		if (!array)
			return NULL;
		memcpy(array_at, &array, sizeof(array));
	}
	return memset(array + (*count)++ * bytes, 0, bytes);
}
