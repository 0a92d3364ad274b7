/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/ring.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

struct ring {
	size_t capacity;
	size_t item_bytes;
	alignas(CACHE_LINE_BYTES) atomic_size_t pushed;
	alignas(CACHE_LINE_BYTES) atomic_size_t popped;
	alignas(CACHE_LINE_BYTES) char items[];
};

struct ring *
ring_create(size_t capacity, size_t item_bytes)
{
	size_t slots = 1;

	while (slots < capacity)
		slots *= 2;

	size_t bytes = roundup(sizeof(struct ring) + slots * item_bytes, CACHE_LINE_BYTES);
	struct ring *ring = aligned_alloc(CACHE_LINE_BYTES, bytes);

	if (ring == NULL)
		return NULL;
	/* Touch every page now, so that a poll core never takes the fault. */
	memset(ring, 0, bytes);
	ring->capacity = slots;
	ring->item_bytes = item_bytes;
	return ring;
}

void
ring_destroy(struct ring *ring)
{
	free(ring);
}

static char *
slot(struct ring *ring, size_t position)
{
	return ring->items + (position & (ring->capacity - 1)) * ring->item_bytes;
}

bool
ring_push(struct ring *ring, const void *item)
{
	size_t pushed = atomic_load_explicit(&ring->pushed, memory_order_relaxed);

	/* Pairs with the release in ring_pop(): the slot has been read before it is reused. */
	if (pushed - atomic_load_explicit(&ring->popped, memory_order_acquire) == ring->capacity)
		return false;
	memcpy(slot(ring, pushed), item, ring->item_bytes);
	atomic_store_explicit(&ring->pushed, pushed + 1, memory_order_release);
	return true;
}

bool
ring_pop(struct ring *ring, void *item)
{
	size_t popped = atomic_load_explicit(&ring->popped, memory_order_relaxed);

	/* Pairs with the release in ring_push(): the slot has been written. */
	if (atomic_load_explicit(&ring->pushed, memory_order_acquire) == popped)
		return false;
	memcpy(item, slot(ring, popped), ring->item_bytes);
	atomic_store_explicit(&ring->popped, popped + 1, memory_order_release);
	return true;
}
