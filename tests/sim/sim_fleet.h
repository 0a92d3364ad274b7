/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "edge_trial.h"

/*
 * A fleet on the real probe graph, reducers, trackers and solver, at a cadence of 8 ms. The two
 * directions of each link differ by up to 100 ns, evenly spread. Exchanges are made up directly,
 * since the engines would take most of the time and add nothing to the solve.
 */
struct fleet_world {
	uint32_t node_count, rail_count;
	uint32_t degree;       /* edges of a port; 0 takes the daemon's default */
	double lopsided_share; /* of links, which are 6 us longer one way */
	double wander_ppb_per_s;
	bool staggered;  /* each edge starts at its own time within the first window */
	bool nic_clocks; /* each port stamps on its own clock, tied to its host's within 30 ns */
};

/* It adds up over any number of runs. All zeroes is a fresh trial. */
struct fleet_trial {
	struct score windows; /* clock records, once every edge has started */
	struct score live;    /* from the trackers' live offsets, four times a second */
	struct score early;   /* clock records before that */
	unsigned lopsided, lopsided_named, others_named, set_aside; /* at the last live solve */
};

/* Takes several nodes in turn as the reference, whose own error is in every other node's. */
void fleet_trial_run(struct fleet_trial *trial, const struct fleet_world *world,
		     struct seeded *random);

void fleet_trial_print(struct fleet_trial *trial, const char *name);
