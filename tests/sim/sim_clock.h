/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "seeded.h"

/* An oscillator, as a pure function of true time. Simulations start at true time 0. */
struct sim_clock {
	int64_t origin_ns;
	double rate_ppb;
	/* Its frequency climbs at this rate for sweep_s, falls for as long, and so on. */
	double wander_ppb_per_s, sweep_s, phase_s;
	int64_t step_at_ns, step_ns;
};

/* Up for as long as a day, within 30 ppm, and sweeping for 1 to 10 s. */
struct sim_clock sim_clock_random(struct seeded *random, double wander_ppb_per_s);

/* `error_ns` is added before the reading is rounded. */
int64_t sim_clock_read(const struct sim_clock *clock, int64_t true_ns, double error_ns);

/* When it read local_ns: the first time, if it stepped back over that reading. */
int64_t sim_clock_when(const struct sim_clock *clock, int64_t local_ns);

/* What a struct offset should hold. */
struct sim_truth {
	int64_t t_ns, ns;
	double drift_ppb;
};

struct sim_truth sim_truth_at(const struct sim_clock *near, const struct sim_clock *far,
			      int64_t true_ns);

/* The same when the near clock read t_ns. */
struct sim_truth sim_truth_when(const struct sim_clock *near, const struct sim_clock *far,
				int64_t t_ns);
