/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <pthread.h>

#include "errors.h"

/* Starts a thread that takes no signals, which are the main thread's. `name`: at most 15 bytes. */
int worker_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
			struct error *err);
