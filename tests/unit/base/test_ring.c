/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>

#include "ring.h"

#define ITEMS 200000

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

Test(ring, holds_its_capacity_and_no_more)
{
	struct ring *ring = ring_create(3, sizeof(int));
	int value;

	for (value = 0; value < 4; value++)
		cr_assert(ring_push(ring, &value));
	cr_assert_not(ring_push(ring, &value));
	for (int i = 0; i < 4; i++)
		cr_assert(ring_pop(ring, &value) && value == i);
	cr_assert_not(ring_pop(ring, &value));
	ring_destroy(ring);
}

Test(ring, items_cross_threads_whole_and_in_order, .timeout = 120)
{
	struct ring *ring = ring_create(4096, sizeof(struct item));
	uint64_t wrong = 0;
	pthread_t producer;
	struct item item;

	pthread_create(&producer, NULL, produce, ring);
	for (uint64_t i = 0; i < ITEMS; i++) {
		while (!ring_pop(ring, &item))
			sched_yield();
		wrong += item.number != i || item.complement != ~i;
	}
	pthread_join(producer, NULL);
	cr_assert_eq(wrong, 0);
	ring_destroy(ring);
}
