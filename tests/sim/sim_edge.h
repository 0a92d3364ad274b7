/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "sim_host.h"
#include "sim_link.h"

/* The host of index FORWARD probes. Each sends on the link of its own index. */
struct sim_world {
	struct sim_host hosts[DIRECTIONS];
	struct sim_link links[DIRECTIONS];
	int64_t cadence_ns;
	unsigned paths;
	bool lies; /* see struct sim_liar */
};

/* Random clocks that do not wander, 4 ns of jitter, quiet links and the default cadence. */
struct sim_world sim_world_quiet(struct seeded *random);

typedef void sim_exchange_sink(void *context, const struct exchange *exchange);

/* Two real engines in a world. The world and `random` must outlive it. */
struct sim_edge *sim_edge_create(const struct sim_world *world, struct seeded *random,
				 sim_exchange_sink *sink, void *context);
void sim_edge_destroy(struct sim_edge *edge);

void sim_edge_run_until(struct sim_edge *edge, int64_t true_ns);
