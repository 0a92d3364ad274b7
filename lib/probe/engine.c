/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>
#include <string.h>

#include "probe/link.h"

/* A cookie holds the session's id, the triplet's number, a bit that keeps it from 0, the part. */
#define COOKIE_NUMBER_SHIFT 2
#define COOKIE_NUMBER_MASK 0x3fffffffU
#define COOKIE_MARK 2U

struct engine {
	int64_t local_ns;        /* when it was last called */
	int64_t stepped_back_ns; /* in all; the other times here are steady ones, as in link.h */
	int64_t deadline_ns;
	int64_t grid_offset_ns;
	int64_t stamp_interval_ns;
	int64_t stamp_free_ns; /* no packet that wants a stamp leaves before this */
	uint32_t overflowed;
	bool backlog;
	unsigned int probe_bytes;
	unsigned int link_count;
	unsigned int first_link; /* rotates, so that no link starves the others */
	struct counter drops[PROBE_DROPS];
	/* The last burst, kept for engine_refused(). */
	struct emitted {
		struct link *link;
		uint32_t number;
		enum probe_part part;
	} burst[PACKET_BURST];
	struct wire_seal seals[PACKET_BURST];
	uint32_t session_ids[ENGINE_LINKS_MAX]; /* apart from the links, to be searched quickly */
	struct link *links[ENGINE_LINKS_MAX];
	uint8_t payloads[];
};

struct outbox {
	struct packet_out *packets;
	unsigned int count;
	int64_t now_ns;
};

struct link *
link_create(const struct link_settings *settings)
{
	struct link *link = malloc(sizeof(*link));

	if (link == NULL)
		return NULL;
	/* Unlike calloc(), this takes the page faults here and not on the poll core. */
	explicit_bzero(link, sizeof(*link));
	link->settings = *settings;
	if (settings->limit == 0 || settings->limit > PROBE_SEQ_END - settings->first_seq)
		link->settings.limit = PROBE_SEQ_END - settings->first_seq;
	return link;
}

void
link_destroy(struct link *link)
{
	free(link);
}

uint64_t
link_received(const struct link *link)
{
	return counter_read(&link->received);
}

uint64_t
link_round_trips(const struct link *link)
{
	return counter_read(&link->round_trips);
}

bool
link_take_question(struct link *link, struct question *question)
{
	uint64_t packed = atomic_exchange(&link->question, 0);

	*question = (struct question){packed % PROBE_SEQ_END, packed / PROBE_SEQ_END};
	return packed != 0;
}

struct engine *
engine_create(unsigned int probe_bytes)
{
	struct engine *engine = calloc(1, sizeof(*engine) + (size_t)PACKET_BURST * probe_bytes);

	if (engine != NULL) {
		engine->local_ns = INT64_MIN;
		engine->deadline_ns = TIME_NEVER;
		engine->stamp_free_ns = AT_ONCE;
		engine->probe_bytes = probe_bytes;
	}
	return engine;
}

