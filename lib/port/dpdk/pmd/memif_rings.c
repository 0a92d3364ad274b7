/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/dpdk/pmd/memif_rings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/packet.h"
#include "base/util.h"
#include "port/dpdk/checksum.h"

#define SLOTS_PER_LINE (CACHE_LINE_BYTES / sizeof(struct memif_slot))
#define LOG2_SLOTS_MAX 15
#define POPULATED_BYTES_MAX (32 << 20)
#define USUAL_BYTES_MAX 192 /* a usual frame, tagged or not, in whole vectors */
/* In frames: two triplets, so that a lone one never waits for a line. */
#define TX_AHEAD 6

static void
map_region(struct memif_region *region, uint64_t bytes, int fd)
{
	struct stat file;
	void *start;

	if (region->start != NULL || fstat(fd, &file) < 0 || bytes > (uint64_t)file.st_size)
		return;
	/* Page faults are taken here, but for a zero-copy peer's, which shares all its memory. */
	start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
		     MAP_SHARED | (bytes <= POPULATED_BYTES_MAX ? MAP_POPULATE : 0), fd, 0);
	if (start != MAP_FAILED)
		*region = (struct memif_region){start, bytes};
}

static void
find_ring(struct memif_rings *rings, const struct memif_message *message, int interrupt_fd)
{
	const struct memif_region *region =
		&rings->regions[message->ring.region % MEMIF_REGIONS_MAX];
	bool receives = ((message->ring.flags & MEMIF_RING_TO_SERVER) != 0) == rings->serves;
	struct memif_queue *queue = receives ? &rings->rx : &rings->tx;
	size_t slots = (size_t)1 << MIN(message->ring.log2_slots, LOG2_SLOTS_MAX);

	if (message->ring.index != 0 || queue->ring != NULL ||
	    message->ring.offset % _Alignof(struct memif_ring) != 0 ||
	    message->ring.offset + sizeof(struct memif_ring) + slots * sizeof(struct memif_slot) >
		    region->bytes)
		return;
	*queue = (struct memif_queue){(void *)(region->start + message->ring.offset), slots - 1};
	if (!receives) {
		rings->interrupt_fd = fcntl(interrupt_fd, F_DUPFD_CLOEXEC, 0);
		rings->has_interrupt = rings->interrupt_fd >= 0;
	}
}

/* Hands the peer the slots that have been read. A client's head is a whole ring ahead of those. */
static inline void
release_slots(struct memif_rings *rings, uint16_t first)
{
	const struct memif_queue rx = rings->rx;

	if (rings->serves) {
		atomic_store_explicit(&rx.ring->tail, rx.next, memory_order_release);
		return;
	}
	for (; first != rx.next; first++)
		rx.ring->slots[first & rx.mask].length = rings->slot_bytes;
	atomic_store_explicit(&rx.ring->head, rx.next + rx.mask + 1, memory_order_release);
}

void
memif_rings_learn(struct memif_rings *rings, bool serves, const struct memif_message *message,
		  int fd)
{
	rings->serves = serves;
	if (message->type == MEMIF_ADD_REGION)
		map_region(&rings->regions[message->region.index % MEMIF_REGIONS_MAX],
			   message->region.bytes, fd);
	else if (message->type == MEMIF_ADD_RING)
		find_ring(rings, message, fd);
}

bool
memif_rings_start(struct memif_rings *rings)
{
	if (rings->rx.ring == NULL || rings->tx.ring == NULL)
		return false;
	rings->slot_bytes = rings->rx.ring->slots[0].length;
	if (!rings->serves)
		release_slots(rings, 0);
	return true;
}

void
memif_rings_forget(struct memif_rings *rings)
{
	for (size_t i = 0; i < MEMIF_REGIONS_MAX; i++)
		if (rings->regions[i].start != NULL)
			munmap(rings->regions[i].start, rings->regions[i].bytes);
	if (rings->has_interrupt)
		close(rings->interrupt_fd);
	*rings = (struct memif_rings){0};
}

/* The peer can change a slot at any time, so it is read once. */
struct buffer {
	uint8_t *start;
	size_t bytes; /* 0 if it does not lie in a region */
};

