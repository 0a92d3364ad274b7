/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdint.h>

#include "base/descriptors.h"

/*
 * Listens on TCP in a ZeroMQ socket's place, and relays to it on a thread of its own. ZeroMQ would
 * accept callers without limit, let each fill a message of the largest size before it has shown a
 * key, and spin once descriptors run out. The gate has few places for callers in mid-handshake,
 * takes few bytes from each, and gives the place of one that dawdles to the next.
 */
struct gate;

struct gate_settings {
	const char *name;    /* of the port, for the log */
	const char *address; /* NULL for all of the host's */
	uint16_t port;
	int folder_fd; /* where a socket's file may stand for a moment; -1 for a temporary one */
	enum descriptor_claim claim;
	unsigned int callers_max;    /* each takes three descriptors */
	uint64_t message_bytes_max;  /* of all its parts; CURVE hides which belong together */
	unsigned int unacked_ms_max; /* TCP_USER_TIMEOUT, or 0 */
	unsigned int batch_us;       /* how long traffic may gather while the gate is busy, or 0 */
};

/*
 * Binds the socket, so set its options first. With NULL, the gate instead has doors, which are all
 * shut at first, and callers wait until gate_start(). Returns a negative errno on failure.
 */
int gate_open(void *socket, const struct gate_settings *settings, struct gate **opened);
int gate_start(struct gate *gate);

#define GATE_DOORS 4

/*
 * Binds a CURVE server to a door that is shut. It gets the callers whose handshake is for its key,
 * and a caller that fits no door is refused. Closing the socket ends its connections.
 */
int gate_open_door(struct gate *gate, unsigned int number, void *socket, const uint8_t *secret_key);
void gate_shut_door(struct gate *gate, unsigned int number);

/* This many callers may all come at once, and get a place each beside the usual ones. */
void gate_expect(struct gate *gate, unsigned int callers);

/* Close the socket first, so that its last messages leave. NULL is allowed. */
void gate_close(struct gate *gate);

/* Those that are connected now, and past their handshake. */
unsigned int gate_callers(const struct gate *gate);

/* Callers whose handshake was refused; and those dropped for lack of room, or at a limit. */
uint64_t gate_refused(const struct gate *gate);
uint64_t gate_turned_away(const struct gate *gate);
