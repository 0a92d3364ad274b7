/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"
#include "matrix/matrix_pairs.h"

/*
 * Fills in the pairs and rounds of a plan that has only some of its pattern's pairs.
 *
 * Each port meets `peers` ports of its own rail, if there are that many, since other rails may not
 * be routed to it. Where the pattern joins rails, it also meets about two ports of other rails.
 * The ports are shuffled, each rail apart, so that two ports seldom have a peer in common and most
 * pairs cross the top of the fabric. All ports that the pattern joins are joined by the sample.
 */
int matrix_sample(const struct matrix_choice *choice, const struct matrix_seat *seats,
		  uint32_t seat_count, struct matrix_plan *plan, struct error *err);
