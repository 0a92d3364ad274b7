/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/map.h"

/* Counting by small numbers, for loops over a million routes. All zeroes is an empty start. */

struct tally_entry {
	uint32_t a, b, count;
};

/* A count for each ordered pair of numbers. The entries stay in the order of their first coming. */
struct tally {
	struct tally_entry *entries;
	size_t count;
	uint32_t *slots; /* an entry's index plus one */
	unsigned int bits;
	uint64_t multiplier;
};

/* Returns the entry's index, which numbers the pairs from 0. */
uint32_t tally_add(struct tally *tally, uint32_t a, uint32_t b, uint32_t count);

/* UINT32_MAX if the pair has never been added. */
uint32_t tally_find(const struct tally *tally, uint32_t a, uint32_t b);

uint32_t tally_get(const struct tally *tally, uint32_t a, uint32_t b);
void tally_free(struct tally *tally);

/* The commonest `b` of one `a`. Of equals, the first. */
struct plurality {
	uint32_t choice; /* UINT32_MAX without votes */
	uint32_t votes, total;
};

/* One for each `a` below `count`; g_free() them. */
struct plurality *tally_pluralities(const struct tally *tally, size_t count);

static inline uint32_t
majority_of(const struct plurality *plurality)
{
	return 2 * (uint64_t)plurality->votes > plurality->total ? plurality->choice : UINT32_MAX;
}

/* A byte map whose values are indexes. An absent key gives UINT32_MAX. */
static inline uint32_t
index_get(const struct byte_map *map, struct map_key key)
{
	return GPOINTER_TO_UINT(byte_map_get(map, key)) - 1;
}

static inline const char *
index_add(struct byte_map *map, struct map_key key, uint32_t index)
{
	return byte_map_add(map, key, GUINT_TO_POINTER(index + 1));
}

/* `count` times UINT32_MAX; g_free() them. */
static inline uint32_t *
indexes_create(size_t count)
{
	return memset(g_new(uint32_t, count + 1), 0xff, count * sizeof(uint32_t));
}
