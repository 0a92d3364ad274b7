/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <limits.h>

#include "sched/lease/lease_store.h"

/* The file of a lease store, for one thread at a time. Private to lease_store.c. */
struct lease_file {
	char path[PATH_MAX];
	int fd;              /* -1 if the file must be written anew */
	off_t compact_bytes; /* it is written anew once it is this long */
	json_t *standing;    /* the line of each lease, by id */
};

/* A JSON string, which shares nothing with the lease and so may go to another thread. */
json_t *lease_file_line(const struct lease *lease, enum lease_event event, struct store_time time);

/* As lease_store_open(). Close the file even if this fails. */
int lease_file_open(struct lease_file *file, const char *folder, struct leases *leases,
		    struct store_time time, struct error *err);
void lease_file_close(struct lease_file *file);

/* Takes lines, keyed by id. After a failure they are kept, and written with the next call. */
int lease_file_write(struct lease_file *file, json_t *lines, struct error *err);
