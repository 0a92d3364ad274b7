/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "option.h"
#include "stamp.h"

#define PORTS_MAX 64
#define PORT_DEVICE_SIZE 256
#define PORT_TEXT_SIZE 64

enum transport {
	TRANSPORT_DPDK,
	TRANSPORT_VERBS,
	TRANSPORT_UDP,
};

/* One port as the user described it. It holds no pointers, so it can be copied and compared. */
struct port_spec {
	enum transport transport;
	/* What follows "transport:", less Sonde's own settings: "eth0", "mlx5_0:1", an EAL string.
	 */
	char device[PORT_DEVICE_SIZE];
	char name[PORT_NAME_SIZE];    /* in records and messages: "udp:eth0", "dpdk:net_memif0" */
	char address[PORT_TEXT_SIZE]; /* "10.0.0.1/24" or IPv6; empty: the kernel's */
	char gateway[PORT_TEXT_SIZE]; /* empty: the kernel's routes */
	char rail[PORT_TEXT_SIZE];    /* empty: its position among the node's ports */
	int64_t udp_port;             /* where it listens; 0: any free number */
	int64_t vlan;                 /* 0: untagged */
	int64_t traffic_class;        /* DSCP * 4 + ECN */
	int64_t service_level;        /* also the VLAN priority */
	int64_t pkey;                 /* 0: the port's first */
	int64_t gid_index;            /* -1: find it */
	int64_t tx_allowance_ns;      /* most that a send completion trails the wire; -1: unknown */
	enum stamp_source stamps;     /* the least that is acceptable */
};
