/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/*
 * Lets another thread shut a poll core out of something that is about to vanish. The poll core
 * pays no fence and never waits; whoever shuts the gate does both. All zeroes is a shut gate.
 */
struct poll_gate {
	atomic_bool open;
	atomic_uint inside; /* how many times over; only the poll core writes it */
};

/* Once in a process, before any gate is shut. */
int poll_gate_setup(void);

void poll_gate_open(struct poll_gate *gate);

/* Returns once the poll core is outside. */
void poll_gate_shut(struct poll_gate *gate);

static inline bool
poll_gate_is_open(const struct poll_gate *gate)
{
	return atomic_load_explicit(&gate->open, memory_order_acquire); /* poll_gate_open() */
}

static inline void
poll_gate_leave(struct poll_gate *gate)
{
	unsigned int depth = atomic_load_explicit(&gate->inside, memory_order_relaxed);

	atomic_store_explicit(&gate->inside, depth - 1, memory_order_release);
}

/* Leave only if this returned true. Calls may nest. */
static inline bool
poll_gate_enter(struct poll_gate *gate)
{
	unsigned int depth = atomic_load_explicit(&gate->inside, memory_order_relaxed);

	atomic_store_explicit(&gate->inside, depth + 1, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst); /* the membarrier in poll_gate_shut() */
	if (poll_gate_is_open(gate))
		return true;
	poll_gate_leave(gate);
	return false;
}
