/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* Hash tables whose keys come from input. The hash is keyed, so no input can make keys collide. */

uint64_t keyed_digest(const void *bytes, size_t count);

/* From texts, which it frees with g_free(), to values. `free_value` may be NULL. */
GHashTable *name_map_create(GDestroyNotify free_value);

/* One whose keys are any bytes. All zeroes is an empty map. */
struct byte_map {
	GHashTable *table;
};

struct map_key {
	const void *start;
	size_t bytes;
};

#define TEXT_KEY(text) ((struct map_key){text, strlen(text)})
#define VALUE_KEY(value) ((struct map_key){&(value), sizeof(value)})

/* NULL if the key is absent. */
void *byte_map_get(const struct byte_map *map, struct map_key key);

/* The key must be absent. Returns the map's own copy of its bytes. */
const char *byte_map_add(struct byte_map *map, struct map_key key, void *value);

/* `free_value` may be NULL. */
void byte_map_clear(struct byte_map *map, GDestroyNotify free_value);

/* Pointers grouped by key, each group in the order of adding. An absent key has an empty group. */
struct groups {
	struct byte_map map;
};

void groups_add(struct groups *groups, struct map_key key, void *member);
const GPtrArray *groups_get(const struct groups *groups, struct map_key key);
void groups_clear(struct groups *groups);
