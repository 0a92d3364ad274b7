/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/errors.h"

/*
 * Which ordered pairs of ports a matrix measures, and when. In each round a port probes at most
 * one other and answers at most one, so no two measurements converge on a port. No such schedule
 * has fewer rounds.
 */

#define MATRIX_PAIRS_MAX (1U << 19)

enum matrix_pattern {
	PATTERN_MESH,   /* every port to every other, also within a host */
	PATTERN_RAIL,   /* to every other on its rail */
	PATTERN_INCAST, /* the clients' ports to the servers' */
	PATTERN_PAIRS,  /* between the first host and the second, the third and the fourth, ... */
};

/* "mesh", "rail", "incast" and "pairs", then NULL. */
extern const char *const matrix_pattern_names[];

/* Hosts and rails are numbered from 0, and ports come in the order of their hosts. */
struct matrix_seat {
	uint32_t host, rail;
	bool server;
};

struct matrix_pair {
	uint32_t round, src, dst;
};

struct matrix_plan {
	struct matrix_pair *pairs; /* by round; the caller frees them */
	size_t count;
	uint32_t rounds;
};

/* -EINVAL if the pattern gives no pair, or too many. */
int matrix_plan_create(enum matrix_pattern pattern, const struct matrix_seat *seats,
		       uint32_t seat_count, struct matrix_plan *plan, struct error *err);
