/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "node/node.h"

/* Until reports carry statuses, a node holds only its own, and so every question asks everybody. */
#define status_part own_status_part
#define held_status own_status
#define STATUS_HOST OWN_HOST
#define STATUS_LINKS OWN_LINKS
#define STATUS_ROUTES OWN_ROUTES
#define STATUS_PARTS OWN_PARTS
#define node_set_status own_status_set
#define node_held_status(node, member) own_status_of(node)
#define node_reference(node) ((void)(node), MEMBER_NONE)

enum status_part {
	STATUS_HOST,
	STATUS_LINKS,
	STATUS_ROUTES,
	STATUS_PARTS
};

struct held_status {
	GBytes *parts[STATUS_PARTS];
	int64_t taken_ns[STATUS_PARTS], heard_ns;
};

__attribute__((weak)) GHashTable *own_statuses;

static inline struct own_status *
own_status_of(const struct node *node)
{
	own_statuses = own_statuses ?: g_hash_table_new(NULL, NULL);
	if (!g_hash_table_contains(own_statuses, node))
		g_hash_table_insert(own_statuses, (void *)node, g_new0(struct own_status, 1));
	return g_hash_table_lookup(own_statuses, node);
}

static inline void
own_status_set(struct node *node, enum status_part part, GBytes *bytes, UNUSED bool urgent)
{
	struct own_status *own = own_status_of(node);

	g_bytes_unref(own->parts[part]);
	own->parts[part] = bytes;
	own->taken_ns[part] = INT64_MAX / 2;
}
