/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * The rate of a running count that is read at short intervals. The count may wrap, be reset, move
 * in steps that are further apart than the reads, or be unreadable at times. The reads may change
 * their pace, or stall.
 */

#define COUNTER_RATE_POINTS 128

/* Set the first two fields and zero the rest. */
struct counter_rate {
	int64_t smoothing_ns; /* a change of rate shows in full after about this long */
	double most_per_s;    /* one step far beyond this is taken for a fault; 0: no limit */

	/* The reads at which the count had moved. `total` leaves out wraps and resets. */
	struct rate_point {
		int64_t t_ns;
		int64_t slack_ns; /* a count that moves in steps may have moved this much earlier */
		uint64_t total;
	} points[COUNTER_RATE_POINTS];
	size_t point_count;   /* ever added; the array is a ring */
	size_t steady_points; /* since the load last changed */

	bool is_started, is_known, stood_still;
	enum {
		STEP_PLAIN,
		STEP_BACK,
		STEP_LEAP
	} last_step;
	uint64_t value, total;
	int64_t read_ns, moved_ns;
	int64_t read_interval_ns, earlier_interval_ns; /* the last two */
	double per_s;
};

void counter_rate_add(struct counter_rate *rate, int64_t t_ns, uint64_t value);

/* Tells of a read that failed. A few in a row are forgiven. */
void counter_rate_miss(struct counter_rate *rate, int64_t t_ns);

/* Per second, or NAN if unknown. */
double counter_rate_get(const struct counter_rate *rate, int64_t now_ns);
