/* SPDX-License-Identifier: BSD-3-Clause */
#include "record/name_map.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>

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

struct edge_key
edge_key(const char *src, const char *src_port, const char *dst, const char *dst_port)
{
	const char *const parts[] = {src, src_port, dst, dst_port};
	struct edge_key key;
	char *end = key.text;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		end = stpcpy(stpcpy(end, parts[i]), "\n");
	return key;
}
