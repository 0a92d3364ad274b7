/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/option.h"
#include "base/stamp.h"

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
	/* What follows "transport:", less our own settings: "eth0", "mlx5_0:1", an EAL string. */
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

/* The settings that a flag gives to all ports, and a port's own string or object to that one. */
struct port_options {
	const char *address, *gateway, *rail;
	int64_t udp_port, vlan, traffic_class, service_level, pkey, gid_index, tx_allowance_ns;
	int stamps; /* an index into user, kernel, nic */
};

#define PORT_OPTIONS_UNSET ((struct port_options){.gid_index = -1, .tx_allowance_ns = -1})

extern const struct field port_option_table[];

/*
 * Reads "udp:eth0", "verbs:mlx5_0:1,traffic_class=106" or {"port": "udp:eth0", "rail": "a"}.
 * "auto" yields a spec with that device and name, which stands for the ports yet to be found.
 */
int port_spec_parse(const json_t *written, const struct port_options *common,
		    struct port_spec *spec, struct error *err);

/* Sets the transport and the device, and the name that follows from them. */
void port_spec_set_device(struct port_spec *spec, enum transport transport, const char *device);

/* "dpdk", "verbs" and "udp", then NULL. */
extern const char *const transport_names[];
