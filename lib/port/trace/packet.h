/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <string.h>

#include "port/port_trace.h"

/* The payload of a trace packet, and the ICMP message that quotes it. Readers take any bytes. */

#define TRACE_PAYLOAD_BYTES 16

void trace_payload_write(uint8_t payload[TRACE_PAYLOAD_BYTES], uint64_t token);

/* False if the quoted payload is something else. The token is 0 if too little is quoted to tell. */
bool trace_payload_read(const uint8_t *quoted, size_t bytes, uint64_t *token);

struct time_exceeded {
	struct trace_answer answer; /* but for its path */
	uint16_t from_udp_port;
};

/* Whether an IPv4 packet is a sound "time exceeded" for `own`, about a trace packet from there. */
bool time_exceeded_read(const uint8_t *packet, size_t bytes, in_addr_t own,
			struct time_exceeded *read);

static inline struct in6_addr
mapped_ipv4(const void *ipv4)
{
	struct in6_addr mapped = {.s6_addr = {[10] = 0xff, 0xff}};

	memcpy(&mapped.s6_addr[12], ipv4, sizeof(in_addr_t));
	return mapped;
}
