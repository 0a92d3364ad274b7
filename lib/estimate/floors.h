/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"

#define FLOOR_SAMPLES 8

/* Stamps per direction and slice that may be wrong unseen: see docs/method.md. */
#define BAD_STAMPS_ALLOWED 2

/*
 * One packet. Forward it is above the offset by its delay, and backward below. What is certain:
 * at the src clock's time t_ns - src_slack_ns (backward: +), the offset was at most (at least)
 * offset_ns widened by both slacks.
 */
struct sample {
	int64_t t_ns;      /* its stamp at src */
	int64_t offset_ns; /* its stamp at dst, less t_ns */
	uint32_t src_slack_ns, dst_slack_ns;
};

/* The quickest packets of one slice, between one pair of clocks. */
struct floors {
	double drift_ppb; /* as guessed when they were chosen; no bound depends on it */
	int64_t rtt_ns;   /* of the quickest two by that guess, or INT64_MAX */
	int64_t ahead_ns; /* the clock of their t_ns minus the local clock of src */
	uint8_t count[DIRECTIONS];
	struct sample samples[DIRECTIONS][FLOOR_SAMPLES]; /* quickest first */
};

/* Turns a sample's distance above the offset into its delay. */
static inline int
delay_sign(enum direction direction)
{
	return direction == FORWARD ? 1 : -1;
}

/* Recordings may hold any numbers, so times wrap where signed arithmetic would be undefined. */
static inline int64_t
ns_minus(int64_t a_ns, int64_t b_ns)
{
	return (int64_t)((uint64_t)a_ns - (uint64_t)b_ns);
}

static inline int64_t
ns_plus(int64_t a_ns, int64_t b_ns)
{
	return (int64_t)((uint64_t)a_ns + (uint64_t)b_ns);
}

/* Cuts off the fraction, and limits the result to 146 years. */
static inline int64_t
ns_whole(double ns)
{
	return ns > 0x1p62 ? INT64_C(1) << 62 : ns > -0x1p62 ? (int64_t)ns : -(INT64_C(1) << 62);
}

static inline double
seconds_between(int64_t from_ns, int64_t to_ns)
{
	return (double)ns_minus(to_ns, from_ns) * 1e-9;
}
