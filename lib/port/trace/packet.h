/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <string.h>

#include "port/port_trace.h"

/* The payload of a trace packet. */

#define TRACE_PAYLOAD_BYTES 16

void trace_payload_write(uint8_t payload[TRACE_PAYLOAD_BYTES], uint64_t token);

/* False if the quoted payload is something else. The token is 0 if too little is quoted to tell. */
bool trace_payload_read(const uint8_t *quoted, size_t bytes, uint64_t *token);

static inline struct in6_addr
mapped_ipv4(const void *ipv4)
{
	struct in6_addr mapped = {.s6_addr = {[10] = 0xff, 0xff}};

	memcpy(&mapped.s6_addr[12], ipv4, sizeof(in_addr_t));
	return mapped;
}
