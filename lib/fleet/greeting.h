/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field.h"
#include "probe/wire.h"

/*
 * The `hello` message: all that one node has to tell another about its ports and their edges.
 * Each replaces the last. An edge starts in three steps:
 *
 *  1. The end that will probe learns the other's ports from a hello, and lists an offer.
 *  2. The other starts to reflect, and lists an answer: the offer's nonce, one of its own, and a
 *     random key for the session. So no session depends on the cluster's key, which may change.
 *  3. The first sees the answer and starts to probe.
 *
 * The edge lasts while it is offered. An end that starts afresh draws a new nonce.
 */

#define GREETING_PERIOD_NS INT64_C(1000000000)
#define BUDGET_CADENCE_MAX_NS INT64_C(10000000000)
#define LOAD_NOTICE_MAX_NS INT64_C(20000000000)
#define GREETING_PORTS_MAX 64
#define GREETING_EDGES_MAX 1024
#define GREETING_ADDRESS_BYTES 64
#define RAIL_NAME_SIZE 64

/* What peers need to know, so as not to hold this port's trouble against their own. */
struct port_condition {
	bool link_down;
	int reach_percent; /* of its peers that should answer; -1 if there are none */
};

struct greeting_port {
	char name[PORT_NAME_SIZE];
	char rail[RAIL_NAME_SIZE];
	bool open; /* if not, the rest means nothing */
	uint8_t address[GREETING_ADDRESS_BYTES];
	bool sleeps; /* so its edges count against the host's budget */
	unsigned int paths;
	unsigned int large_bytes; /* the longest payload that its MTU and its settings allow */
	int64_t least_cadence_ns; /* for each of its edges, if its NIC stamps slowly; else 0 */
	struct port_condition condition;
};

struct greeting_offer {
	uint64_t nonce;                 /* never 0 */
	unsigned int port, answer_port; /* places in the sender's and in the receiver's ports */
	unsigned int probe_bytes;
	int64_t gap_ns;
	int64_t cadence_ns; /* 0 for a short measurement */
};

struct greeting_answer {
	uint64_t offer_nonce, nonce;
	uint64_t key[WIRE_KEY_BYTES / sizeof(uint64_t)];
};

struct greeting {
	uint64_t run_id;    /* random for each run of a program, and never 0 */
	uint64_t serial;    /* rises within a run */
	uint64_t boot_id;   /* of its local clock */
	uint64_t plan_id;   /* a digest of its graph's rules; 0: it does not say */
	uint64_t heard_run; /* the receiver's run_id as last heard, or 0, which asks for a hello */
	bool probes;        /* false at cadence 0 */
	int64_t budget_cadence_ns; /* the fastest at which all edges of its sleeping ports fit */
	int stalled_percent;       /* of its poll cores' time; 0 unless it is overloaded */
	unsigned int probe_bytes;  /* the largest that it takes */
	int64_t load_left_ns;      /* for which a bandwidth test may disturb the fleet's probes */
	int64_t load_serial;       /* of the latest such notice, even one that is over; else 0 */
	unsigned int port_count, offer_count, answer_count;
	struct greeting_port ports[GREETING_PORTS_MAX];
	struct greeting_offer offers[GREETING_EDGES_MAX];
	struct greeting_answer answers[GREETING_EDGES_MAX];
};

extern const struct field greeting_fields[];

/* What the table cannot check: every offer must come from one of the sender's ports. */
bool greeting_is_consistent(const struct greeting *greeting);

/* What both ends sign their probes with. */
struct session_key greeting_session_key(const struct greeting_answer *answer);

json_t *greeting_to_json(const struct greeting *greeting);

/* False if the message is malformed. */
bool greeting_from_json(const json_t *message, struct greeting *greeting);

/*
 * A field that carries all 64 bits of an id or a time as a signed integer, which jansson keeps
 * exact. With `.least = 1` it refuses 0.
 */
#define BITS_OF(key, owner, member) FIELD_OF(key, CUSTOM, owner, member), .codec = &bits_codec

extern const struct field_codec bits_codec;
