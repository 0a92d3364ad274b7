/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/fit_settings.h"
#include "estimate/slice.h"

/*
 * Boils one edge's exchanges down to slices, on the poll core. It allocates nothing once created
 * and reads no clock: the same exchanges in the same order give the same slices.
 *
 * Windows are laid end to end from the first exchange's sent_ns. An exchange that is reported out
 * of order counts in the slice that is then open, but the outcome of an overdue one counts in its
 * own window. Any of its passages may be missing.
 */
struct reducer;

/* NULL if memory is short. */
struct reducer *reducer_create(const struct fit_settings *settings);
void reducer_destroy(struct reducer *reducer);

/* Returns a slice that this exchange has closed, or NULL. It lasts until the next call. */
const struct slice *reducer_add(struct reducer *reducer, const struct exchange *exchange);

/* Returns the open slice, or NULL if it is empty. More exchanges may follow. */
const struct slice *reducer_flush(struct reducer *reducer);
