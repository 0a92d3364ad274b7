/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "sim_clock.h"

/* A simulated host: its clocks, and how well it stamps. */
struct sim_host {
	struct sim_clock clock;
	double jitter_ns;
	int64_t late_tx_ns; /* a transmit stamp is late by up to this, and says so in its slack */
	double bad_stamp_chance; /* a receive stamp is too early by 0.5 to 800 us, log-uniformly */
	int64_t rx_bias_ns;      /* in every receive stamp, and in no slack */
	int64_t stall_at_ns, stall_for_ns; /* its poll core does not run */

	bool has_nic;
	struct sim_clock nic_clock;
	bool nic_step_seen;           /* so that the epoch changes with it */
	int64_t cross_stamp_error_ns; /* in every stamp converted from the NIC's clock, and in its
					 slack */
};

struct stamp sim_stamp_sent(const struct sim_host *host, int64_t true_ns, struct seeded *random);
struct stamp sim_stamp_received(const struct sim_host *host, int64_t true_ns,
				struct seeded *random);

/*
 * Makes as many of an edge's stamps wrong as the assumptions allow: two each way in one pool, with
 * no slack to show it. Start from all zeroes.
 */
struct sim_liar {
	int64_t lied_ns;
	unsigned honest; /* whole exchanges since the slice of that lie */
};

void sim_liar_touch(struct sim_liar *liar, struct exchange *exchange, struct seeded *random);
