/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* A count that one thread raises and any thread reads. Raising it takes no bus lock. */
struct counter {
	_Atomic uint64_t value;
};

static inline uint64_t
counter_read(const struct counter *counter)
{
	return atomic_load_explicit(&counter->value, memory_order_relaxed);
}

static inline void
counter_set(struct counter *counter, uint64_t value)
{
	atomic_store_explicit(&counter->value, value, memory_order_relaxed);
}

static inline void
counter_add(struct counter *counter, uint64_t amount)
{
	counter_set(counter, counter_read(counter) + amount);
}
