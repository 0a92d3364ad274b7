/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "port_pair.h"

/* What the fake NICs share: a clock that tests can steer, and the truth about each packet. */

struct fake_clock {
	int64_t raw_ns; /* it showed `ns` then */
	int64_t ns;
	double rate_error;
};

int64_t fake_clock_at(const struct fake_clock *clock, int64_t raw_ns);
void fake_clock_steer(struct fake_clock *clock, int64_t step_ns, double rate_error);

/* On the raw clock, and on the NIC's. */
struct truth {
	int64_t left_ns, nic_left_ns;
	int64_t arrived_ns, nic_arrived_ns;
};

/* Of the packet with this serial, which must be a recent one. */
struct truth *fake_truth(uint64_t serial);

/* Lets time pass, and returns the raw time. */
int64_t fake_spend(int64_t ns);

/* Asserts that the truth lies within the slack of each stamp that was taken. */
void expect_truth(const struct port_pair *pair, const struct trip *trip);

/* Makes trips both ways under expect_truth(). Returns how many got both stamps. */
int true_trips(struct port_pair *pair, int count);

/* The next trip from the first port with the NIC's stamps at both ends. A port may discard one. */
struct trip stamped_trip(struct port_pair *pair);
