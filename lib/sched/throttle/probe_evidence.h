/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "record/record.h"
#include "sched/throttle/throttle_settings.h"

/*
 * What the probes through one NIC say about its congestion. Only what shows on more than half of
 * its edges counts, and an edge that cannot tell counts as sound. So neither a bad peer nor a host
 * that stalls throttles anybody.
 */

#define TALLY_EDGES_MAX 64

struct probe_evidence {
	double queue_ns, loss_ratio;      /* NAN unless most edges can tell */
	double queue_excess, loss_excess; /* each as a multiple of its limit */
	enum throttle_action action;
};

/* Start from all zeroes. */
struct probe_tally {
	size_t count;
	double queues_ns[TALLY_EDGES_MAX], losses[TALLY_EDGES_MAX]; /* NAN: it cannot tell */
	uint64_t lost;

	/* A record's end is on its prober's clock, so we age it from when we first saw it. */
	struct sighting {
		int64_t end_ns, first_seen_ns;
	} sightings[TALLY_EDGES_MAX], earlier[TALLY_EDGES_MAX];
	size_t earlier_count;
};

void probe_tally_add(struct probe_tally *tally, const struct edge_record *edge, int64_t now_ns);

/* Weighs the edges added since the last call. `before` is the action that it gave then. */
struct probe_evidence probe_tally_weigh(struct probe_tally *tally,
					const struct throttle_settings *settings,
					enum throttle_action before);
