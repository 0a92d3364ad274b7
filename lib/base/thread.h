/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/* Starts a thread that takes no signals but its own faults. `name`: at most 15 bytes. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
		 struct error *err);

/*
 * Sleeps until a whole multiple of the period, at least half a period away. Threads that sample at
 * one period then share a timer interrupt. Returns true, at once, if `fd` becomes readable.
 */
bool sleep_until_beat(int64_t period_ns, int fd);
