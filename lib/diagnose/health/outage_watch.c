/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/outage_watch.h"

#include "base/nanotime.h"
#include "base/vector.h"

/* A port that is merely very lossy falls silent now and then too, but is never calm. */
#define CALM_LOOKS 0xfU /* four in a row */
#define CALM_SHARE (2.0 / 3)
/* One look at four edges misses 7.5, at the default cadence of sixteen rails. */
#define MISSED_EXCHANGES_MIN 6
/* Looks are half a second apart, unless this host has stalled. */
#define LOOK_MAX_NS (1500 * NS_PER_MS)
/* For the losses to be settled, and shared by the end that probes. */
#define PROOF_NS (4 * NS_PER_S)
/* An edge that gets no answers slows down, so it loses fewer than its cadence would have it. */
#define LOSSES_ENOUGH 100

static bool
shows_outage(const struct watched_edge *edge, double missed_exchanges, int64_t now_ns)
{
	double lost = 0;

	/* A far port that is down, or reaches nobody, is the likelier cause. */
	if (!watched_edge_has_figures(edge, now_ns) || now_ns <= edge->excused_ns ||
	    now_ns <= edge->isolated_until_ns)
		return false;
	for (unsigned int i = 0; i < edge->figures.path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++)
			lost += edge->figures.paths[i].flows[way].spans[SPAN_4S].lost;
	return lost >= CLAMP(missed_exchanges, PACKETS_PER_TRIPLET, LOSSES_ENOUGH);
}

static bool
is_proven(const struct outage_watch *watch, const struct edge_watch *edges, const char *port,
	  int64_t now_ns)
{
	const char *peer = NULL;
	unsigned int showing = 0;
	bool several_peers = false;

	FOR_EACH(edge, edges->edges, edges->count) {
		if (strcmp(edge->last.port, port) != 0 ||
		    !shows_outage(edge, watch->missed_exchanges / watch->edges, now_ns))
			continue;
		showing++;
		several_peers |= peer != NULL && strcmp(peer, edge->last.peer) != 0;
		peer = edge->last.peer;
	}
	return several_peers && 2 * showing > watch->edges;
}

bool
outage_watch_look(struct outage_watch *watch, const struct edge_watch *edges, const char *port,
		  int64_t now_ns)
{
	int64_t span_ns = now_ns - watch->looked_ns;
	unsigned int working = 0;
	double due = 0, done = 0;

	watch->looked_ns = now_ns;
	if (span_ns > LOOK_MAX_NS) {
		watch->calm_looks = 0;
		return false;
	}
	FOR_EACH(edge, edges->edges, edges->count) {
		if (strcmp(edge->last.port, port) != 0 || edge->last.cadence_ns <= 0 ||
		    !watched_edge_works(edge, now_ns))
			continue;
		/* A starved peer answers late, maybe in the middle of an outage. */
		if (edge->last.far_stalled_ratio > 0 || edge->last.presence == PEER_HUNG_UP)
			continue;
		working++;
		due += (double)span_ns / (double)edge->last.cadence_ns;
		done += (double)edge->new_round_trips;
	}

	/* The last look may have had the beginning of the outage. */
	if (done == 0 && working > 0 && !watch->silent &&
	    (watch->calm_looks >> 1 & CALM_LOOKS) == CALM_LOOKS)
		*watch = (struct outage_watch){now_ns, .silent = true, .edges = working};
	watch->silent &= done == 0;
	if (watch->silent) {
		watch->missed_exchanges += due;
		watch->provable_until_ns = now_ns + PROOF_NS;
	}
	/* Each edge's last exchange may have just missed this look. */
	watch->calm_looks =
		watch->calm_looks << 1 | (done > 0 && done >= CALM_SHARE * (due - working));

	if (watch->proven || watch->missed_exchanges < MISSED_EXCHANGES_MIN ||
	    now_ns > watch->provable_until_ns)
		return false;
	return watch->proven = is_proven(watch, edges, port, now_ns);
}
