/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#include "base/errors.h"

/* A thread behind a bounded queue, for work that would hold up the event loop. */
struct worker;

struct task {
	void (*work)(void *context); /* on the worker's thread */
	void (*done)(void *context); /* then on the event loop */
	void *context;
};

int worker_start(sd_event *loop, const char *name, struct worker **started, struct error *err);

/* Finishes every task first, `done` included. NULL is allowed. */
void worker_stop(struct worker *worker);

/* False if the queue is full. */
bool worker_submit(struct worker *worker, const struct task *task);
