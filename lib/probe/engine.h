/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "exchange.h"
#include "packet.h"
#include "wire.h"

/*
 * The triplet engine of one port. It knows no port and reads no clock: packets and time go in;
 * packets, exchanges and its next deadline come out. A turn of its poll loop is:
 *
 *	engine_receive()	for what the port received
 *	engine_emit()		then send, and engine_refused() for what the port would not take
 *	engine_stamped()	for the transmit stamps that are ready
 *
 * A clock that steps back delays nothing.
 * One thread makes all calls but those marked otherwise. Only the create calls allocate.
 */
struct engine;

/* One end of one edge, for one session. */
struct link;

#define ENGINE_LINKS_MAX 1024
#define EXCHANGE_TIMEOUT_NS INT64_C(50000000)
#define GAP_MAX_NS INT64_C(1000000)

struct link_settings {
	struct session session;
	struct route *route;
	int64_t gap_ns;
	unsigned int paths;
	unsigned int probe_bytes;
	/* The rest is for the end that probes. */
	int64_t cadence_ns; /* 0: this end reflects */
	int64_t start_ns;
	uint64_t limit;     /* it stops after this many triplets; 0: never */
	uint32_t first_seq; /* random, so that no earlier session's answers fit */
	void (*on_exchange)(void *context, const struct exchange *exchange);
	void *context;
};

/* From any thread. NULL if memory is short. A link must be detached before it is destroyed. */
struct link *link_create(const struct link_settings *settings);
void link_destroy(struct link *link);

/* From any thread. `overflowed` is left 0, since the port counts that. */
struct packet_counts link_counts(const struct link *link);

/* No link's probes may be larger than probe_bytes. NULL if memory is short. */
struct engine *engine_create(unsigned int probe_bytes);
void engine_destroy(struct engine *engine);

/* False if the engine is full. Detaching forgets the exchanges that are under way. */
bool engine_attach(struct engine *engine, struct link *link);
void engine_detach(struct engine *engine, struct link *link);

void engine_set_cadence(struct engine *engine, struct link *link, int64_t cadence_ns);

/* For a NIC that stamps one packet at a time: the least time between sends that want a stamp. */
void engine_set_stamp_interval(struct engine *engine, int64_t interval_ns);

/* The port's running count of packets that this host was too slow to take. */
void engine_set_overflowed(struct engine *engine, uint32_t overflowed);

/*
 * The reflector's counts as they came over the control channel, about once a second. They tell
 * which direction has failed when no exchange completes.
 */
void engine_peer_counts(struct engine *engine, struct link *link, struct packet_counts counts,
			int64_t now_ns);

void engine_receive(struct engine *engine, const struct packet_in *packets, unsigned int count,
		    int64_t now_ns);

/* The packets that are due. Their payloads stay valid until the next call. */
unsigned int engine_emit(struct engine *engine, int64_t now_ns,
			 struct packet_out packets[PACKET_BURST]);

/* Bit i of the mask stands for packet i of the last engine_emit(). */
void engine_refused(struct engine *engine, uint32_t mask);

void engine_stamped(struct engine *engine, const struct packet_sent *sent, unsigned int count);

/* engine_emit() has nothing to do before this time, unless other calls come first. */
int64_t engine_deadline(const struct engine *engine);

/* From any thread. */
uint64_t engine_drops(const struct engine *engine, enum probe_drop reason);
