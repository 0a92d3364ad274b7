/* SPDX-License-Identifier: BSD-3-Clause */
/* Items cross a ring between two threads, whole and in order. */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>

#include "base/ring.h"

#define ITEMS 200000
#define SLOTS 4096

struct item {
	uint64_t number, complement;
};

static void *
produce(void *ring)
{
	for (uint64_t i = 0; i < ITEMS; i++)
		while (!ring_push(ring, &(struct item){i, ~i}))
			sched_yield();
	return NULL;
}

int
main(void)
{
	struct ring *ring = ring_create(SLOTS, sizeof(struct item));
	unsigned wrong = 0;
	pthread_t producer;
	struct item item;

	if (ring == NULL || pthread_create(&producer, NULL, produce, ring) != 0)
		return 1;
	for (uint64_t i = 0; i < ITEMS; i++) {
		while (!ring_pop(ring, &item))
			sched_yield();
		wrong += item.number != i || item.complement != ~i;
	}
	pthread_join(producer, NULL);
	ring_destroy(ring);
	printf("%u of %d items were torn or out of order\n", wrong, ITEMS);
	return wrong > 0;
}
