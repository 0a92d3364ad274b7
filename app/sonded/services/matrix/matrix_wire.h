/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix.h"

/* The queries `measure` and `transfer` and their replies, as they pass between daemons. */

extern const struct field matrix_order_fields[], matrix_report_fields[];
extern const struct field bandwidth_order_fields[], bandwidth_report_fields[];

/* What is malformed is left out, so its pairs get another attempt. */
struct matrix_report matrix_report_read(const json_t *reply);
