/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/local_clock.h"
#include "base/stamp.h"

/*
 * Cross-timestamps a foreign clock (the wall clock, or a NIC's) with the local one, to convert its
 * stamps. A stamp is converted only between two bracketed reads, one before it and one after.
 *
 * If the clock kept its measured rate between those reads, the slack is little more than half a
 * bracket. If it gained, the slack also covers a step, or any slewing of up to 11%. If it lost, or
 * gained more than a slew explains, stamps are discarded until none can be mistaken for another.
 *
 * The true instant lies within the slack on two assumptions:
 *  1. Between two successive reads the clock is not pushed both ahead and back, unless by slews
 *     alone that leave it visibly off its course. Pushes that cancel out cannot be seen.
 *  2. A stamp is converted within 100 ms of the first read after it.
 *
 * One thread uses a correlator. Only correlator_create() blocks or allocates.
 */
struct correlator;

/* An idle port reads its clocks this often, so that the read before a stamp is never old. */
#define CORRELATOR_IDLE_NS (50 * NS_PER_MS)

/* The foreign clock showed `ticks` between two readings of this process's CLOCK_MONOTONIC_RAW. */
struct clock_bracket {
	int64_t before_ns;
	int64_t after_ns;
	uint64_t ticks;
};

struct foreign_clock {
	int (*read)(void *context, struct clock_bracket *bracket); /* 0, or a negative errno */
	void *context;
	uint64_t hz;              /* nominal; 0 if unknown, which takes 20 ms to find out */
	uint64_t mask;            /* the bits that count before it wraps; 0 means all */
	uint64_t stamp_mask;      /* those of a stamp that can be trusted; 0 means the same */
	enum stamp_source source; /* of the stamps that it takes */
	bool free_running;        /* nothing can step it, so nic_slack_ns need not allow for that */
};

/* CLOCK_REALTIME, which the kernel's software stamps are on. */
extern const struct foreign_clock correlator_wall;

/* Fails with the reader's error, or with -ETIME if the clock stands still. */
int correlator_create(const struct foreign_clock *foreign, const struct local_clock *local,
		      double max_wander_ppb_per_s, struct correlator **correlator);
void correlator_destroy(struct correlator *correlator);

/* Call it after fetching a burst of stamps and before converting them. */
int correlator_read(struct correlator *correlator);

/*
 * Returns how soon it must be called again. It reads once half of CORRELATOR_IDLE_NS has passed, so
 * that a core's correlators share its other wake-ups and cause few of their own.
 */
int64_t correlator_idle(struct correlator *correlator);

/* Whether the clock passed `ticks` between about the local time `since_ns` and its last read. */
bool correlator_showed(const struct correlator *correlator, uint64_t ticks, int64_t since_ns);

/*
 * The slack holds on both sides. Fails, leaving STAMP_NONE, with -ESTALE if the clock stepped near
 * the stamp, or with -ERANGE if no two remembered reads enclose it.
 */
int correlator_convert(const struct correlator *correlator, uint64_t ticks, struct stamp *stamp);

/*
 * For a stamp of a send's completion, which trails the wire. Its slack reaches back to the local
 * time `before_send_ns`, or only by `allowance_ns` if that is less and not negative.
 */
void correlator_allow_for_lateness(const struct correlator *correlator, int64_t before_send_ns,
				   int64_t allowance_ns, struct stamp *stamp);

/* Half the width of the latest bracket. From any thread. */
int64_t correlator_uncertainty_ns(const struct correlator *correlator);
