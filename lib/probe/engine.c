/* SPDX-License-Identifier: BSD-3-Clause */
#include <assert.h>
#include <glib.h>

#include "probe/engine.h"
#include "probe/engine_state.h"

static_assert(ENGINE_SESSIONS_MAX <= AGENDA_TASKS_MAX &&
		      ENGINE_SESSIONS_MAX <= SESSION_INDEX_SIZE / 2,
	      "every session has room");

struct engine *
engine_create(unsigned int probe_bytes, uint8_t *const buffers[PACKET_BURST])
{
	size_t own_count = buffers == NULL ? PACKET_BURST : 0;
	struct engine *engine = g_malloc0(sizeof(*engine) + own_count * probe_bytes);

	engine->local_ns = INT64_MIN;
	engine->stamp_free_ns = AT_ONCE;
	engine->probe_bytes = probe_bytes;
	engine->buffers = buffers ?: engine->own_buffers;
	for (size_t i = 0; i < own_count; i++)
		engine->own_buffers[i] = engine->own_payloads + i * probe_bytes;
	return engine;
}

void
engine_destroy(struct engine *engine)
{
	g_free(engine);
}

bool
engine_attach(struct engine *engine, struct session *session)
{
	unsigned int place = 0;

	if (engine->agenda.count == ENGINE_SESSIONS_MAX)
		return false;
	while (engine->sessions[place] != NULL)
		place++;
	engine->sessions[place] = session;
	session->handle = engine->attachments++ * ENGINE_SESSIONS_MAX + place;
	session->oversize = session->settings.probe_bytes > engine->probe_bytes;
	session->overflowed_before = engine->overflowed;
	if (session_probes(session))
		session->prober.next_ns = session->settings.start_ns + engine->stepped_back_ns;
	session_index_add(&engine->index, session->settings.key.id, session);
	agenda_add(&engine->agenda, &session->task);
	wake(engine, session);
	return true;
}

static bool
is_attached(const struct engine *engine, const struct session *session)
{
	return engine->sessions[session->handle % ENGINE_SESSIONS_MAX] == session;
}

void
engine_detach(struct engine *engine, struct session *session)
{
	if (!is_attached(engine, session))
		return;
	engine->sessions[session->handle % ENGINE_SESSIONS_MAX] = NULL;
	engine->expecting_count -= session->expects;
	session_index_remove(&engine->index, session->settings.key.id, session);
	agenda_remove(&engine->agenda, &session->task);
	if (session_probes(session))
		prober_close(session);
}

void
engine_set_cadence(struct engine *engine, struct session *session, int64_t cadence_ns)
{
	if (session_probes(session) && cadence_ns > 0)
		session->settings.cadence_ns = cadence_ns;
	if (is_attached(engine, session))
		wake(engine, session);
}

void
engine_set_grid(struct engine *engine, int64_t offset_ns)
{
	engine->grid_offset_ns = offset_ns;
}

void
engine_set_stamp_interval(struct engine *engine, int64_t interval_ns)
{
	engine->stamp_interval_ns = interval_ns;
}

void
engine_set_queue(struct engine *engine, uint32_t overflowed, bool backlog)
{
	engine->overflowed = overflowed;
	engine->backlog = backlog;
}

bool
engine_write_receipt(struct engine *engine, struct session *session, struct receipt *receipt)
{
	if (engine->backlog || session_probes(session))
		return false;
	receipt->overflowed = overflowed_in_session(engine, session);
	reflector_tell(session, &receipt->about, receipt->fates);
	return true;
}

void
engine_take_receipt(struct engine *engine, struct session *session, const struct receipt *receipt)
{
	if (session_probes(session))
		prober_take_receipt(session, receipt);
	if (is_attached(engine, session))
		wake(engine, session);
}

bool
engine_expects_packets(const struct engine *engine)
{
	return engine->expecting_count > 0;
}

int64_t
engine_deadline(struct engine *engine)
{
	int64_t deadline_ns = agenda_next_ns(&engine->agenda);

	deadline_ns = MAX(deadline_ns, engine->stamp_free_ns);
	if (deadline_ns == AT_ONCE || deadline_ns == TIME_NEVER)
		return deadline_ns;
	return deadline_ns - engine->stepped_back_ns;
}

uint64_t
engine_drops(const struct engine *engine, enum probe_drop reason)
{
	return counter_read(&engine->drops[reason]);
}
