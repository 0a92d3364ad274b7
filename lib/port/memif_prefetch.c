/* SPDX-License-Identifier: BSD-3-Clause */
#include "memif_prefetch.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "packet.h"
#include "util.h"

#define LINE_BYTES 64
#define PAGE_BYTES 4096
#define SLOTS_PER_LINE (LINE_BYTES / sizeof(struct memif_slot))
#define FRAME_BYTES_MAX 256         /* the CPU follows a longer copy by itself */
#define RX_AHEAD (2 * PACKET_BURST) /* so that the next burst arrives during work on this one */
#define LOG2_SLOTS_MAX 15

#ifdef __x86_64__
#define FETCHES_TO_WRITE __attribute__((target("prfchw"))) /* older CPUs pass over it */
#else
#define FETCHES_TO_WRITE
#endif

static void
map_region(struct memif_view_region *region, int fd, uint64_t bytes)
{
	struct stat file;
	void *start;

	if (region->start != NULL || fstat(fd, &file) < 0 || bytes > (uint64_t)file.st_size)
		return;
	start = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);
	if (start == MAP_FAILED)
		return;
	*region = (struct memif_view_region){start, bytes, calloc(bytes / PAGE_BYTES + 1, 1)};
	if (region->mapped == NULL) {
		munmap(start, bytes);
		*region = (struct memif_view_region){0};
	}
}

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
	};
}

void
memif_view_learn(struct memif_view *view, bool serves, const struct memif_message *message, int fd)
{
	view->serves = serves;
	if (message->type == MEMIF_ADD_REGION && message->region.index < MEMIF_VIEW_REGIONS)
		map_region(&view->regions[message->region.index], fd, message->region.bytes);
	if (message->type == MEMIF_ADD_RING)
		find_ring(view, message);
}

void
memif_view_forget(struct memif_view *view)
{
	for (unsigned int i = 0; i < MEMIF_VIEW_REGIONS; i++) {
		if (view->regions[i].start != NULL)
			munmap((void *)view->regions[i].start, view->regions[i].bytes);
		free(view->regions[i].mapped);
	}
	*view = (struct memif_view){0};
}

static inline uint16_t
position(const struct memif_ring *ring, bool servers)
{
	return atomic_load_explicit(servers ? &ring->tail : &ring->head, memory_order_relaxed);
}

/* NULL if the slot points outside what is mapped. */
static inline const uint8_t *
buffer_of(const struct memif_view *view, const volatile struct memif_slot *slot)
{
	const struct memif_view_region *region = &view->regions[slot->region % MEMIF_VIEW_REGIONS];
	size_t offset = slot->offset;

	if (offset >= region->bytes)
		return NULL;
	if (!region->mapped[offset / PAGE_BYTES]) {
		region->mapped[offset / PAGE_BYTES] = true;
		(void)*(const volatile uint8_t *)(region->start + offset);
	}
	return region->start + offset;
}

void
memif_prefetch_rx(struct memif_view *view)
{
	const struct memif_ring *ring = view->rx.ring;
	uint16_t mask = view->rx.mask, filled, taken, end, at = view->rx_fetched;

	if (ring == NULL || (filled = position(ring, !view->serves)) == at)
		return;
	/* A client's head is a whole ring ahead of what it has taken. */
	taken = position(ring, view->serves) - (view->serves ? 0 : mask + 1);
	end = taken + MIN((uint16_t)(filled - taken), RX_AHEAD);
	if ((uint16_t)(at - taken) > (uint16_t)(end - taken))
		at = taken;
	for (unsigned int i = 0; i < (uint16_t)(end - at); i += SLOTS_PER_LINE)
		__builtin_prefetch(&ring->slots[(at + i) & mask]);
	for (; at != end; at++) {
		const uint8_t *buffer = buffer_of(view, &ring->slots[at & mask]);
		unsigned int bytes = MIN(ring->slots[at & mask].length, FRAME_BYTES_MAX);

		for (unsigned int line = 0; buffer != NULL && line < bytes; line += LINE_BYTES)
			__builtin_prefetch(buffer + line);
	}
	view->rx_fetched = end;
}

FETCHES_TO_WRITE void
memif_prefetch_tx(struct memif_view *view, unsigned int count, unsigned int frame_bytes)
{
	const struct memif_ring *ring = view->tx.ring;
	unsigned int bytes = MIN(frame_bytes, FRAME_BYTES_MAX), first;

	if (ring == NULL)
		return;
	first = position(ring, view->serves);
	for (unsigned int i = 0; i < count; i += SLOTS_PER_LINE)
		__builtin_prefetch(&ring->slots[(first + i) & view->tx.mask], 1);
	for (unsigned int i = 0; i < count; i++) {
		const uint8_t *buffer = buffer_of(view, &ring->slots[(first + i) & view->tx.mask]);

		for (unsigned int line = 0; buffer != NULL && line < bytes; line += LINE_BYTES)
			__builtin_prefetch(buffer + line, 1);
	}
}
