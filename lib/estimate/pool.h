/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/curve.h"
#include "estimate/floors.h"

/* At a slow cadence a fit reaches further back, to have this many pools. */
#define LEAST_POOLS 8

/*
 * Where the offset was heading, by packets that met no standing queue. While one stands, this tells
 * which direction it is in.
 */
struct course {
	int64_t t_ns, origin_ns; /* of the curve */
	struct curve curve;
	double span_s;   /* of the pools that gave it, which end at t_ns */
	double delay_ns; /* half the round trip without the queue */
};

/* One slice's floors, in a list from newer to older. */
struct kept_slice {
	int64_t start_ns, end_ns; /* on the local clock of src */
	const struct kept_slice *older;
	struct floors floors;
	bool holds_course; /* a fit that ends with this slice must allow for a standing queue */
	struct course course;
};

/* As few consecutive slices as hold FLOOR_SAMPLES samples in each direction. */
struct pool {
	const struct kept_slice *newest;
	unsigned slice_count;
};

/* Up to CURVE_POINTS_MAX pools, newest first. */
struct pools {
	unsigned count;
	struct pool of[CURVE_POINTS_MAX];
};

/* Takes a pool from *slice backwards, and leaves *slice at the one before it. */
bool pool_take(const struct kept_slice **slice, struct pool *pool);

/* The quickest round trip of any of its slices, or INT64_MAX. */
int64_t pool_rtt_ns(const struct pool *pool);

/* The pools to fit for the span that ends with `slice`. No slice is older than first_start_ns. */
void pools_take(const struct kept_slice *slice, int64_t span_ns, int64_t first_start_ns,
		struct pools *pools);
