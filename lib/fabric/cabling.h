/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/route.h"

/* What a host can tell by itself of where its cables end. */

struct lldp_sender {
	uint64_t chassis; /* a digest of its id, never 0 */
	char name[SWITCH_NAME_HEARD_SIZE];
	unsigned int lifetime_s; /* 0: it is shutting down */
};

/* Reads what follows the Ethernet header. False if it is malformed, or not from a switch. */
bool lldp_read(const uint8_t *frame, size_t bytes, struct lldp_sender *sender);

/* An entry of the kernel's ARP or NDP table, on one of the host's ports. */
struct neighbour {
	unsigned int port;
	unsigned int home; /* the only port whose subnet holds the address, or else UINT_MAX */
	struct ip_address address;
	bool answers;
};

/*
 * Ports that keep their addresses when their cables are swapped reach nobody. But each one's
 * neighbours then answer on the other, once that asks for them.
 */

/* One of the port's own neighbours, if it has some and none answers on it; else NULL. */
const struct neighbour *cabling_missed(const struct neighbour *all, size_t count,
				       unsigned int port);

/* The port that has traded cables with this one, or UINT_MAX. */
unsigned int cabling_crossed(const struct neighbour *all, size_t count, unsigned int port);
