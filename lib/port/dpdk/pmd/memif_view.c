/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/memif_view.h"

#include <sys/mman.h>

#include "base/util.h"
#include "port/dpdk/pmd/own_mappings.h"

#define LINE_BYTES 64
#define SLOTS_PER_LINE (LINE_BYTES / sizeof(struct memif_slot))
#define LOG2_SLOTS_MAX 15

static void
find_ring(struct memif_view *view, const struct memif_message *message)
{
	bool to_server = (message->ring.flags & MEMIF_RING_TO_SERVER) != 0;
	size_t slots = (size_t)1 << MIN(message->ring.log2_slots, LOG2_SLOTS_MAX);
	size_t end = message->ring.offset + sizeof(struct memif_ring) +
		     slots * sizeof(struct memif_slot);

	if (message->ring.index != 0 || message->ring.region >= MEMIF_VIEW_REGIONS ||
	    message->ring.offset % LINE_BYTES != 0 ||
	    end > view->regions[message->ring.region].bytes)
		return;
	*(to_server == view->serves ? &view->rx : &view->tx) = (struct memif_view_ring){
		.ring = (const void *)(view->regions[message->ring.region].start +
				       message->ring.offset),
		.mask = slots - 1,
		.region = message->ring.region,
	};
}

void
memif_view_learn(struct memif_view *view, bool serves, const struct memif_message *message, int fd)
{
	view->serves = serves;
	if (message->type == MEMIF_ADD_REGION && message->region.index < MEMIF_VIEW_REGIONS) {
		struct memif_view_region *region = &view->regions[message->region.index];
		uint64_t bytes = message->region.bytes;
		struct stat file;
		void *start;

		if (region->start != NULL || fstat(fd, &file) < 0 || bytes > (uint64_t)file.st_size)
			return;
		start = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
		if (start != MAP_FAILED)
			*region = (struct memif_view_region){start, bytes, file};
	} else if (message->type == MEMIF_ADD_RING) {
		find_ring(view, message);
	} else if (message->type == MEMIF_CONNECTED) {
		/* A slot may name any region, so each gets an address that is safe to prefetch. */
		for (unsigned int i = 0; i < MEMIF_VIEW_REGIONS; i++) {
			struct own_mapping mapping = {(char *)view};

			if (view->regions[i].start != NULL)
				own_mappings_find(&view->regions[i].file, &mapping, 1);
			view->drivers_starts[i] = mapping.start;
		}
		view->whole = view->rx.ring != NULL && view->tx.ring != NULL;
	}
}

void
memif_view_forget(struct memif_view *view)
{
	for (unsigned int i = 0; i < MEMIF_VIEW_REGIONS; i++)
		if (view->regions[i].start != NULL)
			munmap((void *)view->regions[i].start, view->regions[i].bytes);
	*view = (struct memif_view){0};
}

void
memif_view_fetch_rx(struct memif_view *view)
{
	const struct memif_view_ring *rx = &view->rx;
	uint16_t taken = view->rx_taken;
	unsigned int waiting = (uint16_t)(view->rx_filled - taken);
	unsigned int ahead = (uint16_t)(view->rx_fetched - taken);

	if (ahead > waiting)
		ahead = 0;
	for (unsigned int i = ahead; i < MIN(waiting, 3 * PACKET_BURST); i += SLOTS_PER_LINE)
		__builtin_prefetch(&rx->ring->slots[(taken + i) & rx->mask]);
	for (view->rx_fetched = taken + ahead; ahead < MIN(waiting, PACKET_BURST); ahead++)
		memif_view_fetch_next_rx(view);
}

void
memif_view_fetch_tx(const struct memif_view *view, unsigned int count)
{
	const struct memif_view_ring *tx = &view->tx;
	const struct memif_slot *drivers_slots = (const void *)(view->drivers_starts[tx->region] +
								((const uint8_t *)tx->ring->slots -
								 view->regions[tx->region].start));
	uint16_t first = view->tx_filled;

	__builtin_prefetch(&tx->ring->head);
	__builtin_prefetch(&tx->ring->tail);
	/* No sooner, since the peer's CPU takes these lines back as it reads ahead. */
	for (unsigned int i = 0; i < count + SLOTS_PER_LINE - 1; i += SLOTS_PER_LINE)
		__builtin_prefetch(&drivers_slots[(first + i) & tx->mask], 1);
	for (unsigned int i = 0; i < count; i += SLOTS_PER_LINE)
		__builtin_prefetch(
			&tx->ring->slots[(first + PACKET_BURST + MEMIF_VIEW_TX_AHEAD + i) &
					 tx->mask]);
}
