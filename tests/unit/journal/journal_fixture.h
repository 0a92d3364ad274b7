/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "journal/journal.h"
#include "record/record.h"
#include "scratch.h"

#define DAY_NS (86400 * NS_PER_S)
#define WEEK_NS (7 * DAY_NS)

/* Of the node "me", in the scratch folder. */
struct journal *open_journal(int64_t size_bytes, int64_t now_ns);

/* A record with only a type, a node, t_ns and some bulk. */
json_t *record_at(const char *type, const char *node, int64_t t_ns);

/* An edge, a clock and a wall record of "me", logged at their t_ns. */
void write_window(struct journal *journal, int64_t t_ns);

/* Until all is written, and the older files are packed. */
void wait_until_idle(const struct journal *journal);

/* The records of one type in a file or folder, as an array. */
json_t *read_records(const char *path, const char *type);

int64_t field_of(const json_t *records, size_t index, const char *field);
