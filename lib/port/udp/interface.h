/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <net/if.h>
#include <netinet/in.h>

#include "port/port_address.h"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* The kernel interface under a `udp` port, and the one address that the port uses on it. */
struct udp_interface {
	char name[IF_NAMESIZE];
	unsigned int index;
	bool loopback;
	struct address address;
};

int udp_interface_find(const struct port_settings *settings, struct udp_interface *interface,
		       struct error *err);

/* Fails if the interface has gone, is down or has lost the address. `fd` is any socket. */
int udp_interface_check(const struct udp_interface *interface, int fd, bool *link_up,
			struct error *err);

/* Lists all of the host's addresses, so call it only after one has changed. */
int udp_interface_check_address(const struct udp_interface *interface, struct error *err);

/* The longest payload that fits its MTU; 0 if that cannot be read. */
unsigned int udp_interface_payload_bytes(const struct udp_interface *interface, int fd);

/* Names the interface in `request`, and returns 0 or a negative errno. */
int udp_interface_ioctl(const struct udp_interface *interface, int fd, unsigned long call,
			struct ifreq *request);

/* Whether the kernel discards a packet that arrives here from one of the host's own addresses. */
bool udp_interface_drops_own_packets(const struct udp_interface *interface);

/* A datagram socket that is bound to the interface and its address, or a negative errno. */
int udp_interface_socket(const struct udp_interface *interface, uint16_t udp_port,
			 struct error *err);

/* The same, on a port that `holder_fd` has already, unless that is -1. Nobody else can join them.
 */
int udp_interface_twin(const struct udp_interface *interface, int holder_fd, uint16_t udp_port);

static inline int
set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

int udp_socket_set_hop_limit(const struct udp_interface *interface, int fd, int hop_limit);

/*
 * From now on an IPv6 socket sends with the label in sin6_flowinfo, and not with a random one of
 * its own. Returns whether it may use this one. It may always use 0.
 */
bool udp_socket_take_label(const struct udp_interface *interface, int fd, uint32_t flow_label);

/* `address` as the socket calls want it, when it is reached through this interface. */
union socket_address udp_interface_reach(const struct udp_interface *interface,
					 const struct address *address);
