/* SPDX-License-Identifier: BSD-3-Clause */
#include "sim_link.h"

#define STRAGGLE_MEAN_NS 2e7

struct sim_link
sim_link_quiet(void)
{
	return (struct sim_link){.delay_ns = 2000, .queue_chance = 0.1, .queue_mean_ns = 5000};
}

int64_t
sim_link_carry(const struct sim_link *link, unsigned path, int64_t true_ns, struct seeded *random)
{
	int64_t since_change_ns = true_ns - link->change_at_ns;
	bool changed = since_change_ns >= 0 &&
		       (link->change_for_ns == 0 || since_change_ns < link->change_for_ns);
	int64_t delay_ns = link->delay_ns + link->path_extra_ns[path];

	if ((changed && link->change_cuts) || seeded_chance(random, link->loss_chance))
		return -1;
	for (int hop = 0; hop < SIM_HOPS; hop++)
		if (seeded_chance(random, link->queue_chance))
			delay_ns += (int64_t)seeded_exponential(random, link->queue_mean_ns);
	if (link->straggle_chance > 0 && seeded_chance(random, link->straggle_chance))
		delay_ns += (int64_t)seeded_exponential(random, STRAGGLE_MEAN_NS);
	if (changed && link->change_queue_mean_ns > 0)
		delay_ns += (int64_t)seeded_exponential(random, link->change_queue_mean_ns);
	return delay_ns + (changed ? link->change_ns : 0);
}
