/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/timex.h>

#include "base/field.h"
#include "base/offset.h"
#include "base/utc.h"

/* UTC from the hosts' wall clocks: every instant that a majority of their intervals contain. */

/* In the year 2096. Sums of a few times up to it cannot overflow. */
#define UTC_MAX_NS 4e18

/* What one host says. */
struct wall_claim {
	struct utc_reading wall; /* its bounds cover only reading the clock and carrying that */
	bool is_synchronised;
	int64_t bound_ns; /* how far its kernel says that the clock may be from UTC */
};

/* From the result of an adjtimex() that ran between these two local times. */
struct wall_claim wall_claim_of(const struct timex *kernel, int state, int64_t before_ns,
				int64_t after_ns);

/*
 * Moves a reading from the far clock of an offset to its near one, and to its instant. False if no
 * clocks could be so.
 */
bool utc_rebase(const struct utc_reading *far, const struct offset *offset,
		struct utc_reading *near);

enum utc_outcome {
	UTC_TOO_FEW_HEARD,
	UTC_KNOWN,
	UTC_UNSYNCHRONISED,
	UTC_DISAGREEMENT,
};

extern const char *const utc_outcome_names[];

#define UTC_OUTSIDE_NAMED 16

struct outside_host {
	char node[NODE_NAME_SIZE];
	int64_t wall_error_ns;
};

struct fleet_utc {
	enum utc_outcome outcome;
	struct utc_reading reading; /* on the reference's clock */
	uint32_t host_count;        /* that are synchronised */
	uint32_t outside_count;
	struct outside_host outside[UTC_OUTSIDE_NAMED]; /* the furthest, in that order */
	size_t named_count;
};

/*
 * The claims are for one instant of one clock. `unheard_count` more hosts may be synchronised, and
 * count as agreeing with any time. It names no host.
 */
struct fleet_utc utc_vote(const struct wall_claim *claims, size_t count, size_t unheard_count);

/* A wall clock less UTC, at the instant of both. Returns whether it is surely outside. */
bool wall_lies_outside(const struct utc_reading *wall, const struct utc_reading *utc,
		       int64_t *error_ns);

void fleet_utc_add_outside(struct fleet_utc *utc, const char *node, int64_t error_ns);

extern const struct field wall_claim_fields[], fleet_utc_fields[], outside_host_fields[];
