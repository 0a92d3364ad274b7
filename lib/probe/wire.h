/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <string.h>

#include "base/stamp.h"
#include "probe/receipt.h"
#include "probe/siphash_burst.h"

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
	PART_THIRD, /* in a reply, it carries the stamps */
	PARTS,
	PART_LARGE = PARTS, /* now and then follows the third; see large.c */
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
	struct stamp tx[2];             /* a request keeps these to itself */
	struct stamp rx[2];             /* in a reply: of Pt1 and Pt2 */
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

/* Every part begins so. Numbers are big-endian. */
struct __attribute__((packed, may_alias)) wire_head {
	char magic[3];
	uint8_t version;
	uint32_t session_id;
	uint64_t mac;   /* of what follows; the version and the session are in the key */
	uint64_t label; /* the kind in its first byte, then six of `seq`, then one of flags */
	uint16_t asked_back;
};

#define WIRE_MAGIC "SND"
#define KIND_PART 0x03
#define KIND_REPLY 0x04
#define KIND_NIC_STAMPS 0x08
#define KIND_LARGE_INDEX_SHIFT 3 /* in place of that */
#define KIND_PATH_SHIFT 4
/* The flags of a third part begin with `arrived`. */
#define FLAGS_LARGE_SHIFT 3
#define FLAGS_LARGE_LEFT_SHIFT 5
#define FLAGS_LARGE_CERTAIN_SHIFT 7

/* One part of a probe, to be written. The probe's own `part` does not count. */
struct wire_draft {
	const struct probe *probe;
	const struct session_key *session;
	uint8_t *payload;
	uint8_t part;
};

/* Writes and signs up to PACKET_BURST payloads, each padded with zeroes to PROBE_BYTES_MIN. */
void wire_write(const struct wire_draft *drafts, unsigned int count);

/* The bytes that wire_peek() reads. */
static inline uint64_t
wire_prefix(const uint8_t *payload)
{
	uint64_t prefix;

	memcpy(&prefix, payload, sizeof(prefix));
	return prefix;
}

/* Checks the length, the magic and the version, and finds whose the packet claims to be. */
static inline enum probe_drop
wire_peek(const uint8_t *payload, size_t length, uint32_t *session_id)
{
	const struct wire_head *head = (const struct wire_head *)payload;

	if (length < PROBE_BYTES_MIN)
		return DROP_TOO_SHORT;
	if (memcmp(head->magic, WIRE_MAGIC, sizeof(head->magic)) != 0)
		return DROP_NOT_A_PROBE;
	if (head->version != WIRE_VERSION)
		return DROP_OTHER_VERSION;
	*session_id = be32toh(head->session_id);
	return DROP_NONE;
}

/* For a payload that wire_peek() has accepted. */
static inline struct siphash_job
wire_seal(const uint8_t *payload, const struct session_key *session)
{
	return (struct siphash_job){payload + offsetof(struct wire_head, label), session->key};
}

/* How much of a seal's message its MAC covers: all that has a meaning. */
unsigned int wire_signed_bytes(const struct siphash_job *seal);

/* Bit i is set if the MAC of seals[i] is wrong. There are at most PACKET_BURST. */
uint32_t wire_find_forged(const struct siphash_job *seals, unsigned int count);

/* Reads the fields that every part has. */
static inline void
wire_read_head(const uint8_t *payload, struct probe *probe)
{
	uint64_t label = be64toh(((const struct wire_head *)payload)->label);
	uint8_t kind = label >> 56;

	probe->reply = kind & KIND_REPLY;
	probe->part = kind & KIND_PART;
	probe->path = kind >> KIND_PATH_SHIFT;
	probe->seq = (label >> 8) % PROBE_SEQ_END;
	probe->large_index = kind >> KIND_LARGE_INDEX_SHIFT & 1;
}

/* For wire_read_third(). */
bool wire_read_answer(const uint8_t *payload, struct probe *probe);

/* Goes on to the other fields of an authentic third part. False if one is out of range. */
static inline bool
wire_read_third(const uint8_t *payload, struct probe *probe)
{
	const struct wire_head *head = (const struct wire_head *)payload;
	uint8_t flags = be64toh(head->label);

	probe->arrived = flags & ALL_PARTS;
	probe->large_follow = flags >> FLAGS_LARGE_SHIFT & LARGE_BOTH;
	probe->asked_back = be16toh(head->asked_back);
	return probe->asked_back <= probe->seq &&
	       (!probe->reply || wire_read_answer(payload, probe));
}
