/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "memif_protocol.h"

/*
 * The memif driver copies one frame after another, and waits for each cache line to come from the
 * peer's core. A second, read-only view of its rings lets a whole burst's lines be fetched at once.
 * These are only hints: whatever the rings hold, packets are not affected. All zeroes is no view.
 */

#define MEMIF_VIEW_REGIONS 4

struct memif_view {
	bool serves;
	uint16_t rx_fetched; /* slots before this one have been asked for */
	struct memif_view_ring {
		const struct memif_ring *ring;
		uint16_t mask;
	} rx, tx;
	struct memif_view_region {
		const uint8_t *start;
		size_t bytes;
		bool *mapped; /* by page: a prefetch does not take page faults */
	} regions[MEMIF_VIEW_REGIONS];
};

/* While the poll core is shut out. `fd` came with the handshake's message, or is -1. */
void memif_view_learn(struct memif_view *view, bool serves, const struct memif_message *message,
		      int fd);
void memif_view_forget(struct memif_view *view);

/* Just before the driver's receive, and as early as possible before its transmit. */
void memif_prefetch_rx(struct memif_view *view);
void memif_prefetch_tx(struct memif_view *view, unsigned int count, unsigned int frame_bytes);
