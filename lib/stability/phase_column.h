/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/input.h"
#include "stability/phase.h"

#define PHASE_READINGS_MAX 50000000

/*
 * Reads phase, one reading to a line, as the only run of `phase`: in seconds, unless its heading
 * has a unit. `column` counts from 1; with 0, a line may have only one. Titles at the top, comments
 * and blank lines are skipped. An empty cell, NaN or the like is a gap. Clear the phase even if
 * this fails.
 */
int phase_read_column(struct input *input, size_t column, struct phase *phase, struct error *err);
