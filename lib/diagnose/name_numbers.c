/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/name_numbers.h"

#include <string.h>

#include "base/map.h"

#define KEY_SIZE 2048
#define SEPARATOR '\xff' /* no UTF-8 text has it */

/* Joins the parts into `key`, and cuts off what does not fit. */
static size_t
look_up(const struct name_numbers *numbers, const char *const *parts, char key[KEY_SIZE])
{
	char *end = key, *last = key + KEY_SIZE - 1;
	void *number;

	for (; *parts != NULL && end < last; parts++) {
		end = mempcpy(end, *parts, strnlen(*parts, last - end - 1));
		*end++ = SEPARATOR;
	}
	*end = '\0';
	if (numbers->table == NULL ||
	    !g_hash_table_lookup_extended(numbers->table, key, NULL, &number))
		return NAME_UNKNOWN;
	return GPOINTER_TO_SIZE(number);
}

size_t
name_find(const struct name_numbers *numbers, const char *const *parts)
{
	char key[KEY_SIZE];

	return look_up(numbers, parts, key);
}

size_t
name_number(struct name_numbers *numbers, const char *const *parts)
{
	char key[KEY_SIZE];
	size_t number = look_up(numbers, parts, key);

	if (number != NAME_UNKNOWN)
		return number;
	if (numbers->table == NULL)
		numbers->table = name_map_create(NULL);
	number = g_hash_table_size(numbers->table);
	g_hash_table_insert(numbers->table, g_strdup(key), GSIZE_TO_POINTER(number));
	return number;
}

void
name_numbers_free(struct name_numbers *numbers)
{
	g_clear_pointer(&numbers->table, g_hash_table_destroy);
}
