/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "client/segment.h"

/* Finding a piece searches the history; using it takes three multiplications. */

/* Returns the state at the stamp, and fills the piece only if that state has a time. */
enum sonde_state piece_find(const struct segment *segment, enum sonde_clock clock,
			    int64_t namespace_offset_ns, int64_t stamp, struct sonde_piece *piece);

/* The same for the model in force at a raw time of the initial namespace. */
enum sonde_state model_find(const struct segment *segment, int64_t raw_ns, struct model *model);

/* Converts stamps for as long as the piece holds them, and returns how many it did. */
size_t piece_convert_many(const struct sonde_piece *piece, const int64_t *stamps, size_t count,
			  struct sonde_time *times);

static inline bool
state_has_time(enum sonde_state state)
{
	return state == SONDE_IN_SYNC || state == SONDE_HOLDOVER;
}