void
engine_destroy(struct engine *engine)
{
	free(engine);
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
wake(struct engine *engine, struct link *link)
{
	engine->deadline_ns = link->deadline_ns = AT_ONCE;
}

bool
engine_attach(struct engine *engine, struct link *link)
{
	if (engine->link_count == ENGINE_LINKS_MAX)
		return false;
	engine->session_ids[engine->link_count] = link->settings.session.id;
	engine->links[engine->link_count++] = link;
	link->overflowed_before = engine->overflowed;
	if (link_probes(link))
		link->prober.next_ns = link->settings.start_ns + engine->stepped_back_ns;
	wake(engine, link);
	return true;
}

void
engine_detach(struct engine *engine, struct link *link)
{
	for (unsigned int i = 0; i < engine->link_count; i++) {
		if (engine->links[i] != link)
			continue;
		engine->link_count--;
		engine->links[i] = engine->links[engine->link_count];
		engine->session_ids[i] = engine->session_ids[engine->link_count];
		engine->first_link = 0;
		if (link_probes(link))
			prober_close(link);
		return;
	}
}

static struct link *
find_link(const struct engine *engine, uint32_t session_id)
{
	for (unsigned int i = 0; i < engine->link_count; i++)
		if (engine->session_ids[i] == session_id)
			return engine->links[i];
	return NULL;
}

void
engine_set_cadence(struct engine *engine, struct link *link, int64_t cadence_ns)
{
	if (link_probes(link) && cadence_ns > 0)
		link->settings.cadence_ns = cadence_ns;
	wake(engine, link);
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
overflowed_in_session(const struct engine *engine, const struct link *link)
{
	return engine->overflowed - link->overflowed_before;
}

bool
engine_write_receipt(struct engine *engine, struct link *link, struct receipt *receipt)
{
	if (engine->backlog || link_probes(link))
		return false;
	receipt->overflowed = overflowed_in_session(engine, link);
	reflector_tell(link, &receipt->about, receipt->fates);
	return true;
}

void
engine_take_receipt(struct engine *engine, struct link *link, const struct receipt *receipt)
{
	if (link_probes(link))
		prober_take_receipt(link, receipt);
	wake(engine, link);
}

static enum probe_drop
identify(const struct engine *engine, const struct packet_in *packet, struct link **link)
{
	uint32_t session_id;
	enum probe_drop drop = wire_peek(packet->payload, packet->length, &session_id);

	if (drop != DROP_NONE)
		return drop;
	*link = find_link(engine, session_id);
	return *link != NULL ? DROP_NONE : DROP_UNKNOWN_SESSION;
}

static enum probe_drop
receive_authentic(struct engine *engine, struct link *link, const struct packet_in *packet,
		  int64_t now_ns)
{
	struct probe probe;
	enum probe_drop drop = wire_read_head(packet->payload, &probe);

	/* One of the wrong role is our own, sent back to us. */
	if (drop != DROP_NONE || probe.reply != link_probes(link))
		return DROP_BAD_FIELD;
	wake(engine, link);
	if (probe.part == PART_THIRD && wire_read_third(packet->payload, &probe) != DROP_NONE)
		return DROP_BAD_FIELD;
	/* Some ports learn what they have dropped only once they are empty. */
	if (!probe.reply && engine->backlog)
		probe.asked_back = 0;
	return probe.reply ? prober_receive(link, &probe, &packet->stamp)
			   : reflector_receive(link, &probe, &packet->stamp, now_ns);
}

void
engine_receive(struct engine *engine, const struct packet_in *packets, unsigned int count,
	       int64_t now_ns)
{
	const struct packet_in *known[PACKET_BURST];
	struct link *links[PACKET_BURST];
	struct wire_seal seals[PACKET_BURST];
	unsigned int known_count = 0;

	now_ns = steady_ns(engine, now_ns);
	for (unsigned int i = 0; i < count; i++) {
		enum probe_drop drop = identify(engine, &packets[i], &links[known_count]);

		if (drop != DROP_NONE) {
			counter_add(&engine->drops[drop], 1);
			continue;
		}
		seals[known_count] = (struct wire_seal){packets[i].payload,
							&links[known_count]->settings.session};
		known[known_count++] = &packets[i];
	}

	uint32_t forged = known_count > 0 ? wire_find_forged(seals, known_count) : 0;

	for (unsigned int i = 0; i < known_count; i++) {
		enum probe_drop drop =
			forged >> i & 1 ? DROP_BAD_MAC
					: receive_authentic(engine, links[i], known[i], now_ns);

		if (drop != DROP_NONE)
			counter_add(&engine->drops[drop], 1);
	}
}

static void
emit_part(struct engine *engine, struct link *link, enum probe_part part, struct outbox *outbox)
{
	const struct link_settings *settings = &link->settings;
	uint32_t number = link->next[part]++;
	struct triplet *triplet = link_triplet(link, number);
	uint8_t *payload = engine->payloads + (size_t)outbox->count * engine->probe_bytes;
	uint8_t path = triplet->probe.path;
	uint64_t cookie = COOKIE_NONE;

	if (part == PART_THIRD) {
		triplet->probe.overflowed = overflowed_in_session(engine, link);
		triplet->awaited = 0;
		if (!link_probes(link))
			reflector_note_reply(link, triplet->probe.seq,
					     ALL_PARTS & ~triplet->refused);
	} else {
		cookie = (uint64_t)settings->session.id << 32 | number << COOKIE_NUMBER_SHIFT |
			 COOKIE_MARK | part;
		triplet->awaited |= 1U << part;
		triplet->due_ns =
			outbox->now_ns + (part == PART_FIRST ? settings->gap_ns : STAMP_WAIT_NS);
		engine->stamp_free_ns = outbox->now_ns + engine->stamp_interval_ns;
	}
	triplet->probe.part = part;
	wire_write(&triplet->probe, &settings->session, payload);
	engine->seals[outbox->count] = (struct wire_seal){payload, &settings->session};
	engine->burst[outbox->count] = (struct emitted){link, number, part};
	outbox->packets[outbox->count++] = (struct packet_out){
		.route = settings->route,
		.payload = payload,
		.cookie = cookie,
		.length = settings->probe_bytes,
		.path = path < settings->paths ? path : path % settings->paths,
	};
}

/* When the next third part may leave. Stamps come in order, so a later triplet's end the wait. */
static int64_t
third_due_ns(struct link *link)
{
	uint32_t number = link->next[PART_THIRD];

	if (number == link->next[PART_SECOND])
		return TIME_NEVER;
	if (link_triplet(link, number)->awaited == 0 ||
	    (number + 1 != link->next[PART_SECOND] && link_triplet(link, number + 1)->awaited == 0))
		return AT_ONCE;
	return link_triplet(link, number)->due_ns;
}

static int64_t
second_due_ns(const struct engine *engine, struct link *link)
{
	if (link->next[PART_SECOND] == link->next[PART_FIRST])
		return TIME_NEVER;
	return MAX(link_triplet(link, link->next[PART_SECOND])->due_ns, engine->stamp_free_ns);
}

static bool
first_ready(const struct engine *engine, struct link *link, int64_t now_ns, int64_t *again_ns)
{
	bool queued = link->next[PART_FIRST] != link->queued;

	*again_ns = queued || link_probes(link) ? engine->stamp_free_ns : TIME_NEVER;
	return now_ns >= *again_ns &&
	       (queued || prober_start(link, now_ns, engine->local_ns,
				       engine->grid_offset_ns - engine->stepped_back_ns, again_ns));
}

static int64_t
expire(const struct engine *engine, struct link *link, int64_t now_ns)
{
	if (!link_probes(link))
		return reflector_expire(link, now_ns);
	link->prober.ledger.overflowed[BACKWARD] = overflowed_in_session(engine, link);
	return prober_expire(link, engine->backlog, now_ns);
}

/* Finishes triplets before it begins others. Returns the link's next deadline. */
static int64_t
serve_link(struct engine *engine, struct link *link, struct outbox *outbox)
{
	int64_t now_ns = outbox->now_ns, expiry_ns = expire(engine, link, now_ns), first_ns;

	while (outbox->count < PACKET_BURST) {
		int64_t third_ns = third_due_ns(link), second_ns = second_due_ns(engine, link);

		if (now_ns >= third_ns)
			emit_part(engine, link, PART_THIRD, outbox);
		else if (now_ns >= second_ns)
			emit_part(engine, link, PART_SECOND, outbox);
		else if (first_ready(engine, link, now_ns, &first_ns))
			emit_part(engine, link, PART_FIRST, outbox);
		else /* A triplet just begun has no expiry yet, but its second part comes sooner. */
			return MIN(MIN(third_ns, second_ns), MIN(first_ns, expiry_ns));
	}
	return AT_ONCE;
}

unsigned int
engine_emit(struct engine *engine, int64_t now_ns, struct packet_out packets[PACKET_BURST])
{
	struct outbox outbox = {.packets = packets, .now_ns = steady_ns(engine, now_ns)};
	unsigned int at = engine->first_link;

	if (outbox.now_ns < engine->deadline_ns)
		return 0;
	engine->deadline_ns = TIME_NEVER;
	for (unsigned int i = 0; i < engine->link_count; i++) {
		struct link *link = engine->links[at];
		unsigned int count_before = outbox.count;

		if (++at == engine->link_count)
			at = 0;
		if (outbox.now_ns >= link->deadline_ns)
			link->deadline_ns = serve_link(engine, link, &outbox);
		if (outbox.count > count_before)
			engine->first_link = at;
		engine->deadline_ns = MIN(engine->deadline_ns, link->deadline_ns);
	}
	wire_sign(engine->seals, outbox.count);
	return outbox.count;
}

static void
take_stamp(struct engine *engine, struct link *link, struct triplet *triplet, enum probe_part part,
	   const struct stamp *stamp)
{
	if (!(triplet->awaited & 1U << part))
		return;
	triplet->awaited &= ~(1U << part);
	triplet->probe.tx[part] = *stamp;
	if (triplet->awaited == 0)
		wake(engine, link);
}

void
engine_refused(struct engine *engine, uint32_t mask)
{
	for (; mask != 0; mask &= mask - 1) {
		const struct emitted *emitted = &engine->burst[__builtin_ctz(mask)];
		struct link *link = emitted->link;
		struct triplet *triplet = link_triplet(link, emitted->number);

		/* It never reached the network, so the network did not lose it. */
		triplet->refused |= 1U << emitted->part;
		if (!link_probes(link) && precedes(emitted->number, link->next[PART_THIRD]))
			reflector_note_reply(link, triplet->probe.seq,
					     ALL_PARTS & ~triplet->refused);
		take_stamp(engine, link, triplet, emitted->part, &(struct stamp){0});
	}
}

void
engine_stamped(struct engine *engine, const struct packet_sent *sent, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct link *link = find_link(engine, sent[i].cookie >> 32);
		uint32_t number = (uint32_t)sent[i].cookie >> COOKIE_NUMBER_SHIFT;

		/* The slot may have passed to a newer triplet, which must never get this stamp. */
		if (link != NULL && ((link->queued - 1 - number) & COOKIE_NUMBER_MASK) < LINK_SLOTS)
			take_stamp(engine, link, link_triplet(link, number), sent[i].cookie & 1,
				   &sent[i].stamp);
	}
}

bool
engine_expects_packets(const struct engine *engine)
{
	for (unsigned int i = 0; i < engine->link_count; i++) {
		const struct link *link = engine->links[i];

		if (link_probes(link) ? link->prober.oldest != link->queued
				      : link->reflector.oldest_seq != link->reflector.end_seq)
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
