/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port/dpdk/port.h"

/* Between packets and frames, a burst at a time. */

/* Frames of one burst, and the place in it of the packet that each was made from. */
struct dpdk_burst {
	struct rte_mbuf *mbufs[PACKET_BURST];
	uint8_t places[PACKET_BURST];
	unsigned int count;
	bool wants_stamps;
};

/*
 * Buffers that will be needed soon. One is prefetched with each frame of the present burst, since a
 * CPU stalls if it is asked for a whole burst's cache lines at once.
 */
struct dpdk_ahead {
	size_t count;
	const char *buffers[PACKET_BURST];
};

static inline void
set_length(struct rte_mbuf *mbuf, uint16_t length)
{
	mbuf->pkt_len = mbuf->data_len = length;
}

/* Fills `burst` with the frames that can be sent, and counts the others. `ahead` may be NULL. */
void dpdk_write_burst(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
		      struct dpdk_burst *burst, const struct dpdk_ahead *ahead);

/* The same with the caller's own mbufs, one for each packet in `burst` already. */
void dpdk_wrap_burst(struct dpdk_port *dpdk, const struct packet_out *packets, unsigned int count,
		     struct dpdk_burst *burst, const struct dpdk_ahead *ahead);

/* Copies the payload, and sums it in software. False, and counted, if it cannot be sent. */
bool dpdk_write_frame(struct dpdk_port *dpdk, const struct packet_out *packet,
		      struct rte_mbuf *mbuf);

/* Moves the received mbufs that hold datagrams to the front, in order, and returns how many do. */
unsigned int dpdk_read_burst(struct dpdk_port *dpdk, struct packet_in *packets,
			     const struct stamp *stamp, const struct dpdk_ahead *ahead);
