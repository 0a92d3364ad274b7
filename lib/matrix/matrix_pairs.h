/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Which ordered pairs of ports a matrix measures, and when. In each round a port probes at most
 * one other and answers at most one, so no two measurements converge on a port. With all of a
 * pattern's pairs, no such schedule has fewer rounds.
 */

#define MATRIX_PAIRS_MAX (1U << 20)
#define MATRIX_FULL_PAIRS_MAX (1U << 19) /* a pattern with more is sampled by default */
#define MATRIX_PEERS_MIN 2               /* with one, a bad port looks like its peer */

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
	bool out; /* it is known not to work, so a sample wastes no peers on it */
};

struct matrix_choice {
	enum matrix_pattern pattern;
	uint32_t peers; /* for each port; 0 leaves that to the number of ports */
	uint64_t seed;  /* of a sample */
};

struct matrix_pair {
	uint32_t round, src, dst;
};

struct matrix_plan {
	struct matrix_pair *pairs; /* by round; the caller frees them */
	size_t count, possible;    /* the pattern has `possible` pairs */
	uint32_t rounds;
};

/* The circle method, for an even size: the last place stays, and the others pair off around it. */
static inline uint32_t
matrix_opposite(uint32_t place, uint32_t size, uint32_t round)
{
	uint32_t last = size - 1;

	if (place == last || place == round)
		return place == last ? round : last;
	return (2 * round + last - place) % last;
}
