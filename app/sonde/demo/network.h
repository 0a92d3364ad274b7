/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "base/errors.h"

/*
 * A leaf-spine fabric of Linux routers. Each host and each router is a network namespace without a
 * name, which the kernel removes when this process and its daemons have ended, however they end.
 */

#define SPINES 2
#define LEAVES 3
#define HOSTS_PER_LEAF 2
#define HOSTS 6

/* Host N has its probes on this port, and its control traffic at this address, with N + 1. */
#define HOST_PORT "udp:eth1"
#define CONTROL_ADDRESS "10.0.0.%u"

struct network {
	char *ip, *tc;                                         /* the programs */
	int own, hosts[HOSTS], leaves[LEAVES], spines[SPINES]; /* namespaces */
};

/* One direction of the cable between a leaf and a spine. */
struct link {
	unsigned int leaf, spine;
	bool up;
};

struct link_end {
	char name[16], address[32];
};

struct link_end link_from(struct link link);
struct link_end link_to(struct link link);

/*
 * First takes this process, which must have one thread, out of the host's network and mounts for
 * good. Call network_free() whatever the result.
 */
int network_build(struct network *network, struct error *err);
void network_free(struct network *network);

/* Points TMPDIR at memory that is freed along with the namespaces. */
int network_hold_temporary_files(struct error *err);

/* Moves this process to a host. The first argument is the network. */
int network_enter_host(void *network, unsigned int host, struct error *err);

/* The link drops this share of its packets at random, and stays up. */
int network_break(const struct network *network, struct link link, double ratio, struct error *err);
