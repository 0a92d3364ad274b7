/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/engine.h"

#include <glib.h>
#include <string.h>

#include "probe/session.h"

/* A cookie holds the session's id, the triplet's number, a bit that keeps it from 0, the part. */
#define COOKIE_NUMBER_SHIFT 2
#define COOKIE_NUMBER_MASK 0x3fffffffU
#define COOKIE_MARK 2U
#define LARGE_PER_BURST 2

struct engine {
	int64_t local_ns;        /* when it was last called */
	int64_t stepped_back_ns; /* in all; the other times here are steady ones, as in session.h */
	int64_t deadline_ns;
	int64_t grid_offset_ns;
	int64_t stamp_interval_ns;
	int64_t stamp_free_ns; /* no packet that wants a stamp leaves before this */
	uint32_t overflowed;
	bool backlog;
	unsigned int probe_bytes;
	unsigned int session_count;
	unsigned int first_session; /* rotates, so that no session starves the others */
	struct counter drops[PROBE_DROPS];
	/* The last burst, kept for engine_refused(). */
	struct emitted {
		struct session *session;
		uint32_t number; /* for a large probe: twice its path, plus its index */
		enum probe_part part;
	} burst[PACKET_BURST];
	struct wire_seal seals[PACKET_BURST];
	uint32_t session_ids[ENGINE_SESSIONS_MAX]; /* kept apart, for a quick search */
	struct session *sessions[ENGINE_SESSIONS_MAX];
	uint8_t large_payloads[LARGE_PER_BURST][LARGE_BYTES_MAX]; /* zeroes, after the head */
	uint8_t payloads[];
};

struct outbox {
	struct packet_out *packets;
	unsigned int count, large_count;
	int64_t now_ns;
};

struct session *
session_create(const struct session_settings *settings)
{
	struct session *session = g_new(struct session, 1);

	/* Unlike g_new0(), this takes the page faults here and not on the poll core. */
	explicit_bzero(session, sizeof(*session));
	session->settings = *settings;
	if (settings->limit == 0 || settings->limit > PROBE_SEQ_END - settings->first_seq)
		session->settings.limit = PROBE_SEQ_END - settings->first_seq;
	return session;
}

