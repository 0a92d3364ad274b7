/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/errors.h"
#include "matrix/matrix_pairs.h"

/* -EINVAL if the choice gives no pair, or too many. */
int matrix_plan_create(const struct matrix_choice *choice, const struct matrix_seat *seats,
		       uint32_t seat_count, struct matrix_plan *plan, struct error *err);
