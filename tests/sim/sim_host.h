/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <sys/timex.h>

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

/* True UTC, and what a host's kernel makes of it. */

struct sim_calendar {
	int64_t start_ns;    /* Unix time at true time 0 */
	int64_t midnight_ns; /* that ends the day of the leap second */
	int leap_s;          /* by which Unix time jumps: -1, 1, or 0 for no leap */
};

/* All zeroes is a clock that is right, but that no time daemon looks after. */
struct sim_wall {
	int64_t error_ns;
	int64_t bound_us;         /* as its time daemon sets it at each poll; 0: not synchronised */
	int64_t poll_s;           /* 0: every second */
	int wrong_leap_s;         /* added to the true leap, to give the one that it makes */
	int64_t announces_for_ns; /* after the leap, until its time daemon clears the flag */
};

int64_t sim_unix_ns(const struct sim_calendar *calendar, int64_t true_ns);
int sim_adjtimex(const struct sim_wall *wall, const struct sim_calendar *calendar, int64_t true_ns,
		 struct timex *kernel);
