/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>

#include "base/stamp.h"
#include "probe/receipt.h"

/* The probe's payload. docs/wire.md gives the bytes. */

#define WIRE_VERSION 2
#define WIRE_KEY_BYTES 16
#define PROBE_BYTES_MIN 144
#define PROBE_BYTES_MAX 8192
#define LARGE_BYTES_MAX 9216
/* Sequence numbers end here. If they wrapped, a recorded probe could pass for one not yet sent. */
#define PROBE_SEQ_END (UINT64_C(1) << 48)

enum probe_part {
	PART_FIRST,
	PART_SECOND,
	PART_THIRD, /* carries the stamps of the other two */
	PARTS,
	PART_LARGE = PARTS, /* now and then follows the third; see large.h */
};

#define ALL_PARTS ((1U << PARTS) - 1)

/* The secret and the name of one session on one edge. Both ends derive the same. */
struct session_key {
	uint8_t key[WIRE_KEY_BYTES];
	uint32_t id;
};

/* At most two large probes follow a third part, and a set of them has a bit for each. */
#define LARGE_BOTH 3

/* What the reflector knows of the last large probes on a path. */
struct large_fate {
	uint8_t arrived, left;
	bool certain; /* its port has since said what it refused, and what it dropped */
};

struct probe {
	bool reply; /* Pr, not Pt */
	uint8_t part;
	uint8_t path;
	uint8_t large_index;          /* in a large probe: 0 or 1 */
	uint8_t large_follow;         /* in a third part: the large probes that follow it */
	struct large_fate large_fate; /* in that of a reply */
	uint64_t seq;
	/* In third parts alone: */
	/*
	 * In a reply, bit i is set if part i of the request arrived. In a request it is 1 if the
	 * third part of a reply has arrived since the last request.
	 */
	uint8_t arrived;
	uint16_t asked_back; /* if not 0, a question about the exchanges from seq - asked_back on */
	uint8_t fates[FATES_PER_PROBE]; /* in a reply: its answer */
	uint32_t overflowed;            /* in a reply: as in a receipt */
	struct stamp tx[2];
	struct stamp rx[2]; /* in a reply: of Pt1 and Pt2 */
};

/* Why a packet that reached the engine was dropped. */
enum probe_drop {
	DROP_NONE,
	DROP_TOO_SHORT,
	DROP_NOT_A_PROBE,
	DROP_OTHER_VERSION,
	DROP_UNKNOWN_SESSION,
	DROP_BAD_MAC,
	DROP_BAD_FIELD,
	DROP_DUPLICATE,
	DROP_LATE,    /* its exchange is over */
	DROP_BACKLOG, /* a whole triplet: too many answers are waiting to be sent */
	PROBE_DROPS,
};

extern const char *const probe_drop_names[PROBE_DROPS];

/* Payloads are signed and checked by the burst of up to PACKET_BURST, which costs far less. */
struct wire_seal {
	const void *payload;
	const struct session_key *session;
};

/* All but the MAC, in at most PROBE_BYTES_MIN bytes. What follows is padding with no meaning. */
void wire_write(const struct probe *probe, const struct session_key *session, uint8_t *payload);

/* Writes the MAC into each payload. */
void wire_sign(const struct wire_seal *seals, unsigned int count);

/* Checks the length, the magic and the version, and finds whose the packet claims to be. */
enum probe_drop wire_peek(const uint8_t *payload, size_t length, uint32_t *session_id);

/* For payloads that wire_peek() has accepted. Bit i is set if the MAC of seals[i] is wrong. */
uint32_t wire_find_forged(const struct wire_seal *seals, unsigned int count);

/* Each reads an authentic payload: the fields of every part, and then those of a third part. */
void wire_read_head(const uint8_t *payload, struct probe *probe);
enum probe_drop wire_read_third(const uint8_t *payload, struct probe *probe);
