/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_clock.h"

#include <math.h>

#include "base/nanotime.h"

struct sim_clock
sim_clock_random(struct seeded *random, double wander_ppb_per_s)
{
	struct sim_clock clock = {.wander_ppb_per_s = wander_ppb_per_s};

	clock.origin_ns = (int64_t)seeded_below(random, 86400 * NS_PER_S);
	clock.rate_ppb = seeded_uniform(random, -30000, 30000);
	clock.sweep_s = seeded_uniform(random, 1, 10);
	clock.phase_s = seeded_uniform(random, 0, 2 * clock.sweep_s);
	return clock;
}

/* How far the clock has run ahead of true time, and how fast it is gaining. */
struct gain {
	double ns, ppb;
};

static struct gain
gain_at(const struct sim_clock *clock, int64_t true_ns)
{
	double s = (double)true_ns * 1e-9;
	struct gain gain = {clock->rate_ppb * s, clock->rate_ppb};

	if (clock->wander_ppb_per_s != 0) {
		double sweeps = floor((s + clock->phase_s) / clock->sweep_s);
		double into_s = s + clock->phase_s - sweeps * clock->sweep_s;
		double wander = ((int64_t)sweeps % 2 == 0 ? 1 : -1) * clock->wander_ppb_per_s;

		gain.ns += wander / 2 * into_s * (into_s - clock->sweep_s);
		gain.ppb += wander * (into_s - clock->sweep_s / 2);
	}
	return gain;
}

static int64_t
unstepped(const struct sim_clock *clock, int64_t true_ns, double error_ns)
{
	return clock->origin_ns + true_ns + llround(gain_at(clock, true_ns).ns + error_ns);
}

int64_t
sim_clock_read(const struct sim_clock *clock, int64_t true_ns, double error_ns)
{
	return unstepped(clock, true_ns, error_ns) +
	       (true_ns >= clock->step_at_ns ? clock->step_ns : 0);
}

int64_t
sim_clock_when(const struct sim_clock *clock, int64_t local_ns)
{
	int64_t true_ns = 0;

	if (local_ns >= unstepped(clock, clock->step_at_ns, 0))
		local_ns -= clock->step_ns;
	for (int round = 0; round < 6; round++)
		true_ns += local_ns - unstepped(clock, true_ns, 0);
	return true_ns;
}

struct sim_truth
sim_truth_at(const struct sim_clock *near, const struct sim_clock *far, int64_t true_ns)
{
	double near_ppb = gain_at(near, true_ns).ppb, far_ppb = gain_at(far, true_ns).ppb;
	int64_t t_ns = sim_clock_read(near, true_ns, 0);

	return (struct sim_truth){t_ns, sim_clock_read(far, true_ns, 0) - t_ns,
				  (far_ppb - near_ppb) / (1 + near_ppb * 1e-9)};
}

struct sim_truth
sim_truth_when(const struct sim_clock *near, const struct sim_clock *far, int64_t t_ns)
{
	return sim_truth_at(near, far, sim_clock_when(near, t_ns));
}
