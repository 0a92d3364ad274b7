/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/nanotime.h"
#include "diagnose/symptom.h"
#include "matrix/bandwidth_order.h"
#include "matrix/matrix_plan.h"

#define MATRIX_EXCHANGES_MAX 10000
#define MATRIX_CADENCE_MIN_NS 10000

/* How each pair is probed. */
struct matrix_pace {
	int64_t exchanges, cadence_ns;
	int64_t probe_bytes; /* 0: the daemons' own */
};

struct bandwidth_settings {
	int64_t duration_ms; /* of each measurement */
	/* A pair must reach both: a share of its slower link's rate, and of what is usual. */
	double min_link_ratio, min_peer_ratio;
	bool include_leased;
};

struct matrix_settings {
	int pattern;         /* enum matrix_pattern */
	const char *servers; /* a hostlist, for incast */
	int64_t peers;       /* for each port; 0: all, or a sample if that makes too many pairs */
	struct matrix_pace pace;
	int64_t timeout_ms;
	int64_t parallel; /* the most pairs at once; 0: a whole round */
	struct health_limits limits;
	bool tests_bandwidth;
	struct bandwidth_settings bandwidth;
};

#define MATRIX_PACE_DEFAULT ((struct matrix_pace){100, 100 * NS_PER_US})
#define MATRIX_SETTINGS_DEFAULT                                                                    \
	((struct matrix_settings){.pattern = -1,                                                   \
				  .pace = MATRIX_PACE_DEFAULT,                                     \
				  .timeout_ms = 300000,                                            \
				  .limits = {50 * NS_PER_US, MAX_LOSS_DEFAULT},                    \
				  .bandwidth = {1000, 0.5, 0.7}})

/* Read a request into the defaults, and then check what was read. */
extern const struct field matrix_pace_fields[], matrix_settings_fields[],
	bandwidth_settings_fields[];

int matrix_pace_check(const struct matrix_pace *pace, struct error *err);

/*
 * Holds a user other than root to the bytes a second that the shortest probes make at the fastest
 * cadence. A cadence that was not asked for is slowed to fit.
 */
int matrix_pace_ration(struct matrix_pace *pace, bool cadence_given, struct error *err);

/* Also chooses the pattern, if the request gave none. */
int matrix_settings_check(struct matrix_settings *settings, struct error *err);

/* The longest that a pair may take, with time for greetings and the last answers. */
int64_t matrix_pace_limit_ns(const struct matrix_pace *pace);
