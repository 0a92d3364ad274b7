/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "base/errors.h"

/*
 * Calls that may never return, such as a name lookup. Each gets a thread of its own, so that it
 * holds up no other, and nobody waits for it at the end. Use a set of errands from one thread.
 */
struct errands;

/* Embed it in a struct with all that `run` uses, for it may outlive whoever started it. */
struct errand {
	void (*run)(struct errand *errand);
	void (*discard)(struct errand *errand); /* frees one that nobody will collect */
	struct errands *errands;
	STAILQ_ENTRY(errand) entry;
};

/* NULL without memory or a descriptor. */
struct errands *errands_open(void);

/* Those still under way are discarded when they end. NULL is allowed. */
void errands_close(struct errands *errands);

/* Readable while errands_collect() has something. */
int errands_fd(const struct errands *errands);

/* `name` is the thread's. After a failure the errand is still the caller's. */
int errands_start(struct errands *errands, const char *name, struct errand *errand,
		  struct error *err);

/* Hands back one that has ended, or NULL. */
struct errand *errands_collect(struct errands *errands);

/* Those started and not yet collected. */
unsigned int errands_count(const struct errands *errands);
