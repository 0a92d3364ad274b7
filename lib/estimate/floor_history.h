/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/pool_fit.h"

/* The floors between one pair of clocks since either last stepped. Times are local to src. */
struct floor_history;

/* NULL if memory is short. */
struct floor_history *floor_history_create(int64_t window_ns,
					   const struct assumptions *assumptions);
void floor_history_destroy(struct floor_history *history);

/* Returns FIT_OK, or why it has forgotten everything up to the end of this slice. */
enum fit_status floor_history_add(struct floor_history *history, int64_t start_ns, int64_t end_ns,
				  const struct floors *floors);

/* Forgets everything, and says nothing more of times before since_ns. */
void floor_history_restart(struct floor_history *history, int64_t since_ns);

/* The time of the last restart, or INT64_MIN. */
int64_t floor_history_since(const struct floor_history *history);

/* The offset in the middle of a span that ends with the newest slice or after it. */
enum fit_status floor_history_middle(const struct floor_history *history, int64_t start_ns,
				     int64_t end_ns, struct offset *offset);

/* The offset at the end of the newest slice. */
enum fit_status floor_history_latest(const struct floor_history *history, struct offset *offset);
