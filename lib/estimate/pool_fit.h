/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/offset.h"
#include "estimate/fit_status.h"
#include "estimate/pool.h"

/* What intervals assume about one pair of clocks and the path between them. */
struct assumptions {
	double max_wander_ppb_per_s;
	int64_t min_delay_ns;
};

/* The offset at t_ns. */
enum fit_status pool_fit(const struct pools *pools, int64_t t_ns,
			 const struct assumptions *assumptions, struct offset *offset);

/* The course of two or more pools in which no queue stands. */
struct course pool_course(const struct pool *pools, unsigned count,
			  const struct assumptions *assumptions);

/* Brings a course up to date. Returns false if the newest pools' own midpoints lie on it. */
bool pool_follow_course(const struct pools *pools, const struct assumptions *assumptions,
			struct course *course);