static inline struct buffer
buffer_of(const struct memif_rings *rings, const volatile struct memif_slot *slot, size_t bytes)
{
	const struct memif_region *region = &rings->regions[slot->region % MEMIF_REGIONS_MAX];
	size_t offset = slot->offset;

	if (unlikely(offset + bytes > region->bytes || bytes == 0))
		return (struct buffer){0};
	return (struct buffer){region->start + offset, bytes};
}

static inline size_t
room_of(const struct memif_rings *rings, const volatile struct memif_slot *slot)
{
	return rings->serves ? slot->length : rings->slot_bytes;
}

static inline bool
is_usual(size_t frame_bytes)
{
	return frame_bytes > USUAL_BYTES_MAX - sizeof(frame_half) && frame_bytes <= USUAL_BYTES_MAX;
}

/* A call of memcpy() would cost as much again, and its caller's registers. */
static inline void
copy_usual(uint8_t *to, const uint8_t *from, size_t bytes)
{
#pragma GCC unroll 16
	for (size_t at = 0; at < USUAL_BYTES_MAX - sizeof(frame_half); at += sizeof(frame_half))
		*(frame_half *)(to + at) = *(const frame_half *)(from + at);
	*(frame_half *)(to + bytes - sizeof(frame_half)) =
		*(const frame_half *)(from + bytes - sizeof(frame_half));
}

/* Each of these two stops at the first frame that is not a usual one in a single slot. */
static inline size_t
read_usual(struct memif_rings *rings, struct rte_mbuf *const *mbufs, size_t most)
{
	const struct memif_queue rx = rings->rx;
	size_t count = 0;

	for (most = MIN(most, memif_queue_left(&rx)); count < most; count++) {
		const volatile struct memif_slot *slot =
			&rx.ring->slots[(rx.next + count) & rx.mask];
		struct buffer from = buffer_of(rings, slot, slot->length);
		struct rte_mbuf *mbuf = mbufs[count];

		if (unlikely(!is_usual(from.bytes) || slot->flags & MEMIF_SLOT_CHAINED))
			break;
		mbuf->pkt_len = mbuf->data_len = from.bytes;
		copy_usual(rte_pktmbuf_mtod(mbuf, uint8_t *), from.start, from.bytes);
	}
	rings->rx.next += count;
	return count;
}

static inline size_t
write_usual(struct memif_rings *rings, struct rte_mbuf *const *mbufs, size_t most)
{
	const struct memif_queue tx = rings->tx;
	size_t count = 0;

	for (most = MIN(most, memif_queue_left(&tx)); count < most; count++) {
		volatile struct memif_slot *slot = &tx.ring->slots[(tx.next + count) & tx.mask];
		const struct rte_mbuf *mbuf = mbufs[count];
		struct buffer to = buffer_of(rings, slot, mbuf->data_len);

		if (unlikely(!is_usual(to.bytes) || to.bytes > room_of(rings, slot)))
			break;
		slot->length = to.bytes;
		slot->flags = 0;
		copy_usual(to.start, rte_pktmbuf_mtod(mbuf, const uint8_t *), to.bytes);
	}
	rings->tx.next += count;
	return count;
}

static __attribute__((noinline)) void
read_any(struct memif_rings *rings, struct rte_mbuf *mbuf, size_t room)
{
	struct memif_queue *rx = &rings->rx;
	const volatile struct memif_slot *slot;
	size_t length = 0;

	do {
		slot = &rx->ring->slots[rx->next++ & rx->mask];

		struct buffer from = buffer_of(rings, slot, slot->length);
		size_t bytes = MIN(from.bytes, room - length);

		if (bytes > 0)
			memcpy(rte_pktmbuf_mtod_offset(mbuf, void *, length), from.start, bytes);
		length += bytes;
	} while (slot->flags & MEMIF_SLOT_CHAINED && rx->next != rx->end);
	mbuf->pkt_len = mbuf->data_len = length;
}

/* False if the free slots do not hold it all. */
static __attribute__((noinline)) bool
write_any(struct memif_rings *rings, const struct rte_mbuf *mbuf)
{
	struct memif_queue tx = rings->tx;

	for (size_t done = 0; done < mbuf->data_len;) {
		volatile struct memif_slot *slot = &tx.ring->slots[tx.next & tx.mask];
		size_t room = tx.next++ != tx.end ? room_of(rings, slot) : 0;
		struct buffer to = buffer_of(rings, slot, MIN(mbuf->data_len - done, room));

		if (to.bytes == 0)
			return false;
		memcpy(to.start, rte_pktmbuf_mtod_offset(mbuf, const void *, done), to.bytes);
		done += to.bytes;
		slot->length = to.bytes;
		slot->flags = done < mbuf->data_len ? MEMIF_SLOT_CHAINED : 0;
	}
	rings->tx.next = tx.next;
	return true;
}

