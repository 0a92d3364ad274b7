/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/port_trace.h"
#include "port/udp/interface.h"

/*
 * Tracing through the kernel, without privilege: for each path, a UDP socket on the source port of
 * its probes. The kernel hands an ICMP error to the socket that its quotation names. These sockets
 * send no probes, so no error can come between a probe and its stamp. Each opens when first used.
 */
struct trace_sockets {
	const struct udp_interface *interface;
	const struct port_spec *spec;
	size_t header_bytes; /* of each payload, before the trace's own */
	struct trace_socket {
		bool is_open;
		int fd;
	} paths[PATHS_MAX];
};

struct trace_flow {
	int holder_fd; /* the socket that has the source port already, or -1 */
	uint16_t udp_port;
	uint32_t flow_label;
	union socket_address to;
	const void *header;
};

bool trace_sockets_send(struct trace_sockets *sockets, const struct trace_flow *flow,
			const struct trace_packet *packet);
unsigned int trace_sockets_collect(struct trace_sockets *sockets, struct trace_answer *answers,
				   unsigned int room);
void trace_sockets_close(struct trace_sockets *sockets);
