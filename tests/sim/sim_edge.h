/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sim_clock.h"
#include "sim_link.h"

/* One end of a simulated edge: its clocks, and how well it stamps. */
struct sim_host {
	struct sim_clock clock;
	double jitter_ns;
	int64_t late_tx_ns; /* a transmit stamp is late by up to this, and says so in its slack */
	double bad_stamp_chance; /* a receive stamp is too early by 0.5 to 800 us, log-uniformly */
	int64_t stall_at_ns, stall_for_ns; /* its poll core does not run */

	bool has_nic;
	struct sim_clock nic_clock;
	bool nic_step_seen;   /* so that the epoch changes with it */
	int64_t tie_error_ns; /* in every stamp converted from the NIC's clock, and in its slack */
};

/* The host of index FORWARD probes. Each sends on the link of its own index. */
struct sim_world {
	struct sim_host hosts[DIRECTIONS];
	struct sim_link links[DIRECTIONS];
	int64_t cadence_ns;
	unsigned paths;
};

/* Random clocks that do not wander, 4 ns of jitter, quiet links and the default cadence. */
struct sim_world sim_world_quiet(struct seeded *random);

typedef void sim_exchange_sink(void *context, const struct exchange *exchange);

/* Two real engines in a world. The world and `random` must outlive it. */
struct sim_edge *sim_edge_create(const struct sim_world *world, struct seeded *random,
				 sim_exchange_sink *sink, void *context);
void sim_edge_destroy(struct sim_edge *edge);

void sim_edge_run_until(struct sim_edge *edge, int64_t true_ns);
