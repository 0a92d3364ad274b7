/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "fabric/cabling.h"

/* The kernel's ARP and NDP entries. Both calls may wait for its lock, so they are for a worker. */

/*
 * Those on the ports' interfaces, which are given by index; 0 leaves a port out. Returns a vector,
 * which is empty if the kernel does not tell.
 */
struct neighbour *neighbours_read(const unsigned int *interfaces, unsigned int port_count,
				  size_t *count);

/* Has the kernel ask for an address on an interface. Without CAP_NET_ADMIN nothing happens. */
void neighbour_ask(unsigned int interface, const struct ip_address *address);
