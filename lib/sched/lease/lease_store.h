/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sched/lease/lease.h"

/*
 * Keeps leases across restarts, in a file of JSON lines that a thread of its own writes: a
 * "lease" line for each grant or renewal, and an "end" line for each end. The last line of an id
 * counts. Only open and close wait for the disk.
 */
struct lease_store;

#define LEASE_STORE_NAME "leases.jsonl"

/* The leases' clock is CLOCK_MONOTONIC. Those of an earlier boot have ended with their jobs. */
struct store_time {
	int64_t now_ns;
	uint64_t boot_id;
};

/*
 * Adds the stored leases that have not expired to `leases`. A file with lines that cannot be read
 * is kept as a copy beside the new one; one from a later Sonde is refused.
 */
int lease_store_open(const char *folder, struct leases *leases, struct store_time time,
		     struct lease_store **opened, struct error *err);

/* Writes what is left. */
void lease_store_close(struct lease_store *store);

/* Queues a change, and returns its serial number. They count up from 1. */
uint64_t lease_store_put(struct lease_store *store, const struct lease *lease,
			 enum lease_event event, struct store_time time);

/* Readable when the writer has got further. */
int lease_store_fd(const struct lease_store *store);

struct store_progress {
	uint64_t tried;   /* the serial number of the last change that the writer has dealt with */
	uint64_t written; /* all up to this one would survive the daemon's being killed */
};

struct store_progress lease_store_progress(struct lease_store *store);
