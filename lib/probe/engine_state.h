/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "probe/session.h"
#include "probe/session_index.h"

/* The inside of an engine: engine.c keeps its sessions, and receive.c and emit.c move packets. */

#define LARGE_PER_BURST 2

struct engine {
	int64_t local_ns;        /* when it was last called */
	int64_t stepped_back_ns; /* in all; the other times here are steady ones, as in session.h */
	int64_t grid_offset_ns;
	int64_t stamp_interval_ns;
	int64_t stamp_free_ns; /* nothing leaves before this */
	uint32_t overflowed;
	bool backlog;
	unsigned int probe_bytes;
	unsigned int expecting_count; /* sessions with packets on their way here */
	uint32_t attachments;         /* so far */
	struct counter drops[PROBE_DROPS];
	uint8_t *const *buffers;                /* for each packet of a burst */
	struct wire_draft drafts[PACKET_BURST]; /* the last burst, kept for engine_refused() */
	struct agenda agenda;
	struct session *sessions[AGENDA_TASKS_MAX]; /* by the remainders of their handles */
	struct session_index index;
	struct probe large_probes[LARGE_PER_BURST];
	uint8_t large_payloads[LARGE_PER_BURST][LARGE_BYTES_MAX]; /* zeroes, after the fields */
	/* For a port that lends no buffers. */
	uint8_t *own_buffers[PACKET_BURST];
	uint8_t own_payloads[];
};

/* Nothing that is due must wait for a clock that has stepped back to get there again. */
static inline int64_t
steady_ns(struct engine *engine, int64_t local_ns)
{
	if (UNLIKELY(local_ns < engine->local_ns))
		engine->stepped_back_ns += engine->local_ns - local_ns;
	engine->local_ns = local_ns;
	return local_ns + engine->stepped_back_ns;
}

static inline void
wake(struct engine *engine, struct session *session)
{
	agenda_wake(&engine->agenda, &session->task);
}

static inline uint32_t
overflowed_in_session(const struct engine *engine, const struct session *session)
{
	return engine->overflowed - session->overflowed_before;
}
