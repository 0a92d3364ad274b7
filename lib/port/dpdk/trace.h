/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/ring.h"
#include "port/dpdk/frame.h"
#include "port/trace/packet.h"

/*
 * The control thread writes each trace frame, and the poll core sends it. Where the kernel has the
 * port's address, ICMP stays the kernel's, and a raw socket gets a copy. Elsewhere it comes to the
 * poll core.
 */
struct dpdk_traces {
	struct ring *frames;  /* of struct trace_frame */
	struct ring *answers; /* of struct time_exceeded */
	int icmp_fd;          /* or -1 */
};

struct trace_frame {
	uint16_t length;
	uint8_t bytes[FRAME_HEADERS_MAX + TRACE_PAYLOAD_BYTES];
};

/* Close it even after a failure. */
int dpdk_traces_open(struct dpdk_traces *traces, struct error *err);
void dpdk_traces_close(struct dpdk_traces *traces);

void dpdk_describe_flows(const struct port *port, struct port_flows *flows);
bool dpdk_trace_send(struct port *port, const struct trace_packet *packet);
unsigned int dpdk_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room);
