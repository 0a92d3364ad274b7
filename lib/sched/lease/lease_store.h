/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/lease/lease_file.h"

/* Writes a lease file on a thread of its own. Only open and close wait for the disk. */
struct lease_store;

/* As lease_file_open(). */
int lease_store_open(const char *folder, struct leases *leases, struct store_time time,
		     struct lease_store **opened, struct error *err);

/* Writes what is left. NULL is allowed. */
void lease_store_close(struct lease_store *store);

/* Queues a change, and returns its serial number. They count up from 1. */
uint64_t lease_store_put(struct lease_store *store, const struct lease *lease,
			 enum lease_event event);

/*
 * Gives the writer what is queued, if it is idle. Call it after putting, after asking for the
 * progress, and by the time that it returns, which is when a failed write is tried again.
 */
int64_t lease_store_flush(struct lease_store *store, int64_t now_ns);

/* Readable when the writer has got further. */
int lease_store_fd(const struct lease_store *store);
struct store_progress lease_store_progress(struct lease_store *store);
