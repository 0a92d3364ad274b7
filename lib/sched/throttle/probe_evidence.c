/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/throttle/probe_evidence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "base/nanotime.h"

/* A second of the slowest default cadence gives about ten. */
#define EXCHANGES_MIN 8
/* One lost packet on each edge can be chance. This many more cannot. */
#define EXTRA_LOST_MIN 2
/* A record that stays the same for this long comes from a poll core that has stalled. */
#define STALE_NS (3 * NS_PER_S)
/* Evidence this many times over its limit calls for DELAY_LAUNCH, and not just REDUCE_BATCH. */
#define SEVERE_EXCESS 10
/* Evidence keeps its effect until it falls to this share of the limit. */
#define HYSTERESIS 0.7

static int64_t
first_seen_ns(const struct probe_tally *tally, const struct edge_record *edge, int64_t now_ns)
{
	for (size_t i = 0; i < tally->earlier_count; i++)
		if (tally->earlier[i].end_ns == edge->end_ns)
			return tally->earlier[i].first_seen_ns;
	return now_ns;
}

static double
queue_ns(const struct edge_record *edge)
{
	/* Such a round trip includes the wait for a CPU at either end, however long. */
	for (int direction = 0; direction < DIRECTIONS; direction++)
		if (edge->tx_source[direction] == STAMP_USER ||
		    edge->rx_source[direction] == STAMP_USER)
			return NAN;
	/* While a reflector stalls the two clocks drift apart, which can make one negative. */
	return edge->rtt.known ? (double)MAX(edge->rtt.p50_ns - MAX(edge->rtt.min_ns, 0), 0) : NAN;
}

void
probe_tally_add(struct probe_tally *tally, const struct edge_record *edge, int64_t now_ns)
{
	if (tally->count == TALLY_EDGES_MAX)
		return;

	struct sighting sighting = {edge->end_ns, first_seen_ns(tally, edge, now_ns)};
	uint64_t lost = edge->lost[FORWARD] + edge->lost[BACKWARD];
	/* An edge that is dead is not congested. */
	bool tells = edge->completed >= EXCHANGES_MIN && now_ns - sighting.first_seen_ns < STALE_NS;

	tally->sightings[tally->count] = sighting;
	tally->queues_ns[tally->count] = tells ? queue_ns(edge) : NAN;
	tally->losses[tally->count++] =
		tells ? (double)lost / (DIRECTIONS * PACKETS_PER_TRIPLET * (double)edge->sent)
		      : NAN;
	tally->lost += tells ? lost : 0;
}

static int
by_value_unknown_first(const void *left, const void *right)
{
	double a = fmax(*(const double *)left, -1), b = fmax(*(const double *)right, -1);

	return COMPARE(a, b);
}

/* Of an even count, the lower middle value: trouble on only half the edges is the peers' own. */
static double
low_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value_unknown_first);
	return count > 0 ? values[(count - 1) / 2] : NAN;
}

struct probe_evidence
probe_tally_weigh(struct probe_tally *tally, const struct throttle_settings *settings,
		  enum throttle_action before)
{
	struct probe_evidence probes = {
		.queue_ns = low_median(tally->queues_ns, tally->count),
		.loss_ratio = low_median(tally->losses, tally->count),
		.action = ACTION_NONE,
	};

	probes.queue_excess = fmax(probes.queue_ns, 0) / (double)settings->queue_limit_ns;
	if (tally->lost >= tally->count + EXTRA_LOST_MIN)
		probes.loss_excess = fmax(probes.loss_ratio, 0) / settings->loss_limit;

	double excess = MAX(probes.queue_excess, probes.loss_excess);

	if (excess > SEVERE_EXCESS * (before >= ACTION_DELAY_LAUNCH ? HYSTERESIS : 1))
		probes.action = ACTION_DELAY_LAUNCH;
	else if (excess > (before >= ACTION_REDUCE_BATCH ? HYSTERESIS : 1))
		probes.action = ACTION_REDUCE_BATCH;

	memcpy(tally->earlier, tally->sightings, tally->count * sizeof(tally->earlier[0]));
	tally->earlier_count = tally->count;
	tally->count = tally->lost = 0;
	return probes;
}
