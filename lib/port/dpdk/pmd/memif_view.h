/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/stat.h>

#include "port/dpdk/frame.h"
#include "port/dpdk/pmd/memif_protocol.h"

/*
 * A second, read-only view of a memif link's rings. The driver copies one frame after another, and
 * waits for each cache line to come from the peer's core. The view tells when frames have come,
 * before that copy, and which lines to fetch ahead of it. All zeroes is no view.
 *
 * As of DPDK 26.07 the driver prefetches only in zero-copy mode, and no call says where it has
 * mapped the rings. So they are looked up in /proc/self/maps, once for each connection.
 */

#define MEMIF_VIEW_REGIONS 4
/* In frames: two triplets, so that a lone one never waits for a line. */
#define MEMIF_VIEW_TX_AHEAD 6

struct memif_view {
	bool whole; /* the handshake is over, and has named both rings */
	bool serves;
	bool rx_drained;    /* the driver has taken all up to rx_filled */
	uint16_t rx_filled; /* the peer's position when last seen */
	uint16_t rx_taken;  /* the driver's own positions, noted while their lines are at hand */
	uint16_t tx_filled;
	uint16_t rx_fetched; /* slots before this one have been asked for */
	struct memif_view_ring {
		const struct memif_ring *ring;
		uint16_t mask, region;
	} rx, tx;
	/* The regions in the driver's mapping. Prefetches go there, to warm the TLB for it too. */
	const char *drivers_starts[MEMIF_VIEW_REGIONS];
	struct memif_view_region {
		const uint8_t *start;
		size_t bytes;
		struct stat file;
	} regions[MEMIF_VIEW_REGIONS];
};

/* While the poll core is shut out. `fd` came with the handshake's message, or is -1. */
void memif_view_learn(struct memif_view *view, bool serves, const struct memif_message *message,
		      int fd);
void memif_view_forget(struct memif_view *view);

/* --- The packet path, for a whole view --- */

/* Counts the slots that the peer has filled, and wraps. */
static inline uint16_t
memif_view_filled(const struct memif_view *view)
{
	return atomic_load_explicit(view->serves ? &view->rx.ring->head : &view->rx.ring->tail,
				    memory_order_acquire); /* the peer's transmit */
}

static inline uint16_t
memif_view_own_position(const struct memif_view *view, const struct memif_ring *ring)
{
	return atomic_load_explicit(view->serves ? &ring->tail : &ring->head, memory_order_relaxed);
}

/*
 * Just after the driver's receive and transmit. Reading its new position through another mapping
 * waits for all its stores, so a full burst is taken to be a slot a frame. A wrong position costs
 * only speed. A client's head is a whole ring ahead of what it has taken.
 */
static inline void
memif_view_note_rx(struct memif_view *view, unsigned int frames)
{
	if (frames == PACKET_BURST)
		view->rx_taken += frames;
	else
		view->rx_taken = memif_view_own_position(view, view->rx.ring) -
				 (view->serves ? 0 : view->rx.mask + 1);
}

static inline void
memif_view_note_tx(struct memif_view *view, unsigned int frames)
{
	if (frames == PACKET_BURST)
		view->tx_filled += frames;
	else
		view->tx_filled = memif_view_own_position(view, view->tx.ring);
}

/* Whether two bursts are known to wait, so that the peer's line need not be read for this one. */
static inline bool
memif_view_backlogged(const struct memif_view *view)
{
	uint16_t waiting = view->rx_filled - view->rx_taken;

	return !view->rx_drained && waiting >= 2 * PACKET_BURST && waiting <= view->rx.mask + 1;
}

/* Just before the driver's receive: fetches its burst, as far as that has not been done. */
void memif_view_fetch_rx(struct memif_view *view);

/* As early as possible before the driver transmits that many frames. */
void memif_view_fetch_tx(const struct memif_view *view, unsigned int count);

static inline const char *
memif_view_buffer(const struct memif_view *view, const struct memif_view_ring *way, uint16_t at)
{
	const struct memif_slot *slot = &way->ring->slots[at & way->mask];

	return view->drivers_starts[slot->region % MEMIF_VIEW_REGIONS] + slot->offset;
}

/*
 * Each fetches one frame that is yet to come. They are called once for each frame of a burst, since
 * a CPU stalls if asked for a whole burst's lines at once.
 */
static inline void
memif_view_fetch_next_rx(struct memif_view *view)
{
	if (view->rx_fetched == view->rx_filled)
		return;

	const char *buffer = memif_view_buffer(view, &view->rx, view->rx_fetched++);

	FRAME_PREFETCH(buffer, 0);
}

static inline void
memif_view_fetch_next_tx(const struct memif_view *view, unsigned int frame)
{
	const char *buffer =
		memif_view_buffer(view, &view->tx, view->tx_filled + MEMIF_VIEW_TX_AHEAD + frame);

	FRAME_PREFETCH(buffer, 1);
}
