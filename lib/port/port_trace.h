/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <netinet/in.h>

#include "base/exchange.h"
#include "port/port_types.h"

/*
 * Tracing from a port: a datagram with the 5-tuple, flow label and traffic class of one path's
 * probes and a low hop limit, and the ICMP "time exceeded" that it draws. These are control calls.
 * None blocks, and none touches the probes' stamps or counts. IPv4 addresses are ::ffff:a.b.c.d.
 */
struct port;

enum flow_kind {
	FLOWS_NOT_ROUTED, /* InfiniBand and EFA */
	FLOWS_UDP,
	FLOWS_ROCE, /* a NIC counts a trace packet that reaches it as an error */
};

/* How a port's probes look to a router. */
struct port_flows {
	enum flow_kind kind;
	struct in6_addr address;
	uint64_t guid;                 /* on InfiniBand */
	uint16_t udp_ports[PATHS_MAX]; /* each path's source; 0 if the NIC does not tell */
	uint32_t flow_labels[PATHS_MAX];
};

struct flow_end {
	struct in6_addr address;
	uint16_t udp_port;
};

struct trace_packet {
	struct route *route;
	uint8_t path, hop_limit;
	uint64_t token; /* not 0 */
};

struct trace_answer {
	struct in6_addr router;
	struct flow_end to;
	uint8_t path;
	uint64_t token; /* 0 if the router quoted no more than the UDP header */
};

void port_describe_flows(const struct port *port, struct port_flows *flows);

/* Where probes for this peer go. */
struct flow_end port_address_flow_end(const struct port_address *peer);

/* False if it could not be sent. */
bool port_trace_send(struct port *port, const struct trace_packet *packet);

/* The answers that have come. Anyone may have sent them. */
unsigned int port_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room);
