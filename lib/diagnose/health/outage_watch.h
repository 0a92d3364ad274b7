/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "diagnose/health/edge_watch.h"

/*
 * Finds the outages of one port that its link does not show: all its edges work well, and then all
 * fall silent at once. A stalled host looks the same, so the silence counts only once the edges
 * with several peers have lost packets in the network. Start from all zeroes.
 */
struct outage_watch {
	int64_t looked_ns;
	unsigned int calm_looks; /* a bit for each, the latest lowest */
	/* Of the last silence that came out of a calm: */
	bool silent, proven;
	unsigned int edges;
	double missed_exchanges;
	int64_t provable_until_ns;
};

/* Call each time that the edges have been seen. Returns whether an outage has just been proven. */
bool outage_watch_look(struct outage_watch *watch, const struct edge_watch *edges, const char *port,
		       int64_t now_ns);

static inline bool
outage_watch_is_out(const struct outage_watch *watch)
{
	return watch->silent && watch->proven;
}
