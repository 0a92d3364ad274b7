/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "seeded.h"

#define SIM_HOPS 3

/* One direction of a link. */
struct sim_link {
	int64_t delay_ns;
	int64_t path_extra_ns[PATHS_MAX];
	double queue_chance, queue_mean_ns; /* at each hop, for an exponential time */
	double loss_chance, duplicate_chance;
	double straggle_chance; /* it is held for milliseconds, and others overtake it */
	/* For a while, or for good if change_for_ns is 0, it is longer or loses everything. */
	int64_t change_at_ns, change_for_ns, change_ns;
	double change_queue_mean_ns; /* meanwhile every packet also waits an exponential time */
	bool change_cuts;
};

/* 2 us long, and each hop queues a tenth of the packets for a mean of 5 us. */
struct sim_link sim_link_quiet(void);

/* How long a packet that leaves at true_ns takes, or -1 if it is lost. */
int64_t sim_link_carry(const struct sim_link *link, unsigned path, int64_t true_ns,
		       struct seeded *random);
