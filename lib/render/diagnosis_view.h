/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* The reply of `diagnose`, for people. */
void diagnosis_print(FILE *out, const json_t *reply);

/* Only the `faults` and `unexplained` of a diagnosis or a matrix. */
void faults_print(FILE *out, const json_t *reply);

/* The reply to `incidents`. */
void incidents_print(FILE *out, const json_t *reply);
