/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "port/dpdk/api.h"
#include "port/dpdk/pmd/memif_protocol.h"

/*
 * The two rings of a memif link, which Sonde fills and empties itself once the driver has set them
 * up. As of DPDK 26.07 the driver waits for each cache line to come from the peer's core, does not
 * tell when a frame came, and copies to and from wherever the peer's descriptors point.
 */

#define MEMIF_REGIONS_MAX 256 /* as in DPDK; a power of two */

/* All zeroes is no link. */
struct memif_rings {
	bool serves;
	bool has_interrupt;
	int interrupt_fd;    /* wakes the peer */
	uint32_t slot_bytes; /* of a client's own buffers */
	struct memif_queue {
		struct memif_ring *ring;
		uint16_t mask;
		/* These count slots, and wrap. */
		uint16_t next; /* to be read, or written */
		uint16_t end;  /* of those that the peer has filled, or freed, as last seen */
	} rx, tx;
	uint16_t rx_fetched; /* the buffers before this one have been listed for prefetching */
	struct memif_region {
		uint8_t *start;
		size_t bytes;
	} regions[MEMIF_REGIONS_MAX];
};

/* While the poll core is shut out. `fd` came with the handshake's message, or is -1. */
void memif_rings_learn(struct memif_rings *rings, bool serves, const struct memif_message *message,
		       int fd);

/* Once the driver has finished the handshake. False unless that has named two sound rings. */
bool memif_rings_start(struct memif_rings *rings);
void memif_rings_forget(struct memif_rings *rings);

/* --- The packet path, for rings that have started --- */

static inline unsigned int
memif_queue_left(const struct memif_queue *queue)
{
	return (uint16_t)(queue->end - queue->next);
}

/* Returns whether the peer has filled more slots. */
static inline bool
memif_rings_poll(struct memif_rings *rings)
{
	struct memif_ring *ring = rings->rx.ring;
	uint16_t seen = rings->rx.end;

	rings->rx.end = atomic_load_explicit(rings->serves ? &ring->head : &ring->tail,
					     memory_order_acquire); /* the peer's transmit */
	return rings->rx.end != seen;
}

/*
 * Copies frames that polling has shown into mbufs, and frees their slots. Returns how many. Each is
 * cut off at `room` bytes, or where the peer's slot lies outside its regions.
 */
size_t memif_rings_read(struct memif_rings *rings, struct rte_mbuf *const *mbufs, size_t most,
			size_t room);

/* Copies as many frames as have room. The peer sees them after memif_rings_publish(). */
size_t memif_rings_write(struct memif_rings *rings, struct rte_mbuf *const *mbufs, size_t count);
void memif_rings_publish(struct memif_rings *rings);

/* Each lists up to `most` buffers that a read or a write will soon need, and returns how many. */
size_t memif_rings_rx_ahead(struct memif_rings *rings, size_t most, const char **buffers);
size_t memif_rings_tx_ahead(struct memif_rings *rings, size_t most, const char **buffers);
