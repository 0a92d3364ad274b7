/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "probe/session_settings.h"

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
struct session;

#define ENGINE_SESSIONS_MAX 1024

/* From any thread. A session must be detached before it is destroyed. */
struct session *session_create(const struct session_settings *settings);
void session_destroy(struct session *session);

/* From any thread: authentic packets taken, and times that this end saw both directions work. */
uint64_t session_received(const struct session *session);
uint64_t session_round_trips(const struct session *session);

/* From any thread: the hop limit that the path's last packet arrived with; 0 if none has. */
uint8_t session_hop_limit(const struct session *session, unsigned int path);

/* From any thread: what the end that probes wants asked over the control channel, if anything. */
bool session_take_question(struct session *session, struct question *question);

/*
 * Packet i of a burst is written in buffers[i], which has room for probe_bytes, and which the port
 * may change between bursts. With NULL, the engine has buffers of its own. A session's probes may
 * be larger than probe_bytes, but a burst then holds only two of them.
 */
struct engine *engine_create(unsigned int probe_bytes, uint8_t *const buffers[PACKET_BURST]);
void engine_destroy(struct engine *engine);

/* False if the engine is full. Detaching settles overdue exchanges, and forgets newer ones. */
bool engine_attach(struct engine *engine, struct session *session);
void engine_detach(struct engine *engine, struct session *session);

void engine_set_cadence(struct engine *engine, struct session *session, int64_t cadence_ns);

/*
 * Cluster time less the local clock. Sessions that share wake-ups send when cluster time is a
 * multiple of their cadence, so that a host also answers all its peers in one go.
 */
void engine_set_grid(struct engine *engine, int64_t offset_ns);

/* For a NIC that stamps one packet at a time: the least time between sends that want a stamp. */
void engine_set_stamp_interval(struct engine *engine, int64_t interval_ns);

/*
 * After each reading of the port: its running count of packets that this host was too slow to
 * take, and whether more packets may be waiting in it.
 */
void engine_set_queue(struct engine *engine, uint32_t overflowed, bool backlog);

/*
 * At the end that reflects, answers receipt->about. False if there is a backlog. The port must have
 * been read since the question came.
 */
bool engine_write_receipt(struct engine *engine, struct session *session, struct receipt *receipt);
void engine_take_receipt(struct engine *engine, struct session *session,
			 const struct receipt *receipt);

void engine_receive(struct engine *engine, const struct packet_in *packets, unsigned int count,
		    int64_t now_ns);

/* The packets that are due. Their payloads last until the port sends them, or the next call. */
unsigned int engine_emit(struct engine *engine, int64_t now_ns,
			 struct packet_out packets[PACKET_BURST]);

/* Bit i of the mask stands for packet i of the last engine_emit(). */
void engine_refused(struct engine *engine, uint32_t mask);

void engine_stamped(struct engine *engine, const struct packet_sent *sent, unsigned int count);

/* Whether some triplet or its answer is on its way here, as of the last engine_emit(). */
bool engine_expects_packets(const struct engine *engine);

/* engine_emit() has nothing to do before this time, unless other calls come first. */
int64_t engine_deadline(struct engine *engine);

/* From any thread. */
uint64_t engine_drops(const struct engine *engine, enum probe_drop reason);
