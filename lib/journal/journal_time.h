/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>

#include "base/errors.h"
#include "base/local_clock.h"

/*
 * How far cluster time was from a node's system clock at some past instant. The two part by about
 * a second a day, and at each step of the clock, so the answer comes from the records of that time.
 */

struct wall_offset {
	int64_t wall_ns;   /* the system clock, which --simulate-clock does not falsify */
	int64_t offset_ns; /* cluster time less that */
};

struct wall_lookup {
	const char *folder, *node;
	uint64_t boot_id;         /* of the running daemon, */
	struct local_clock clock; /* whose falsified records can be put right with this */
	int64_t wall_ns;
};

/* Replaces *nearest if the journal has an offset from nearer to the instant. It reads files. */
int journal_find_wall_offset(const struct wall_lookup *lookup, struct wall_offset *nearest,
			     struct error *err);

/* As the newest wall record was dated, which holds without cluster time too. False if unknown. */
bool journal_last_wall_offset(const struct wall_lookup *lookup, struct wall_offset *last);
