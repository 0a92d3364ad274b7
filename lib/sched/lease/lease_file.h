/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>
#include <limits.h>

#include "sched/lease/lease.h"

/*
 * Keeps leases across restarts, as JSON lines: a "lease" line for each grant or renewal, and an
 * "end" line for each end. The last line of an id counts. For one thread at a time.
 */
struct lease_file {
	char path[PATH_MAX];
	int fd;              /* -1 if the file must be written anew */
	off_t compact_bytes; /* it is written anew once it is this long */
	GTree *standing;     /* the line of each lease, by its number */
};

#define LEASE_STORE_NAME "leases.jsonl"

/* The leases' clock is CLOCK_MONOTONIC. Those of an earlier boot have ended with their jobs. */
struct store_time {
	int64_t now_ns;
	uint64_t boot_id;
};

/* Lines that are yet to be written, by lease number. They share nothing with the leases. */
struct lease_changes {
	GTree *ends, *grants;
	size_t first_new; /* the file knows nothing of the leases from this number on */
};

struct lease_changes lease_changes_create(void);
void lease_changes_free(struct lease_changes *changes);
void lease_changes_add(struct lease_changes *changes, const struct lease *lease,
		       enum lease_event event, uint64_t boot_id);

/*
 * Adds the stored leases that have not expired to `leases`. A file with lines that cannot be read
 * is kept as a copy beside the new one; one from a later Sonde is refused. Close it even on
 * failure.
 */
int lease_file_open(struct lease_file *file, const char *folder, struct leases *leases,
		    struct store_time time, struct error *err);
void lease_file_close(struct lease_file *file);

/* After a failure the changes are remembered, and written with the next call. */
int lease_file_write(struct lease_file *file, const struct lease_changes *changes,
		     struct error *err);
