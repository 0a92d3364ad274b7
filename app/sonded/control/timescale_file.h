/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "node/timescale.h"
#include "sonded/control/setup.h"

/* timescale.json in the state folder, by which cluster time outlasts a restart of every daemon. */
struct timescale_file;

/* Also gives the timescale that an earlier run stored, or none. */
int timescale_file_open(const struct setup *setup, struct timescale_file **opened,
			struct timescale *stored, struct error *err);

/* Finishes a write that is under way. NULL is allowed. */
void timescale_file_close(struct timescale_file *file);

/*
 * Has a worker write the timescale, unless it is the stored one. Call again now and then: nothing
 * is queued behind a write that is under way, and one that fails is retried only so.
 */
void timescale_file_store(struct timescale_file *file, const struct timescale *timescale);
