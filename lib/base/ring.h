/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* A bounded queue of equal-sized items between one producer and one consumer. Neither waits. */
struct ring;

/* The capacity is rounded up to a power of two. NULL if memory is short. */
struct ring *ring_create(size_t capacity, size_t item_bytes);
void ring_destroy(struct ring *ring);

/* Each copies one item, or returns false if the ring is full or empty. */
bool ring_push(struct ring *ring, const void *item);
bool ring_pop(struct ring *ring, void *item);
