/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls on a session that any thread may make. */
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "probe/engine.h"
#include "probe/session.h"

struct session *
session_create(const struct session_settings *settings)
{
	struct session *session = aligned_alloc(CACHE_LINE_BYTES, sizeof(*session));

	if (session == NULL)
		g_error("out of memory for a session");
	/* This takes the page faults here, and not on the poll core. */
	explicit_bzero(session, sizeof(*session));
	session->settings = *settings;
	if (settings->limit == 0 || settings->limit > PROBE_SEQ_END - settings->first_seq)
		session->settings.limit = PROBE_SEQ_END - settings->first_seq;
	for (unsigned int path = 0; path < PATHS_MAX; path++)
		session->own_paths[path] = path % settings->paths;
	return session;
}

void
session_destroy(struct session *session)
{
	free(session);
}

uint64_t
session_received(const struct session *session)
{
	return counter_read(&session->received);
}

uint64_t
session_round_trips(const struct session *session)
{
	return counter_read(&session->round_trips);
}

uint8_t
session_hop_limit(const struct session *session, unsigned int path)
{
	return atomic_load_explicit(&session->hop_limits[path % PATHS_MAX], memory_order_relaxed);
}

bool
session_take_question(struct session *session, struct question *question)
{
	uint64_t packed = atomic_exchange(&session->question, 0);

	*question = (struct question){packed % PROBE_SEQ_END, packed / PROBE_SEQ_END};
	return packed != 0;
}
