/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reduces readings of the wall clock to the corners of a line that stays close to all of them. */

struct wall_reading {
	int64_t t_ns, wall_ns;
	int64_t uncertainty_ns;
	bool was_set; /* the kernel says so, since the reading before */
};

struct wall_corner {
	struct wall_reading reading; /* its uncertainty_ns covers the way from the corner before */
	bool stepped;                /* on that way */
};

/* Start from all zeroes. */
struct wall_watch {
	bool started;
	struct wall_reading corner, last;
	/* Of wall minus local: the best known, and the range of lines from the corner that fit. */
	double slope, slope_lo, slope_hi;
	int64_t most_uncertainty_ns; /* of the readings since the corner */
};

/* Returns how many corners the reading shows. With `force`, the reading itself is one. */
unsigned int wall_watch_add(struct wall_watch *watch, const struct wall_reading *reading,
			    bool force, struct wall_corner corners[2]);

/* Tells when the wall clock is being moved about, and needs closer readings. Start from zeroes. */
struct wall_unrest {
	struct wall_reading earlier, last;
	int64_t until_ns;
};

bool wall_unrest_add(struct wall_unrest *unrest, const struct wall_reading *reading);
