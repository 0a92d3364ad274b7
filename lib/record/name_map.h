/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "base/util.h"

/* Hash tables for keys that come from files. The hash is keyed, so no file can flood a table. */

uint64_t keyed_digest(const void *bytes, size_t count);

/* From texts, which it frees with g_free(), to values. `free_value` may be NULL. */
GHashTable *name_map_create(GDestroyNotify free_value);

struct edge_key {
	char text[2 * (NODE_NAME_SIZE + PORT_NAME_SIZE) + 1];
};

struct edge_key edge_key(const char *src, const char *src_port, const char *dst,
			 const char *dst_port);
