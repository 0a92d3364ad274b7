/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "curve.h"
#include "fit_status.h"
#include "floors.h"
#include "offset.h"

/* One slice's floors, in a list from newer to older. */
struct kept_slice {
	int64_t start_ns, end_ns; /* on the local clock of src */
	const struct kept_slice *older;
	struct floors floors;
};

/* As few consecutive slices as hold FLOOR_SAMPLES samples in each direction. */
struct pool {
	const struct kept_slice *newest;
	unsigned slice_count;
};

/* What intervals assume about one pair of clocks and their link. */
struct assumptions {
	double max_wander_ppb_per_s;
	int64_t min_delay_ns;
};

/* The offset at t_ns, from up to CURVE_POINTS_MAX pools, newest first. */
enum fit_status pool_fit(const struct pool *pools, unsigned count, int64_t t_ns,
			 const struct assumptions *assumptions, struct offset *offset);
