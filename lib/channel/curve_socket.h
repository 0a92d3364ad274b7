/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "probe/cluster_key.h"

/* ZeroMQ sockets that are set up to admit holders of a key alone. */

/* TCP would otherwise back off for minutes, and a healed partition go unnoticed. */
#define CURVE_UNACKED_MS_MAX 3000

/* Makes the socket a CURVE server. Its context needs a gatekeeper before it is bound. */
bool curve_serve(void *socket, const struct cluster_key *key);

/* Such a server for control messages, yet to be bound; or NULL. */
void *curve_router(void *context, const struct cluster_key *key);

/* A DEALER that is yet to be connected, so that it can be watched from its first attempt. */
void *curve_caller(void *context, const struct cluster_key *key);

/* Never give it a name: ZeroMQ would look that up on the thread that moves all messages. */
int curve_connect(void *caller, const char *address, uint16_t port);

/* The socket on which ZeroMQ asks whether to admit a caller (ZAP, ZeroMQ RFC 27). */
void *curve_gatekeeper(void *context);

/* Answers one such question. False if none was waiting. */
bool curve_admit(void *gatekeeper);

/* Gives the socket, which may be NULL, a moment after it is closed to send what it has queued. */
void curve_linger(void *socket);

/* As zmq_socket_monitor(3) lays it out. */
struct __attribute__((packed)) socket_event {
	uint16_t event;
	uint32_t value;
};

/* A socket that reports these ZMQ_EVENTs of another, or NULL. */
void *socket_watch(void *context, void *socket, int events);
bool socket_next_event(void *watcher, struct socket_event *news);

/* A socket that reports the handshakes of another. */
void *curve_watch(void *context, void *socket);

enum handshake {
	HANDSHAKE_NONE,
	HANDSHAKE_PASSED,
	HANDSHAKE_REFUSED,   /* the other end hung up in good order, as it does on a wrong key */
	HANDSHAKE_GARBLED,   /* or it speaks something else, after which ZeroMQ calls no more */
	HANDSHAKE_UNREACHED, /* no connection, or it broke or timed out */
};

enum handshake curve_next_handshake(void *watcher);
