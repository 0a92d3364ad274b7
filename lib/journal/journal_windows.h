/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/map.h"
#include "record/record_types.h"

/*
 * Remembers which windows of which edges have been read. Windows that follow each other take no
 * more memory than one. All zeroes is an empty set.
 */
struct window_set {
	GHashTable *edges; /* by edge_key() */
};

/* Returns whether the window is new. */
bool window_set_add(struct window_set *set, const struct edge_record *record, int64_t logged_ns);
void window_set_clear(struct window_set *set);
