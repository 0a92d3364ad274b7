/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <string.h>

/*
 * A vector is a typed pointer and a size_t count, both zero at first. Free it with g_free().
 * APPEND() adds a zeroed element and returns it. The room doubles whenever the count is a power
 * of two, so the room need not be stored.
 */
#define APPEND(items, count)                                                                       \
	((__typeof__(items))vector_append(&(items), &(count), sizeof(*(items))))

/* Points `item` at each element in turn. C forbids adding even 0 to an empty vector's NULL. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here */
#define FOR_EACH(item, items, count)                                                               \
	for (__typeof__(&*(items)) item = (items); (count) > 0 && item < (items) + (count); item++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *
vector_append(void *items_at, size_t *count, size_t item_bytes)
{
	char *items;

	/* gcc 12 takes the fortified memcpy() of a local's address for a dangling pointer. */
	__builtin_memcpy(&items, items_at, sizeof(items));
	if ((*count & (*count - 1)) == 0) {
		items = g_realloc_n(items, *count > 0 ? 2 * *count : 1, item_bytes);
		__builtin_memcpy(items_at, &items, sizeof(items));
	}
	return memset(items + (*count)++ * item_bytes, 0, item_bytes);
}
