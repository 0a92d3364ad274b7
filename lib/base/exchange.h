/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "stamp.h"

#define PATHS_MAX 16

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
 * What the prober learnt from one triplet each way. Every triplet that it starts yields exactly
 * one of these: at once when the answer is whole, or else after a timeout, and so out of order.
 */
struct exchange {
	int64_t sent_ns; /* when it began, on the prober's local clock */
	uint32_t seq;
	uint16_t path;
	bool completed; /* all six packets arrived */
	struct passage passages[DIRECTIONS][2];
	/*
	 * Packets of this edge newly known to be missing, from the two ends' running counts. They
	 * may belong to earlier exchanges.
	 */
	uint32_t lost[DIRECTIONS];    /* in the network */
	uint32_t dropped[DIRECTIONS]; /* by the receiving host, whose queue was full */
};
