/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Finds an engine's sessions by their ids, with linear probing. Ids are random, so they need no
 * hashing, but two sessions can share one. Private to the engine. All zeroes is empty.
 */

#define SESSION_INDEX_SIZE 2048 /* a power of two, and never more than half full */

struct session;

struct session_index {
	struct indexed_session {
		struct session *session; /* NULL: free */
		uint32_t id;
	} entries[SESSION_INDEX_SIZE];
};

void session_index_add(struct session_index *index, uint32_t id, struct session *session);
void session_index_remove(struct session_index *index, uint32_t id, const struct session *session);

/* The next session with this id, or NULL. Begin with `*place` equal to the id. */
static inline struct session *
session_index_next(const struct session_index *index, uint32_t id, uint32_t *place)
{
	for (;;) {
		const struct indexed_session *entry =
			&index->entries[(*place)++ % SESSION_INDEX_SIZE];

		if (entry->id == id || entry->session == NULL)
			return entry->session;
	}
}
