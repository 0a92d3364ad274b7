/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "journal/journal_time.h"
#include "sonded/control/daemon.h"

/*
 * The time by which records are dated and looked up. It is cluster time; while there is none it is
 * the system clock plus the last offset between the two, so that a span has no hole there.
 */

/* Takes that offset from the last run's records, and returns the time. It reads files. */
int64_t journal_clock_start(struct daemon *daemon);

int64_t journal_clock_now(struct daemon *daemon);

/* The system clock now, and how far that time is from it. */
struct wall_offset journal_clock_offset(struct daemon *daemon);

struct wall_lookup journal_clock_lookup(const struct daemon *daemon, int64_t wall_ns);

/* Adds `wall_offset_ns` to what node_describe_time() gave. */
void journal_clock_describe(struct daemon *daemon, json_t *time);
