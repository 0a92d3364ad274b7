/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/name_numbers.h"

#define KEY_SIZE 2048

/* Joins the parts in `buffer`, each with its terminator, and cuts off what does not fit. */
static struct map_key
key_of(const char *const *parts, char buffer[KEY_SIZE])
{
	char *end = buffer, *limit = buffer + KEY_SIZE;

	for (; *parts != NULL; parts++)
		end = memccpy(end, *parts, '\0', limit - end) ?: limit;
	return (struct map_key){buffer, end - buffer};
}

size_t
name_find(const struct name_numbers *numbers, const char *const *parts)
{
	char buffer[KEY_SIZE];
	void *found = byte_map_get(&numbers->map, key_of(parts, buffer));

	return found != NULL ? GPOINTER_TO_SIZE(found) - 1 : NAME_UNKNOWN;
}

size_t
name_number(struct name_numbers *numbers, const char *const *parts)
{
	size_t number = name_find(numbers, parts);
	char buffer[KEY_SIZE];

	if (number != NAME_UNKNOWN)
		return number;
	byte_map_add(&numbers->map, key_of(parts, buffer), GSIZE_TO_POINTER(numbers->count + 1));
	return numbers->count++;
}

void
name_numbers_free(struct name_numbers *numbers)
{
	byte_map_clear(&numbers->map, NULL);
	numbers->count = 0;
}
