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

/* How far cluster time moves from the model's instant: at the least, likely or most, by `side`. */
static inline int64_t
model_advance_ns(const struct model *model, int64_t raw_ns, int side)
{
	int64_t age_ns = raw_ns - model->t_ns;
	double age_s = age_ns * 1e-9;
	double drift_ppb = side == 0           ? model->drift_ppb
			   : side * age_ns > 0 ? model->drift_hi_ppb
					       : model->drift_lo_ppb;

	return age_ns + (int64_t)(age_s * (drift_ppb + side * model->wander_ppb_per_s * age_s / 2));
}

static inline bool
state_has_time(enum sonde_state state)
{
	return state == SONDE_IN_SYNC || state == SONDE_HOLDOVER;
}
