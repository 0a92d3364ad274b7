/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port.h"

/* What a transport implements. Each operation is the call of the same name in port.h. */
struct port_ops {
	void (*close)(struct port *port);
	int (*check)(struct port *port, struct port_status *status, struct error *err);
	int (*route_open)(struct port *port, const struct port_address *peer, struct route **route,
			  struct error *err);
	void (*route_close)(struct port *port, struct route *route);
	unsigned int (*wait_fds)(const struct port *port, int fds[PORT_WAIT_FDS_MAX]);
	uint32_t (*send)(struct port *port, const struct packet_out *packets, unsigned int count);
	unsigned int (*collect_stamps)(struct port *port, struct packet_sent sent[PACKET_BURST]);
	unsigned int (*receive)(struct port *port, struct packet_in packets[PACKET_BURST]);
	int64_t (*prepare_wait)(struct port *port);
	void (*finish_wait)(struct port *port, uint32_t ready);
};

/* The first member of each transport's own struct. */
struct port {
	const struct port_ops *ops;
	struct port_settings settings;
	struct counter counters[PORT_COUNTERS];
	bool has_backlog; /* its receive operation keeps this up to date */
};

/* A check that the kernel has told of no change takes the device's state on trust for this long. */
#define PORT_RECHECK_NS (2 * NS_PER_S)

int dpdk_port_open(const struct port_settings *settings, struct port **port, struct error *err);
int verbs_port_open(const struct port_settings *settings, struct port **port, struct error *err);
int udp_port_open(const struct port_settings *settings, struct port **port, struct error *err);

void dpdk_library_plan(const struct port_spec *spec);
void dpdk_library_close(void);
