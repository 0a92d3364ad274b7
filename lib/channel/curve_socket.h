/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "channel/gate.h"
#include "fleet/members.h"
#include "probe/cluster_key.h"

/* The ZeroMQ sockets of a channel, set up to admit holders of the cluster's key alone. */

/*
 * A ROUTER behind a gate at the member's address, or NULL. The gatekeeper must exist first.
 * `folder_fd` is for the gate.
 */
void *curve_listen(void *context, const struct cluster_key *key, const struct member *self,
		   uint32_t member_count, int folder_fd, struct gate **gate, struct error *err);

/* A DEALER that is yet to be connected, so that it can be watched from its first attempt. */
void *curve_caller(void *context, const struct cluster_key *key);

/* Never give it a name: ZeroMQ would look that up on the thread that moves all messages. */
int curve_connect(void *caller, const char *address, uint16_t port);

/* The socket on which ZeroMQ asks whether to admit a caller (ZAP, ZeroMQ RFC 27). */
void *curve_gatekeeper(void *context);

/* Answers one such question. False if none was waiting. */
bool curve_admit(void *gatekeeper, const struct cluster_key *key);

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