void
session_destroy(struct session *session)
{
	g_free(session);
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

struct engine *
engine_create(unsigned int probe_bytes)
{
	struct engine *engine = g_malloc0(sizeof(*engine) + (size_t)PACKET_BURST * probe_bytes);

	engine->local_ns = INT64_MIN;
	engine->deadline_ns = TIME_NEVER;
	engine->stamp_free_ns = AT_ONCE;
	engine->probe_bytes = probe_bytes;
	return engine;
}

void
engine_destroy(struct engine *engine)
{
	g_free(engine);
}

/* Nothing that is due must wait for a clock that has stepped back to get there again. */
static int64_t
steady_ns(struct engine *engine, int64_t local_ns)
{
	if (local_ns < engine->local_ns)
		engine->stepped_back_ns += engine->local_ns - local_ns;
	engine->local_ns = local_ns;
	return local_ns + engine->stepped_back_ns;
}

static void
wake(struct engine *engine, struct session *session)
{
	engine->deadline_ns = session->deadline_ns = AT_ONCE;
}

bool
engine_attach(struct engine *engine, struct session *session)
{
	if (engine->session_count == ENGINE_SESSIONS_MAX)
		return false;
	engine->session_ids[engine->session_count] = session->settings.key.id;
	engine->sessions[engine->session_count++] = session;
	session->overflowed_before = engine->overflowed;
	if (session_probes(session))
		session->prober.next_ns = session->settings.start_ns + engine->stepped_back_ns;
	wake(engine, session);
	return true;
}

void
engine_detach(struct engine *engine, struct session *session)
{
	for (unsigned int i = 0; i < engine->session_count; i++) {
		if (engine->sessions[i] != session)
			continue;
		engine->session_count--;
		engine->sessions[i] = engine->sessions[engine->session_count];
		engine->session_ids[i] = engine->session_ids[engine->session_count];
		engine->first_session = 0;
		if (session_probes(session))
			prober_close(session);
		return;
	}
}

static struct session *
find_session(const struct engine *engine, uint32_t session_id)
{
	for (unsigned int i = 0; i < engine->session_count; i++)
		if (engine->session_ids[i] == session_id)
			return engine->sessions[i];
	return NULL;
}

void
engine_set_cadence(struct engine *engine, struct session *session, int64_t cadence_ns)
{
	if (session_probes(session) && cadence_ns > 0)
		session->settings.cadence_ns = cadence_ns;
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

static uint32_t
overflowed_in_session(const struct engine *engine, const struct session *session)
{
	return engine->overflowed - session->overflowed_before;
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
	wake(engine, session);
}

static enum probe_drop
receive_authentic(struct engine *engine, struct session *session, const struct packet_in *packet,
		  int64_t now_ns)
{
	struct probe probe;

	wire_read_head(packet->payload, &probe);
	/* One of the wrong role is our own, sent back to us. */
	if (probe.reply != session_probes(session))
		return DROP_BAD_FIELD;
	if (probe.part == PART_LARGE) {
		large_receive(session, &probe);
		return session->settings.large_bytes != 0 ? DROP_NONE : DROP_BAD_FIELD;
	}
	wake(engine, session);
	if (probe.part == PART_THIRD && wire_read_third(packet->payload, &probe) != DROP_NONE)
		return DROP_BAD_FIELD;
	if (probe.part == PART_THIRD)
		atomic_store_explicit(&session->hop_limits[probe.path], packet->hop_limit,
				      memory_order_relaxed);
	/* Some ports learn what they have dropped only once they are empty. */
	if (!probe.reply && engine->backlog)
		probe.asked_back = 0;
	return probe.reply ? prober_receive(session, &probe, &packet->stamp)
			   : reflector_receive(session, &probe, &packet->stamp, now_ns);
}

void
engine_receive(struct engine *engine, const struct packet_in *packets, unsigned int count,
	       int64_t now_ns)
{
	const struct packet_in *known[PACKET_BURST];
	struct session *sessions[PACKET_BURST];
	struct wire_seal seals[PACKET_BURST];
	unsigned int known_count = 0;

	now_ns = steady_ns(engine, now_ns);
	for (unsigned int i = 0; i < count; i++) {
		uint32_t session_id;
		enum probe_drop drop =
			wire_peek(packets[i].payload, packets[i].length, &session_id);

		if (drop == DROP_NONE &&
		    (sessions[known_count] = find_session(engine, session_id)) == NULL)
			drop = DROP_UNKNOWN_SESSION;
		if (drop != DROP_NONE) {
			counter_add(&engine->drops[drop], 1);
			continue;
		}
		seals[known_count] = (struct wire_seal){packets[i].payload,
							&sessions[known_count]->settings.key};
		known[known_count++] = &packets[i];
	}

	uint32_t forged = known_count > 0 ? wire_find_forged(seals, known_count) : 0;

	for (unsigned int i = 0; i < known_count; i++) {
		enum probe_drop drop =
			forged >> i & 1 ? DROP_BAD_MAC
					: receive_authentic(engine, sessions[i], known[i], now_ns);

		if (drop != DROP_NONE)
			counter_add(&engine->drops[drop], 1);
	}
}

/* Puts a probe, which is still to be signed, in the burst. */
static inline __attribute__((always_inline)) void
post(struct engine *engine, struct outbox *outbox, struct session *session, uint32_t number,
     const struct probe *probe, struct packet_out packet)
{
	const struct session_settings *settings = &session->settings;
	unsigned int at = outbox->count++;

	packet.route = settings->route;
	packet.path = probe->path < settings->paths ? probe->path : probe->path % settings->paths;
	outbox->packets[at] = packet;
	engine->seals[at] = (struct wire_seal){packet.payload, &settings->key};
	engine->burst[at] = (struct emitted){session, number, probe->part};
	wire_write(probe, &settings->key, (uint8_t *)packet.payload);
}

/* False if it must wait for the next burst. */
static __attribute__((cold)) bool
emit_large(struct engine *engine, struct session *session, struct outbox *outbox)
{
	struct probe probe;

	if (outbox->large_count == LARGE_PER_BURST)
		return false;
	probe = large_next(session);
	post(engine, outbox, session, 2 * probe.path + probe.large_index, &probe,
	     (struct packet_out){.payload = engine->large_payloads[outbox->large_count++],
				 .length = session->settings.large_bytes});
	return true;
}

/* Such a session's probes take the room of large ones. */
static bool
is_oversize(const struct engine *engine, const struct session *session)
{
	return __builtin_expect(session->settings.probe_bytes > engine->probe_bytes, false);
}

static void
emit_part(struct engine *engine, struct session *session, enum probe_part part,
	  struct outbox *outbox)
{
	const struct session_settings *settings = &session->settings;
	uint32_t number = session->next[part]++;
	struct triplet *triplet = session_triplet(session, number);
	uint8_t *payload = engine->payloads + (size_t)outbox->count * engine->probe_bytes;
	uint64_t cookie = COOKIE_NONE;

	if (is_oversize(engine, session))
		payload = engine->large_payloads[outbox->large_count++];
	if (part == PART_THIRD) {
		triplet->probe.overflowed = overflowed_in_session(engine, session);
		triplet->awaited = 0;
		if (settings->large_bytes != 0)
			large_follow_third(session, &triplet->probe);
		if (!session_probes(session))
			reflector_note_reply(session, triplet->probe.seq,
					     ALL_PARTS & ~triplet->refused);
	} else {
		cookie = (uint64_t)settings->key.id << 32 | number << COOKIE_NUMBER_SHIFT |
			 COOKIE_MARK | part;
		triplet->awaited |= 1U << part;
		triplet->due_ns =
			outbox->now_ns + (part == PART_FIRST ? settings->gap_ns : STAMP_WAIT_NS);
		engine->stamp_free_ns = outbox->now_ns + engine->stamp_interval_ns;
	}
	triplet->probe.part = part;
	post(engine, outbox, session, number, &triplet->probe,
	     (struct packet_out){
		     .payload = payload, .cookie = cookie, .length = settings->probe_bytes});
}

/*
 * When the next third part may leave. Stamps come in order, so a later triplet's stamps mean that
 * those still missing will never come.
 */
static int64_t
third_due_ns(struct session *session)
{
	uint32_t number = session->next[PART_THIRD];

	if (number == session->next[PART_SECOND])
		return TIME_NEVER;
	if (session_triplet(session, number)->awaited == 0 ||
	    (number + 1 != session->next[PART_SECOND] &&
	     session_triplet(session, number + 1)->awaited == 0))
		return AT_ONCE;
	return session_triplet(session, number)->due_ns;
}

static int64_t
second_due_ns(const struct engine *engine, struct session *session)
{
	if (session->next[PART_SECOND] == session->next[PART_FIRST])
		return TIME_NEVER;
	return MAX(session_triplet(session, session->next[PART_SECOND])->due_ns,
		   engine->stamp_free_ns);
}

static bool
first_ready(const struct engine *engine, struct session *session, int64_t now_ns, int64_t *again_ns)
{
	bool queued = session->next[PART_FIRST] != session->queued;

	*again_ns = queued || session_probes(session) ? engine->stamp_free_ns : TIME_NEVER;
	return now_ns >= *again_ns &&
	       (queued || prober_start(session, now_ns, engine->local_ns,
				       engine->grid_offset_ns - engine->stepped_back_ns, again_ns));
}

/* Finishes triplets before it begins others. Returns the session's next deadline. */
static int64_t
serve_session(struct engine *engine, struct session *session, struct outbox *outbox)
{
	int64_t now_ns = outbox->now_ns, expiry_ns, first_ns;

	if (!engine->backlog)
		session->large.uncertain = 0;
	if (session_probes(session)) {
		session->prober.ledger.overflowed[BACKWARD] =
			overflowed_in_session(engine, session);
		expiry_ns = prober_expire(session, engine->backlog, now_ns);
	} else {
		expiry_ns = reflector_expire(session, now_ns);
	}
	while (outbox->count < PACKET_BURST) {
		int64_t third_ns = third_due_ns(session),
			second_ns = second_due_ns(engine, session);

		if (is_oversize(engine, session) && outbox->large_count == LARGE_PER_BURST)
			break;
		if (session->large.owed != 0) {
			if (!emit_large(engine, session, outbox))
				break;
		} else if (now_ns >= third_ns)
			emit_part(engine, session, PART_THIRD, outbox);
		else if (now_ns >= second_ns)
			emit_part(engine, session, PART_SECOND, outbox);
		else if (first_ready(engine, session, now_ns, &first_ns))
			emit_part(engine, session, PART_FIRST, outbox);
		else /* A triplet just begun has no expiry yet, but its second part comes sooner. */
			return MIN(MIN(third_ns, second_ns), MIN(first_ns, expiry_ns));
	}
	return AT_ONCE;
}

unsigned int
engine_emit(struct engine *engine, int64_t now_ns, struct packet_out packets[PACKET_BURST])
{
	struct outbox outbox = {.packets = packets, .now_ns = steady_ns(engine, now_ns)};
	unsigned int at = engine->first_session;

	if (outbox.now_ns < engine->deadline_ns)
		return 0;
	engine->deadline_ns = TIME_NEVER;
	for (unsigned int i = 0; i < engine->session_count; i++) {
		struct session *session = engine->sessions[at];
		unsigned int count_before = outbox.count;

		if (++at == engine->session_count)
			at = 0;
		if (outbox.now_ns >= session->deadline_ns)
			session->deadline_ns = serve_session(engine, session, &outbox);
		if (outbox.count > count_before)
			engine->first_session = at;
		engine->deadline_ns = MIN(engine->deadline_ns, session->deadline_ns);
	}
	wire_sign(engine->seals, outbox.count);
	return outbox.count;
}

static void
take_stamp(struct engine *engine, struct session *session, struct triplet *triplet,
	   enum probe_part part, const struct stamp *stamp)
{
	if (!(triplet->awaited & 1U << part))
		return;
	triplet->awaited &= ~(1U << part);
	triplet->probe.tx[part] = *stamp;
	if (triplet->awaited == 0)
		wake(engine, session);
}

void
engine_refused(struct engine *engine, uint32_t mask)
{
	for (; mask != 0; mask &= mask - 1) {
		const struct emitted *emitted = &engine->burst[__builtin_ctz(mask)];
		struct session *session = emitted->session;
		struct triplet *triplet = session_triplet(session, emitted->number);

		/* It never reached the network, so the network did not lose it. */
		if (emitted->part == PART_LARGE) {
			session->large.trials[emitted->number / 2].left &=
				~(1U << emitted->number % 2);
			continue;
		}
		triplet->refused |= 1U << emitted->part;
		if (!session_probes(session) &&
		    precedes(emitted->number, session->next[PART_THIRD]))
			reflector_note_reply(session, triplet->probe.seq,
					     ALL_PARTS & ~triplet->refused);
		take_stamp(engine, session, triplet, emitted->part, &(struct stamp){0});
	}
}

void
engine_stamped(struct engine *engine, const struct packet_sent *sent, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct session *session = find_session(engine, sent[i].cookie >> 32);
		uint32_t number = (uint32_t)sent[i].cookie >> COOKIE_NUMBER_SHIFT;

		/* The slot may have passed to a newer triplet, which must never get this stamp. */
		if (session != NULL &&
		    ((session->queued - 1 - number) & COOKIE_NUMBER_MASK) < SESSION_SLOTS)
			take_stamp(engine, session, session_triplet(session, number),
				   sent[i].cookie & 1, &sent[i].stamp);
	}
}

bool
engine_expects_packets(const struct engine *engine)
{
	for (unsigned int i = 0; i < engine->session_count; i++) {
		const struct session *session = engine->sessions[i];

		if (session_probes(session)
			    ? session->prober.oldest != session->queued
			    : session->reflector.oldest_seq != session->reflector.end_seq)
			return true;
	}
	return false;
}

int64_t
engine_deadline(const struct engine *engine)
{
	if (engine->deadline_ns == AT_ONCE || engine->deadline_ns == TIME_NEVER)
		return engine->deadline_ns;
	return engine->deadline_ns - engine->stepped_back_ns;
}

uint64_t
engine_drops(const struct engine *engine, enum probe_drop reason)
{
	return counter_read(&engine->drops[reason]);
}
