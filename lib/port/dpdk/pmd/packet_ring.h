/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/packet.h"

/*
 * A second, read-only view of the ring in which af_packet's driver receives. The kernel writes its
 * stamp into each slot, and before DPDK 24.11 the driver does not pass that on.
 */
struct packet_ring {
	const uint8_t *start; /* NULL unless it is open */
	size_t slot_bytes;
	unsigned int slots;
	unsigned int next; /* the driver's next slot: it takes them in turn, one for each mbuf */
};

/* Set the two sizes first. The driver must not have received yet. */
int packet_ring_open(struct packet_ring *ring, int socket_fd);
void packet_ring_close(struct packet_ring *ring);

/* The stamps, on CLOCK_REALTIME, of the frames that the driver will give next. */
unsigned int packet_ring_peek(const struct packet_ring *ring, uint64_t unix_ns[PACKET_BURST]);

static inline void
packet_ring_advance(struct packet_ring *ring, unsigned int taken)
{
	ring->next = (ring->next + taken) % ring->slots;
}
