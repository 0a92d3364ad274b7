/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets out of the engine, and what the port then says of them. */
#include <string.h>

#include "probe/engine.h"
#include "probe/engine_state.h"

/* A cookie is the session's handle, the triplet's number, a bit that is always 1, and the part. */
#define COOKIE_NUMBER_SHIFT 2
#define COOKIE_NUMBER_MASK 0x3fffffffU
#define COOKIE_MARK 2U

#define INLINE static inline __attribute__((always_inline))

/* A burst in the making. Its probes are only chosen here, and written together at the end. */
struct outbox {
	struct packet_out *packets;
	size_t count, large_count;
	int64_t now_ns;
};

INLINE bool
has_room(const struct outbox *outbox, size_t packets, bool large)
{
	return outbox->count + packets <= PACKET_BURST &&
	       !(large && outbox->large_count + packets > LARGE_PER_BURST);
}

INLINE void
post(struct engine *engine, struct session *session, struct outbox *outbox,
     const struct probe *probe, enum probe_part part, uint64_t cookie)
{
	const struct session_settings *settings = &session->settings;
	unsigned int bytes = part == PART_LARGE ? settings->large_bytes : settings->probe_bytes;
	uint8_t *payload = engine->buffers[outbox->count];

	if (part == PART_LARGE || UNLIKELY(bytes > PROBE_BYTES_MIN)) {
		if (part == PART_LARGE || session->oversize)
			payload = engine->large_payloads[outbox->large_count++];
		else /* a lent buffer may hold what another has sent */
			memset(payload + PROBE_BYTES_MIN, 0, bytes - PROBE_BYTES_MIN);
	}
	engine->drafts[outbox->count] = (struct wire_draft){probe, &settings->key, payload, part};
	outbox->packets[outbox->count++] = (struct packet_out){
		.route = settings->route,
		.payload = payload,
		.cookie = cookie,
		.length = bytes,
		.path = session->own_paths[probe->path],
		.padding_bytes =
			part == PART_THIRD && probe->reply ? 0 : bytes - sizeof(struct wire_head)};
}

/* A first or second part. */
INLINE void
emit_stamped(struct engine *engine, struct session *session, struct outbox *outbox,
	     enum probe_part part)
{
	uint32_t number = session->next[part]++;
	struct triplet *triplet = session_triplet(session, number);

	triplet->awaited |= 1U << part;
	triplet->due_ns =
		outbox->now_ns + (part == PART_FIRST ? session->settings.gap_ns : STAMP_WAIT_NS);
	post(engine, session, outbox, &triplet->probe, part,
	     (uint64_t)session->handle << 32 | number << COOKIE_NUMBER_SHIFT | COOKIE_MARK | part);
	if (UNLIKELY(engine->stamp_interval_ns > 0))
		engine->stamp_free_ns = outbox->now_ns + engine->stamp_interval_ns;
}

INLINE void
emit_third(struct engine *engine, struct session *session, struct outbox *outbox, bool probes)
{
	struct triplet *triplet = session_triplet(session, session->next[PART_THIRD]++);

	if (session->settings.large_bytes != 0)
		large_follow_third(session, &triplet->probe);
	if (!probes) {
		triplet->probe.overflowed = overflowed_in_session(engine, session);
		triplet->awaited = 0;
		triplet->has_left = true;
		reflector_note_reply(session, triplet);
	}
	post(engine, session, outbox, &triplet->probe, PART_THIRD, COOKIE_NONE);
}

/* A request's third part follows its second at once. A reply's carries the stamps of both. */
INLINE int64_t
third_due_ns(struct session *session, bool probes)
{
	if (session->next[PART_THIRD] == session->next[PART_SECOND])
		return TIME_NEVER;
	return probes ? AT_ONCE : session_stamps_due_ns(session, session->next[PART_THIRD]);
}

/* With the large probes that follow them. False if the burst is full. */
INLINE bool
emit_thirds(struct engine *engine, struct session *session, struct outbox *outbox, bool probes)
{
	for (;;) {
		if (UNLIKELY(session->large.owed != 0)) {
			struct probe *probe = &engine->large_probes[outbox->large_count];

			if (!has_room(outbox, 1, true))
				return false;
			large_next(session, probe);
			post(engine, session, outbox, probe, PART_LARGE, COOKIE_NONE);
		} else if (outbox->now_ns < third_due_ns(session, probes)) {
			return true;
		} else if (has_room(outbox, 1, session->oversize)) {
			emit_third(engine, session, outbox, probes);
		} else {
			return false;
		}
	}
}

INLINE int64_t
second_due_ns(struct session *session)
{
	if (session->next[PART_SECOND] == session->next[PART_FIRST])
		return TIME_NEVER;
	return session_triplet(session, session->next[PART_SECOND])->due_ns;
}

INLINE int64_t
first_due_ns(struct session *session, bool probes)
{
	if (probes)
		return prober_due_ns(session);
	return session->next[PART_FIRST] != session->queued ? AT_ONCE : TIME_NEVER;
}

/*
 * Finishes triplets before it begins others. Returns when it will next have something to send:
 * AT_ONCE if the burst is over.
 */
