/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "base/errors.h"
#include "base/offset.h"
#include "base/utc.h"
#include "client/sonde.h"

/*
 * The daemon's side of libsonde: it writes `clock.shm` in the run folder, and never waits for a
 * reader. Raw times are the caller's true CLOCK_MONOTONIC_RAW. The caller sees to it that a folder
 * has one publisher, and uses it from one thread; publisher_wall() and publisher_throttle() may
 * each have another.
 */
struct publisher;

/* Readers take the daemon for dead when a publication is not followed by another within this. */
#define PUBLISHER_LEASE_NS INT64_C(2000000000)

struct published_time {
	enum sonde_state state; /* with SONDE_NO_TIME the other fields are not read */
	uint64_t timescale_id;
	const char *reference;
	struct offset model; /* cluster time minus the raw clock, with t_ns on the raw clock */
	double max_wander_ppb_per_s;   /* as for offset_carry() */
	int64_t expires_raw_ns;        /* TIME_NEVER leaves it to the lease */
	const struct utc_reading *utc; /* against the raw clock; NULL if unknown */
};

/* Continues the segment that an earlier run left, history and readers included, or makes one. */
int publisher_open(const char *run_dir, struct publisher **opened, struct error *err);

/* Readers see the daemon as stale at once. The file stays for the next run. NULL is allowed. */
void publisher_close(struct publisher *publisher);

/* Whether any process has the segment open through libsonde. Any thread may ask. */
bool publisher_has_readers(const struct publisher *publisher);

/* Sets cluster time from now_raw_ns on. Call it about every 250 ms, also while there is no time. */
void publisher_time(struct publisher *publisher, int64_t now_raw_ns,
		    const struct published_time *time);

/*
 * The true CLOCK_REALTIME read wall_ns at raw_ns, give or take uncertainty_ns (half the bracket).
 * Call it every 10 to 50 ms. Steps are noticed here.
 */
void publisher_wall(struct publisher *publisher, int64_t raw_ns, int64_t wall_ns,
		    int64_t uncertainty_ns);

/* `utilization` is NAN if unknown. Repeat it within the lease, also if nothing has changed. */
void publisher_throttle(struct publisher *publisher, enum sonde_action action, double utilization);
