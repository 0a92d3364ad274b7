/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/session_index.h"

static struct indexed_session *
entry_at(struct session_index *index, uint32_t place)
{
	return &index->entries[place % SESSION_INDEX_SIZE];
}

void
session_index_add(struct session_index *index, uint32_t id, struct session *session)
{
	uint32_t place = id;

	while (entry_at(index, place)->session != NULL)
		place++;
	*entry_at(index, place) = (struct indexed_session){session, id};
}

void
session_index_remove(struct session_index *index, uint32_t id, const struct session *session)
{
	uint32_t place = id;

	while (entry_at(index, place)->session != session)
		place++;
	entry_at(index, place)->session = NULL;
	/* A search stops at the gap, so those behind it are put in again. */
	while (entry_at(index, ++place)->session != NULL) {
		struct indexed_session moved = *entry_at(index, place);

		entry_at(index, place)->session = NULL;
		session_index_add(index, moved.id, moved.session);
	}
}
