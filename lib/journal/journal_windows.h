/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record.h"

/*
 * Remembers which windows of which edges have been read. Windows that follow each other take no
 * more memory than one. All zeroes is an empty set.
 */
struct window_set {
	struct edge_windows *edges;
	size_t count;
	json_t *places; /* of the edges, by their ends */
};

/* Returns 1 if the window is new, 0 if it was seen before, or -ENOMEM. */
int window_set_add(struct window_set *set, const struct edge_record *record, int64_t logged_ns);
void window_set_clear(struct window_set *set);
