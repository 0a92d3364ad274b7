/* SPDX-License-Identifier: BSD-3-Clause */
/* Packets into the engine. Each step takes the whole burst: find sessions, check MACs, act. */
#include "probe/engine.h"
#include "probe/engine_state.h"

/* With many sessions, little of any is in the cache. It arrives while the MACs are checked. */
static inline void
prefetch_session(const struct session *session, const uint8_t *payload)
{
	struct probe probe;

	wire_read_head(payload, &probe);
	__builtin_prefetch(&session->settings);
	__builtin_prefetch(&session->received, 1);
	__builtin_prefetch(&session->hop_limits, 1);
	if (probe.reply)
		return;
	__builtin_prefetch(&session->fates[probe.seq % FATES_REMEMBERED], 1);
#pragma GCC unroll 8
	for (size_t at = 0; at < sizeof(struct triplet) + sizeof(struct request);
	     at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)session->slots + at, 1);
}

/* For a packet with a wrong MAC: another session with the same id may have the right key. */
static __attribute__((cold)) struct session *
find_signer(const struct engine *engine, const struct session *tried, const uint8_t *payload)
{
	uint32_t id = tried->settings.key.id, place = id;
	struct session *other;

	while ((other = session_index_next(&engine->index, id, &place)) != NULL) {
		struct siphash_job seal = wire_seal(payload, &other->settings.key);

		if (other != tried && wire_find_forged(&seal, 1) == 0)
			break;
	}
	return other;
}

static inline enum probe_drop
receive_authentic(struct engine *engine, struct session *session, const struct packet_in *packet,
		  int64_t now_ns)
{
	struct probe probe;

	wire_read_head(packet->payload, &probe);
	/* One of the wrong role is our own, sent back to us. */
	if (UNLIKELY(probe.reply != session_probes(session)))
		return DROP_BAD_FIELD;
	if (probe.part >= PART_THIRD) {
		if (UNLIKELY(probe.part == PART_LARGE)) {
			large_receive(session, &probe);
			return session->settings.large_bytes != 0 ? DROP_NONE : DROP_BAD_FIELD;
		}
		if (UNLIKELY(!wire_read_third(packet->payload, &probe)))
			return DROP_BAD_FIELD;
		atomic_store_explicit(&session->hop_limits[probe.path], packet->hop_limit,
				      memory_order_relaxed);
		/* Some ports learn what they have dropped only once they are empty. */
		if (!probe.reply && engine->backlog)
			probe.asked_back = 0;
	}
	wake(engine, session);
	return probe.reply ? prober_receive(session, &probe, &packet->stamp)
			   : reflector_receive(session, &probe, &packet->stamp, now_ns);
}

void
engine_receive(struct engine *engine, const struct packet_in *packets, unsigned int count,
	       int64_t now_ns)
{
	const struct packet_in *known[PACKET_BURST];
	struct siphash_job seals[PACKET_BURST];
	struct session *session = NULL;
	size_t known_count = 0;
	uint64_t last_prefix = 0;
	uint32_t forged;

	now_ns = steady_ns(engine, now_ns);
	FOR_EACH(packet, packets, count) {
		enum probe_drop drop = DROP_NONE;

		/* The parts of a triplet often come together. */
		if (packet->length < PROBE_BYTES_MIN || session == NULL ||
		    wire_prefix(packet->payload) != last_prefix) {
			uint32_t id, place;

			session = NULL;
			drop = wire_peek(packet->payload, packet->length, &id);
			if (drop == DROP_NONE) {
				place = id;
				session = session_index_next(&engine->index, id, &place);
			}
			if (UNLIKELY(session == NULL)) {
				counter_add(&engine->drops[drop ?: DROP_UNKNOWN_SESSION], 1);
				continue;
			}
			last_prefix = wire_prefix(packet->payload);
			prefetch_session(session, packet->payload);
		}
		seals[known_count] = wire_seal(packet->payload, &session->settings.key);
		known[known_count++] = packet;
	}
	forged = known_count > 0 ? wire_find_forged(seals, known_count) : 0;
	for (size_t i = 0; i < known_count; i++, forged >>= 1) {
		enum probe_drop drop = DROP_BAD_MAC;

		session = CONTAINER_OF(seals[i].key, struct session, settings.key.key);
		if (UNLIKELY(forged & 1))
			session = find_signer(engine, session, known[i]->payload);
		if (session != NULL)
			drop = receive_authentic(engine, session, known[i], now_ns);
		if (UNLIKELY(drop != DROP_NONE))
			counter_add(&engine->drops[drop], 1);
	}
}