size_t
memif_rings_read(struct memif_rings *rings, struct rte_mbuf *const *mbufs, size_t most, size_t room)
{
	uint16_t first = rings->rx.next;
	size_t count = read_usual(rings, mbufs, most);

	while (unlikely(count < most) && memif_queue_left(&rings->rx) > 0)
		read_any(rings, mbufs[count++], room);
	release_slots(rings, first);
	return count;
}

/* The peer's line is read only when that is needed. */
static inline void
find_room(struct memif_rings *rings, size_t slots)
{
	struct memif_queue *tx = &rings->tx;

	if (memif_queue_left(tx) >= slots)
		return;
	/* Each pairs with the peer's release of its slots. */
	if (rings->serves)
		tx->end = atomic_load_explicit(&tx->ring->head, memory_order_acquire);
	else
		tx->end =
			atomic_load_explicit(&tx->ring->tail, memory_order_acquire) + tx->mask + 1;
}

size_t
memif_rings_write(struct memif_rings *rings, struct rte_mbuf *const *mbufs, size_t count)
{
	size_t written;

	find_room(rings, count);
	written = write_usual(rings, mbufs, count);
	for (; unlikely(written < count); written++) {
		find_room(rings, SIZE_MAX); /* a frame may need any number of slots */
		if (!write_any(rings, mbufs[written]))
			break;
	}
	return written;
}

void
memif_rings_publish(struct memif_rings *rings)
{
	struct memif_ring *ring = rings->tx.ring;

	atomic_store_explicit(rings->serves ? &ring->tail : &ring->head, rings->tx.next,
			      memory_order_release); /* the peer's poll */
	if ((ring->flags & MEMIF_RING_POLLED) == 0 && rings->has_interrupt)
		eventfd_write(rings->interrupt_fd, 1);
}

/* A wrong address does a prefetch no harm. */
static inline void
list_buffers(const struct memif_rings *rings, const struct memif_queue queue, size_t first,
	     size_t count, const char **buffers)
{
	for (size_t i = 0; i < count; i++) {
		const struct memif_slot *slot = &queue.ring->slots[(first + i) & queue.mask];
		uintptr_t start = (uintptr_t)rings->regions[slot->region % MEMIF_REGIONS_MAX].start;

		buffers[i] = (const char *)(start + slot->offset);
	}
}

static inline void
prefetch_slots(const struct memif_queue queue, size_t first, size_t count)
{
	for (size_t i = 0; i < count; i += SLOTS_PER_LINE)
		__builtin_prefetch(&queue.ring->slots[(first + i) & queue.mask]);
}

size_t
memif_rings_rx_ahead(struct memif_rings *rings, size_t most, const char **buffers)
{
	size_t left = (uint16_t)(rings->rx.end - rings->rx_fetched), count;

	if (left > memif_queue_left(&rings->rx)) {
		rings->rx_fetched = rings->rx.next;
		left = memif_queue_left(&rings->rx);
	}
	count = MIN(most, left);
	prefetch_slots(rings->rx, rings->rx_fetched + count, MIN(most, left - count));
	list_buffers(rings, rings->rx, rings->rx_fetched, count, buffers);
	rings->rx_fetched += count;
	return count;
}

size_t
memif_rings_tx_ahead(struct memif_rings *rings, size_t most, const char **buffers)
{
	const struct memif_queue tx = rings->tx;

	/* No sooner, since the peer's CPU takes these lines back as it reads ahead. */
	for (size_t i = 0; i < most + SLOTS_PER_LINE - 1; i += SLOTS_PER_LINE)
		__builtin_prefetch(&tx.ring->slots[(tx.next + i) & tx.mask], 1);
	prefetch_slots(tx, tx.next + PACKET_BURST + TX_AHEAD, most);
	list_buffers(rings, tx, tx.next + TX_AHEAD, most, buffers);
	return most;
}
