/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix.h"

/* The query `measure` and its reply, as they pass between daemons. */

extern const struct field matrix_order_fields[], matrix_report_fields[];

/* What is malformed is left out, so its pairs get another attempt. */
struct matrix_report matrix_report_read(const json_t *reply);
