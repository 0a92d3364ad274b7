/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <systemd/sd-event.h>

#include "base/worker.h"

/* A worker whose tasks are collected by the event loop. */
struct loop_worker {
	struct worker *worker; /* NULL until it has started */
	sd_event_source *source;
};

/* `discard` is as in struct worker_settings. */
int loop_worker_start(struct loop_worker *worker, sd_event *loop, const char *name,
		      void (*discard)(void *context), struct error *err);

/* As worker_stop(), whether or not it has started. */
void loop_worker_stop(struct loop_worker *worker);
