/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/symptom.h"
#include "matrix/matrix_plan.h"

#define MATRIX_EXCHANGES_MAX 10000
#define MATRIX_CADENCE_MIN_NS 10000

/* How each pair is probed. */
struct matrix_pace {
	int64_t exchanges, cadence_ns;
};

struct matrix_settings {
	int pattern;         /* enum matrix_pattern */
	const char *servers; /* a hostlist, for incast */
	struct matrix_pace pace;
	int64_t timeout_ms;
	int64_t parallel; /* the most pairs at once; 0: a whole round */
	struct health_limits limits;
};

extern const struct field matrix_pace_fields[];

/* From a request, which must outlive them. What it leaves out gets its default. */
int matrix_settings_read(const json_t *request, struct matrix_settings *settings,
			 struct error *err);
int matrix_pace_read(const json_t *request, struct matrix_pace *pace, struct error *err);

/* The longest that a pair may take, with time for greetings and the last answers. */
int64_t matrix_pace_limit_ns(const struct matrix_pace *pace);
