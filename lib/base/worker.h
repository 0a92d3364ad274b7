/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "base/errors.h"

/* Runs tasks that would hold up their owner. One thread makes all the calls here. */
struct worker;

struct task {
	void (*work)(void *context); /* on the worker's thread */
	void (*done)(void *context); /* then in worker_collect(); may be NULL */
	void *context;
};

struct worker_settings {
	const char *name;       /* of its threads: at most 15 bytes, and never freed */
	unsigned int tasks_max; /* that are submitted and not yet collected */
	/*
	 * Without this, one thread runs the tasks in order. Set it for calls that may never return,
	 * such as a name lookup. Each task then has a thread of its own, and its context must hold
	 * all that `work` uses. After worker_stop(), this is called in place of `done`.
	 */
	void (*discard)(void *context);
};

int worker_start(const struct worker_settings *settings, struct worker **started,
		 struct error *err);

/*
 * Finishes every task, `done` included, or else leaves them to `discard`. NULL is allowed. Never
 * call it from a task's `done`.
 */
void worker_stop(struct worker *worker);

/* False if there are too many tasks, if no thread can start, or if the worker is stopping. */
bool worker_submit(struct worker *worker, const struct task *task);

/* Readable while worker_collect() has something to do. */
int worker_fd(const struct worker *worker);
void worker_collect(struct worker *worker);

/* Tasks that are submitted and not yet collected. */
unsigned int worker_pending(const struct worker *worker);
