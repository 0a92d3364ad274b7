/* SPDX-License-Identifier: BSD-3-Clause */
#include "random_world.h"

#include <math.h>
#include <stdlib.h>

#include "fit_defaults.h"

/* Jitter has no slack, so every delay must leave room for it. */
#define JITTER_MAX_NS 1
#define JITTER_ROOM_NS 10

int64_t
log_uniform(struct seeded *random, double least, double most)
{
	return llround(exp(seeded_uniform(random, log(least), log(most))));
}

unsigned long
random_world_count(unsigned long preset)
{
	const char *asked = getenv("SONDE_WORLDS");

	return asked != NULL ? strtoul(asked, NULL, 10) : preset;
}

struct fit_settings
random_settings(struct seeded *random)
{
	struct fit_settings settings = fit_settings_default();

	settings.window_ns = log_uniform(random, 5e7, 2e10);
	settings.max_wander_ppb_per_s = (double)log_uniform(random, 1, 2000);
	if (seeded_chance(random, 0.3))
		settings.min_delay_ns = log_uniform(random, 100, 10000);
	return settings;
}

static struct sim_clock
random_clock(struct seeded *random, double max_wander_ppb_per_s)
{
	double share = seeded_chance(random, 0.6) ? 1 : seeded_uniform(random, 0, 1);
	struct sim_clock clock = sim_clock_random(random, share * max_wander_ppb_per_s);

	clock.rate_ppb *= (double)log_uniform(random, 1, 30);
	/* Only a long sweep uses up the allowance of a holdover. */
	if (seeded_chance(random, 0.5)) {
		clock.sweep_s *= 10;
		clock.phase_s *= 10;
	}
	return clock;
}

struct sim_host
random_host(struct seeded *random, const struct fit_settings *settings)
{
	struct sim_host host = {.clock = random_clock(random, settings->max_wander_ppb_per_s)};

	if (seeded_chance(random, 0.3))
		host.jitter_ns = seeded_uniform(random, 0, JITTER_MAX_NS);
	if (seeded_chance(random, 0.3))
		host.late_tx_ns = log_uniform(random, 10, 20000);
	host.has_nic = seeded_chance(random, 0.4);
	host.nic_clock = random_clock(random, settings->max_nic_wander_ppb_per_s);
	host.cross_stamp_error_ns = (int64_t)seeded_uniform(random, -500, 500);
	return host;
}

struct sim_link
random_link(struct seeded *random, const struct fit_settings *settings, int64_t longest_ns,
	    int64_t duration_ns)
{
	int64_t spare_ns = log_uniform(random, JITTER_ROOM_NS, (double)longest_ns);
	struct sim_link link = {.delay_ns = settings->min_delay_ns + spare_ns};

	for (int path = 0; path < PATHS_MAX; path++)
		link.path_extra_ns[path] = (int64_t)seeded_below(random, spare_ns);
	link.queue_chance = seeded_uniform(random, 0, 0.9);
	link.queue_mean_ns = (double)log_uniform(random, 100, 1e5);
	if (seeded_chance(random, 0.3))
		link.loss_chance = seeded_uniform(random, 0, 0.2);
	if (seeded_chance(random, 0.2))
		link.duplicate_chance = 0.05;
	if (seeded_chance(random, 0.2))
		link.straggle_chance = 0.02;
	if (seeded_chance(random, 0.3)) {
		link.change_at_ns = (int64_t)seeded_below(random, duration_ns);
		link.change_for_ns = (int64_t)seeded_below(random, duration_ns);
		link.change_ns = log_uniform(random, 100, 2e6);
	}
	return link;
}
