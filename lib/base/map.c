/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/map.h"

#include <pthread.h>
#include <sodium.h>

static unsigned char secret[crypto_shorthash_KEYBYTES];

static void
draw_secret(void)
{
	crypto_shorthash_keygen(secret);
}

uint64_t
keyed_digest(const void *bytes, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t digest;

	pthread_once(&once, draw_secret);
	crypto_shorthash((unsigned char *)&digest, bytes, count, secret);
	return digest;
}

static guint
hash_name(const void *name)
{
	return keyed_digest(name, strlen(name));
}

GHashTable *
name_map_create(GDestroyNotify free_value)
{
	return g_hash_table_new_full(hash_name, g_str_equal, g_free, free_value);
}

static guint
hash_key(const void *pointer)
{
	const struct map_key *key = pointer;

	return keyed_digest(key->start, key->bytes);
}

static gboolean
keys_equal(const void *left, const void *right)
{
	const struct map_key *a = left, *b = right;

	return a->bytes == b->bytes && memcmp(a->start, b->start, a->bytes) == 0;
}

void *
byte_map_get(const struct byte_map *map, struct map_key key)
{
	return map->table ? g_hash_table_lookup(map->table, &key) : NULL;
}

const char *
byte_map_add(struct byte_map *map, struct map_key key, void *value)
{
	struct map_key *copy = g_malloc(sizeof(*copy) + key.bytes);

	if (!map->table)
		map->table = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
	*copy = (struct map_key){memcpy(copy + 1, key.start, key.bytes), key.bytes};
	g_hash_table_insert(map->table, copy, value);
	return copy->start;
}

void
byte_map_clear(struct byte_map *map, GDestroyNotify free_value)
{
	if (map->table && free_value)
		g_list_free_full(g_hash_table_get_values(map->table), free_value);
	g_clear_pointer(&map->table, g_hash_table_unref);
}

void
groups_add(struct groups *groups, struct map_key key, void *member)
{
	GPtrArray *group = byte_map_get(&groups->map, key);

	if (!group) {
		group = g_ptr_array_new();
		byte_map_add(&groups->map, key, group);
	}
	g_ptr_array_add(group, member);
}

const GPtrArray *
groups_get(const struct groups *groups, struct map_key key)
{
	static const GPtrArray empty;

	return byte_map_get(&groups->map, key) ?: &empty;
}

void
groups_clear(struct groups *groups)
{
	byte_map_clear(&groups->map, (GDestroyNotify)g_ptr_array_unref);
}
