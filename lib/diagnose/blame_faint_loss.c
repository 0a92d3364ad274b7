/* SPDX-License-Identifier: BSD-3-Clause */
/* Loss that is too faint to judge edge by edge, but adds up at one port. */
#include "diagnose/blame.h"

/* An edge clears its port if it loses under a tenth of at least this many expected packets. */
#define EXPECTED_LOSSES_TO_CLEAR 30

/* The edges of one port in one direction, as far as nothing explains them yet. */
struct pool {
	uint32_t port;
	unsigned int direction;
	size_t edges, losing;
	double packets, lost, most_lost;
};

/* Whether loss on this way is still unexplained, and is not known to be that of some paths. */
static bool
is_open(const struct judged_edge *edge, enum direction way)
{
	const struct symptoms *symptoms = &edge->symptoms;

	return !edge->explained[way] && edge->figures->completed > 0 &&
	       (symptoms->maybe_even[way] ||
		(symptoms->paths[SYMPTOM_LOSSY] | symptoms->paths[SYMPTOM_DEAD]) == 0);
}

static struct pool
pool_of(const struct inquiry *inquiry, uint32_t port, unsigned int direction, uint32_t apart_from)
{
	struct pool pool = {port, direction};

	FOR_EACH_SIDE(side, inquiry, port) {
		const struct edge_figures *figures = side->edge->figures;
		double lost = figures->lost[way_of(side, direction)];

		if (side->peer == apart_from || !is_open(side->edge, way_of(side, direction)))
			continue;
		pool.edges++;
		pool.losing += lost > 0;
		pool.packets += PACKETS_PER_TRIPLET * (double)figures->sent;
		pool.lost += lost;
	}
	/* The worst peer's loss, over both of the edges that a matrix has to it. */
	FOR_EACH_SIDE(side, inquiry, port) {
		double lost = 0;

		if (pool.lost < LOST_PACKETS_TO_JUDGE || apart_from != EVIDENCE_NONE)
			break;
		if (side->edge->figures->lost[way_of(side, direction)] == 0)
			continue;
		FOR_EACH_SIDE(twin, inquiry, port)
			if (twin->peer == side->peer &&
			    is_open(twin->edge, way_of(twin, direction)))
				lost += twin->edge->figures->lost[way_of(twin, direction)];
		pool.most_lost = MAX(pool.most_lost, lost);
	}
	return pool;
}

/*
 * Most of its edges lose packets, and that would be plain even without its worst peer. A port's own
 * fault shows on every edge, so at most a fifth may be plainly spared.
 */
static bool
is_lossy(const struct inquiry *inquiry, const struct pool *pool)
{
	size_t spared = 0;

	if (2 * pool->losing <= pool->edges ||
	    are_too_few_to_accuse(inquiry, pool->port, pool->losing))
		return false;
	FOR_EACH_SIDE(side, inquiry, pool->port) {
		const struct edge_figures *figures = side->edge->figures;
		enum direction way = way_of(side, pool->direction);
		double expected =
			PACKETS_PER_TRIPLET * (double)figures->sent * pool->lost / pool->packets;

		spared += is_open(side->edge, way) && expected >= EXPECTED_LOSSES_TO_CLEAR &&
			  figures->lost[way] < expected / 10;
	}
	return 5 * spared <= pool->edges && pool->lost - pool->most_lost >= LOST_PACKETS_TO_JUDGE &&
	       pool->lost - pool->most_lost > inquiry->limits->max_loss * pool->packets &&
	       pool->most_lost < 0.8 * pool->lost;
}

bool
blame_faint_loss(struct inquiry *inquiry)
{
	struct pool worst = {0};
	double peers_packets = 0, peers_lost = 0;
	struct fault fault;

	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++)
		for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++) {
			struct pool pool = pool_of(inquiry, port, direction, EVIDENCE_NONE);

			if (pool.lost > worst.lost && is_lossy(inquiry, &pool))
				worst = pool;
		}
	if (worst.lost == 0)
		return false;

	/* The port must lose at least three times the share that its peers lose with others. */
	FOR_EACH_SIDE(side, inquiry, worst.port) {
		struct pool peer =
			pool_of(inquiry, side->peer, worst.direction ^ FAULT_BOTH, worst.port);

		peers_packets += peer.packets;
		peers_lost += peer.lost;
	}
	if (peers_packets > 0 && 3 * (peers_lost / peers_packets) > worst.lost / worst.packets)
		return false;

	fault = fault_start(inquiry, SYMPTOM_LOSSY, SCOPE_PORT, worst.port);
	if (peers_packets == 0)
		fault.uncertainty = NO_SOUND_PEER;
	for (unsigned int direction = FAULT_IN; direction <= FAULT_OUT; direction++) {
		struct pool pool = pool_of(inquiry, worst.port, direction, EVIDENCE_NONE);

		fault.directions |= is_lossy(inquiry, &pool) ? direction : 0;
	}
	FOR_EACH_SIDE(side, inquiry, worst.port)
		fault_explain(&fault, side, SYMPTOM_LOSSY, fault.directions);
	if (fault.edges > 0)
		fault_file(inquiry, &fault);
	return fault.edges > 0;
}
