/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <assert.h>
#include <string.h>

#include "port/port_types.h"

enum address_kind {
	ADDRESS_UDP4 = 1, /* `udp` and `dpdk` ports alike, so that they can probe each other */
	ADDRESS_UDP6,
	ADDRESS_ROCE,
	ADDRESS_INFINIBAND,
	ADDRESS_EFA,
};

/* The inside of struct port_address. It crosses the network, so numbers are big-endian. */
struct address {
	uint8_t kind;
	uint8_t reserved;
	uint8_t mac[6]; /* zero if unknown */
	uint8_t ip[16]; /* IPv4 in the first four bytes, IPv6, or the GID */
	uint32_t queue_pair;
	uint32_t queue_key;
	uint16_t udp_port;
	uint16_t lid;
};

static_assert(sizeof(struct address) <= PORT_ADDRESS_BYTES, "an address fits its envelope");

static inline struct port_address
port_address_from(const struct address *inside)
{
	struct port_address address = {0};

	memcpy(&address, inside, sizeof(*inside));
	return address;
}
