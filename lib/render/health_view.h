/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* The replies of `doctor` and `check`, for people. */

void doctor_print(FILE *out, const json_t *reply);
void check_print(FILE *out, const json_t *reply);

/* Only the `findings` of a check. */
void findings_print(FILE *out, const json_t *findings);
