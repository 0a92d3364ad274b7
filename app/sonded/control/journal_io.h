/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "journal/journal_time.h"
#include "node/node.h"
#include "sonded/control/setup.h"

/*
 * The journal, and the time by which its records are dated and looked up. That is cluster time.
 * While there is none it is the system clock plus the last offset between the two, so that a span
 * has no hole there.
 */
struct journal_io {
	const struct setup *setup;
	const struct node *node;
	struct journal *journal;
	int64_t wall_offset_ns; /* cluster time less the system clock, as last known */
	void (*on_record)(void *context, json_t *record);
	void *context;
};

/* Takes over one of this node's own records, and shows it to `on_record` first. */
void journal_io_write(struct journal_io *io, json_t *record);

/* Takes that offset from the last run's records, and returns the time. It reads files. */
int64_t journal_clock_start(struct journal_io *io);

int64_t journal_clock_now(struct journal_io *io);

/* The system clock now, and how far that time is from it. */
struct wall_offset journal_clock_offset(struct journal_io *io);

struct wall_lookup journal_clock_lookup(const struct journal_io *io, int64_t wall_ns);

/* Adds `wall_offset_ns` to what node_describe_time() gave. */
void journal_clock_describe(struct journal_io *io, json_t *time);
