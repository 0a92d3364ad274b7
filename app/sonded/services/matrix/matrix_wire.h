/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "matrix/matrix.h"

/* The query `measure` and its reply, as they pass between daemons. */

json_t *matrix_order_write(const struct matrix_order *order);

/* The order borrows from the request. Free its `probes`, also after a failure. */
int matrix_order_read(const json_t *request, struct matrix_order *order, struct error *err);

json_t *matrix_report_write(const struct matrix_report *report);

/* What is malformed is left out, so its pairs get another attempt. */
struct matrix_report matrix_report_read(const json_t *reply);
