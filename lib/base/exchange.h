/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/stamp.h"

#define PATHS_MAX 16
#define PACKETS_PER_TRIPLET 3

/* Forward is from the prober (an edge's src) to the reflector (its dst). */
enum direction {
	FORWARD,
	BACKWARD,
	DIRECTIONS,
};

/* One stamped packet. It is a sample only if both stamps were taken. */
struct passage {
	struct stamp tx; /* on the sender's clock */
	struct stamp rx; /* on the receiver's clock */
};

/*
 * An exchange that completes in good time is reported once. Any other is reported twice: first
 * with the stamps that it has, and again when it is known what became of its packets.
 */
enum exchange_stage {
	EXCHANGE_PROMPT,  /* its stamps and its outcome */
	EXCHANGE_OVERDUE, /* its stamps alone */
	EXCHANGE_SETTLED, /* its outcome; any stamps came too late to serve for more than a delay */
};

/* First reports come in the order of sending, give or take this. Second ones keep it exactly. */
#define EXCHANGE_REORDER_NS INT64_C(50000000)

/* What the prober learnt from one triplet each way. */
struct exchange {
	int64_t sent_ns; /* when it began, on the prober's local clock */
	uint32_t seq;
	uint8_t path;
	uint8_t stage;
	bool completed;   /* all six packets arrived, however late */
	bool unconfirmed; /* they did not, and the reflector never told why */
	struct passage passages[DIRECTIONS][2];
	uint32_t lost[DIRECTIONS];    /* packets, in the network */
	uint32_t dropped[DIRECTIONS]; /* by the receiving host, whose queue was full */
	/* Of the triplet, packets that tell nothing of the network: unsent, dropped or unconfirmed.
	 */
	uint8_t uncounted[DIRECTIONS];
	/* What it has shown of the large probes that followed an earlier exchange on its path. */
	uint8_t large_sent[DIRECTIONS], large_lost[DIRECTIONS];
};
