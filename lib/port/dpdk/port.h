/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/network.h"
#include "port/dpdk/stamps.h"
#include "port/port_driver.h"

/* The inside of a `dpdk` port: port.c has its control calls. */

#define DPDK_STAMPS_READY 256
#define DPDK_FRAMES_HELD 64 /* a power of two */

/* A frame that waits its turn at the NIC's transmit latch, or waits behind one that does. */
struct held_frame {
	struct rte_mbuf *mbuf;
	uint64_t cookie;
};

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

struct dpdk_port {
	struct port port;
	struct dpdk_device device;
	struct dpdk_network network;
	struct dpdk_stamps stamps;
	struct dpdk_traces traces;

	/* From the control thread to the poll core. */
	atomic_bool link_down;
	atomic_bool has_chores;
	struct counter tx_failures;
	_Atomic uint64_t countings; /* of drops: odd while one is under way */

	/* The poll core's own. */
	struct frame_filter filter;
	uint64_t tx_failures_counted;
	unsigned int since_counted; /* frames taken since the queue was empty, or drops were due */
	uint64_t countings_wanted; /* drops may be missing from the count until there are so many */
	bool backlog;              /* the last burst was full */
	unsigned int received_count;
	struct rte_mbuf *received[PACKET_BURST];
	struct rte_mbuf *lent[PACKET_BURST]; /* for the next burst, which is written in them */
	uint8_t *lent_payloads[PACKET_BURST];
	unsigned int ready_count;
	struct packet_sent ready[DPDK_STAMPS_READY];
	unsigned int held_first, held_end; /* these run on, and wrap */
	struct held_frame held[DPDK_FRAMES_HELD];
	/* A generator's next buffers, on their way to the cache. They go with their pool. */
	struct rte_mbuf *raw_ahead[PACKET_BURST];
};

static inline struct dpdk_port *
dpdk_port_of(const struct port *port)
{
	return CONTAINER_OF(port, struct dpdk_port, port);
}

/* From the poll core if the driver has count_drops(), and else from the control thread. */
static inline void
dpdk_port_note_drops(struct dpdk_port *dpdk, struct dpdk_drops drops)
{
	struct counter *overflows = &dpdk->port.counters[PORT_RX_OVERFLOW];

	counter_set(overflows, MAX(drops.rx_overflows, counter_read(overflows)));
	counter_set(&dpdk->tx_failures, MAX(drops.tx_failures, counter_read(&dpdk->tx_failures)));
}

uint32_t dpdk_port_send(struct port *port, const struct packet_out *packets, unsigned int count);
unsigned int dpdk_port_collect_stamps(struct port *port, struct packet_sent sent[PACKET_BURST]);
unsigned int dpdk_port_receive(struct port *port, struct packet_in packets[PACKET_BURST]);
int64_t dpdk_port_prepare_wait(struct port *port);

/* In receive.c. */
void dpdk_hear_arp(struct dpdk_port *dpdk, const struct frame_arp *arp);

/* In bursts.c. Gives the port the mbufs whose payloads port_send_buffers() lends. */
int dpdk_lend_first_buffers(struct dpdk_port *dpdk, struct error *err);

/* In trace.c. Close them even after a failure. */
int dpdk_traces_open(struct dpdk_traces *traces, struct error *err);
void dpdk_traces_close(struct dpdk_traces *traces);

void dpdk_describe_flows(const struct port *port, struct port_flows *flows);
bool dpdk_trace_send(struct port *port, const struct trace_packet *packet);
unsigned int dpdk_trace_collect(struct port *port, struct trace_answer *answers, unsigned int room);
