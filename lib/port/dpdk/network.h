/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/queue.h>

#include "base/exchange.h"
#include "base/ring.h"
#include "port/dpdk/device.h"
#include "port/port_address.h"

/* A DPDK port's place on its network: its address, and the next hop towards each peer. */

enum resolution {
	RESOLVE_BY_GREETING, /* a virtual link with no address: peers say what their MAC is */
	RESOLVE_BY_KERNEL,   /* the kernel has our address, and so does ARP */
	RESOLVE_BY_ARP,
};

struct dpdk_route {
	/* The poll core reads these two. */
	struct frame_template template;
	_Atomic uint64_t next_hop_mac; /* a struct mac in its first bytes; 0 while unknown */

	LIST_ENTRY(dpdk_route) siblings;
	in_addr_t peer_ip;
	in_addr_t next_hop_ip;
	int64_t refresh_ns;
};

struct dpdk_network {
	struct station self;
	in_port_t source_ports[PATHS_MAX];
	enum resolution resolution;
	/* With RESOLVE_BY_ARP, the poll core sends the questions and hands back what it hears. */
	struct ring *arp_questions; /* of in_addr_t */
	struct ring *arp_answers;   /* of struct frame_arp */
	struct kernel_address address;
	bool borrowed_address; /* it is whichever the kernel has, not one that the user gave */
	in_addr_t gateway;
	int reservation_fd;
	LIST_HEAD(, dpdk_route) routes;
};

/* Close it even after a failure. */
int dpdk_network_open(struct dpdk_network *network, const struct dpdk_device *device,
		      struct error *err);
void dpdk_network_close(struct dpdk_network *network);

int dpdk_route_open(struct dpdk_network *network, const struct address *peer, struct route **opened,
		    struct error *err);
void dpdk_route_close(struct dpdk_route *route);

/*
 * Refreshes the routes that are due. Fills in the address, and a note if a next hop is silent.
 * Fails if the kernel no longer has the address.
 */
int dpdk_network_check(struct dpdk_network *network, struct port_status *status, struct error *err);
