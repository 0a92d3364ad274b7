/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <net/if.h>

#include "port/dpdk/frame.h"

/* What the kernel knows about an interface that it shares with a DPDK port. */

struct kernel_link {
	char name[IF_NAMESIZE];
	unsigned int index;
	unsigned int flags; /* IFF_UP and so on */
	unsigned int mtu;
	struct mac mac;
};

struct kernel_address {
	unsigned int link_index;
	in_addr_t ip;
	in_addr_t netmask;
};

/* -ENODEV if there is no such interface, -EPROTONOSUPPORT if it does not carry Ethernet. */
int kernel_link_read(unsigned int index, struct kernel_link *link);

/* 1 if the driver does not say. */
unsigned int kernel_link_rx_queues(const struct kernel_link *link);

/* The N of its /dev/ptpN, or -1. */
int kernel_link_phc_index(const struct kernel_link *link);

/* Finds the first IPv4 address that matches those of `link_index` and `ip` that are not 0. */
bool kernel_address_find(struct kernel_address *address);

/* Whether the interface has an address that is not link-local, or is part of a bridge or bond. */
bool kernel_link_in_use(const struct kernel_link *link);

/* The next hop towards `peer`, which may be `peer` itself. */
int kernel_next_hop(const struct kernel_address *from, in_addr_t peer, in_addr_t *next_hop);

/*
 * Has the kernel confirm a neighbour that is stale or missing, since it never sees our traffic.
 * -EAGAIN while that goes on, -EPERM if this process may not ask.
 */
int kernel_neighbour(unsigned int link_index, in_addr_t ip, struct mac *mac);

/*
 * Binds a socket that discards what it gets, so that the kernel neither answers probes with "port
 * unreachable" nor gives the number away. Fills in a `udp_port` of 0. Returns the socket.
 */
int kernel_reserve_udp_port(in_addr_t ip, in_port_t *udp_port);
