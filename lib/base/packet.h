/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/stamp.h"

/* What passes between a probe engine and a port, neither of which knows the other. */

#define PACKET_BURST 32
#define COOKIE_NONE 0
#define PROBE_HOP_LIMIT 64

struct route; /* a port's way to one peer */

struct packet_out {
	struct route *route;
	const void *payload;
	uint64_t cookie; /* names the transmit stamp; COOKIE_NONE asks for none */
	uint16_t length;
	uint16_t path;
	uint16_t padding_bytes; /* at least so many at its end are zeroes, which spares summing them
				 */
};

struct packet_in {
	const void *payload;
	struct stamp stamp;
	uint16_t length;
	uint8_t hop_limit; /* what was left of it on arrival; 0 if unknown */
};

struct packet_sent {
	uint64_t cookie;
	struct stamp stamp;
};