INLINE int64_t
emit_triplets(struct engine *engine, struct session *session, struct outbox *outbox, bool probes)
{
	bool paired = session->settings.gap_ns == 0 && engine->stamp_interval_ns == 0;

	if (!emit_thirds(engine, session, outbox, probes))
		return AT_ONCE;
	if (!probes && session->next[PART_THIRD] == session->queued)
		return TIME_NEVER;
	for (;;) {
		int64_t second_ns = second_due_ns(session);
		bool begins = outbox->now_ns < second_ns;

		if (begins) {
			int64_t first_ns = first_due_ns(session, probes);

			if (outbox->now_ns < first_ns) {
				int64_t third_ns = third_due_ns(session, probes);

				return MIN(MIN(first_ns, second_ns), third_ns);
			}
			/* A pair with no gap stays in one burst, unless every place is needed. */
			if (!has_room(outbox, 1 + (paired && !engine->backlog), session->oversize))
				return AT_ONCE;
			if (probes)
				prober_start(session, outbox->now_ns, engine->local_ns,
					     engine->grid_offset_ns - engine->stepped_back_ns);
			emit_stamped(engine, session, outbox, PART_FIRST);
		}
		if (!begins || paired) {
			if (!has_room(outbox, 1, session->oversize))
				return AT_ONCE;
			emit_stamped(engine, session, outbox, PART_SECOND);
			if (probes && !emit_thirds(engine, session, outbox, probes))
				return AT_ONCE;
		}
		if (UNLIKELY(engine->stamp_interval_ns > 0))
			return AT_ONCE;
	}
}

/* Returns the session's next deadline. */
INLINE int64_t
serve_session(struct engine *engine, struct session *session, struct outbox *outbox)
{
	int64_t expiry_ns = TIME_NEVER, sending_ns;
	bool expects;

	if (UNLIKELY(session->large.uncertain != 0) && !engine->backlog)
		session->large.uncertain = 0;
	if (session_probes(session)) {
		bool was_idle;

		session->ledger.overflowed[BACKWARD] = overflowed_in_session(engine, session);
		expiry_ns = prober_expire(session, engine->backlog, outbox->now_ns);
		was_idle = session->prober.oldest == session->queued;
		sending_ns = emit_triplets(engine, session, outbox, true);
		expects = session->prober.oldest != session->queued;
		if (was_idle && expects)
			expiry_ns = MIN(expiry_ns, outbox->now_ns + prober_timeout_ns(session));
	} else {
		if (session->reflector.waiting > 0)
			expiry_ns = reflector_expire(session, outbox->now_ns);
		sending_ns = emit_triplets(engine, session, outbox, false);
		expects = session->reflector.waiting > 0;
	}
	if (expects != session->expects) {
		engine->expecting_count += expects ? 1 : -1;
		session->expects = expects;
	}
	return MIN(sending_ns, expiry_ns);
}

unsigned int
engine_emit(struct engine *engine, int64_t now_ns, struct packet_out packets[PACKET_BURST])
{
	struct outbox outbox = {packets, .now_ns = steady_ns(engine, now_ns)};
	struct agenda *agenda = &engine->agenda;

	agenda_wake_due(agenda, outbox.now_ns);
	if (outbox.now_ns < engine->stamp_free_ns)
		return 0;
	/* One that has more to send goes to the back, so that none starves the others. */
	for (int64_t next_ns = TIME_NEVER;
	     next_ns != AT_ONCE && agenda_has_ready(agenda) && outbox.count < PACKET_BURST;) {
		struct session *session = CONTAINER_OF(agenda_take(agenda), struct session, task);

		next_ns = serve_session(engine, session, &outbox);
		agenda_set_deadline(agenda, &session->task, next_ns);
	}
	if (outbox.count > 0)
		wire_write(engine->drafts, outbox.count);
	return outbox.count;
}

INLINE void
take_stamp(struct engine *engine, struct session *session, struct triplet *triplet,
	   enum probe_part part, const struct stamp *stamp)
{
	if (!(triplet->awaited & 1U << part))
		return;
	triplet->awaited &= ~(1U << part);
	triplet->probe.tx[part] = *stamp;
	if (triplet->awaited == 0 && (!session_probes(session) || prober_stamped(session, triplet)))
		wake(engine, session);
}

void
engine_refused(struct engine *engine, uint32_t mask)
{
	/* These never reached the network, so the network did not lose them. */
	for (; mask != 0; mask &= mask - 1) {
		const struct wire_draft *draft = &engine->drafts[__builtin_ctz(mask)];
		struct session *session =
			CONTAINER_OF(draft->session, struct session, settings.key);
		struct triplet *triplet;

		if (draft->part == PART_LARGE) {
			large_refused(session, draft->probe);
			continue;
		}
		triplet = CONTAINER_OF(draft->probe, struct triplet, probe);
		triplet->refused |= 1U << draft->part;
		if (triplet->has_left)
			reflector_note_reply(session, triplet);
		if (draft->part != PART_THIRD)
			take_stamp(engine, session, triplet, draft->part, &(struct stamp){0});
	}
}

void
engine_stamped(struct engine *engine, const struct packet_sent *sent, unsigned int count)
{
	FOR_EACH(each, sent, count) {
		uint32_t handle = each->cookie >> 32;
		uint32_t number = (uint32_t)each->cookie >> COOKIE_NUMBER_SHIFT;
		struct session *session = engine->sessions[handle % ENGINE_SESSIONS_MAX];

		/* The slot may have passed to a newer triplet, which must never get this stamp. */
		if (session != NULL && session->handle == handle &&
		    ((session->queued - 1 - number) & COOKIE_NUMBER_MASK) < SESSION_SLOTS)
			take_stamp(engine, session, session_triplet(session, number),
				   each->cookie & 1, &each->stamp);
	}
}
