/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/edge_figures.h"

#include <math.h>

#include "base/nanotime.h"
#include "base/util.h"

const int64_t span_lengths_ns[SPANS] = {4 * NS_PER_S, 20 * NS_PER_S, 45 * NS_PER_S, 180 * NS_PER_S};

static int64_t
median(const struct delay_summary *delays)
{
	return delays->known ? CLAMPED(delays->p50_ns, 0, (int64_t)UINT32_MAX) : DELAY_UNKNOWN;
}

static double
failed_on(const struct path_summary *path)
{
	return (double)(path->sent - MIN(path->completed, path->sent));
}

/* The packets that a path is expected to lose, if so many of its triplets fail. */
static double
implied_loss(const struct path_summary *path)
{
	double sent = (double)MAX(path->sent, 1);

	return PACKETS_PER_TRIPLET * sent * (1 - cbrt(1 - failed_on(path) / sent));
}

/* Where losses are not placed on paths, each path's share follows from its failed exchanges. */
static double
lost_on(const struct edge_record *record, const struct path_summary *path, enum direction way,
	bool placed)
{
	double implied = 0;

	if (placed)
		return (double)path->lost[way];
	for (unsigned int i = 0; i < record->path_count; i++)
		implied += implied_loss(&record->paths[i]);
	if (implied == 0)
		return round((double)record->lost[way] / record->path_count);
	return MIN(round(implied_loss(path) * (double)record->lost[way] / implied),
		   PACKETS_PER_TRIPLET * failed_on(path));
}

static struct flow_counts
count_flow(const struct edge_record *record, const struct path_summary *path, enum direction way,
	   bool placed)
{
	double lost = lost_on(record, path, way, placed), failed = failed_on(path);
	double sent = PACKETS_PER_TRIPLET * (double)path->sent - path->uncounted[way];
	uint16_t large_sent = MIN(path->large_sent[way], UINT16_MAX);

	/* If the record does not say what to leave out, take the least that its counts imply. */
	if (path->uncounted[FORWARD] == 0 && path->uncounted[BACKWARD] == 0 &&
	    (path->completed < path->sent || !placed || path->lost[FORWARD] > 0)) {
		double forward = lost_on(record, path, FORWARD, placed);
		double lossless = failed - forward - lost_on(record, path, BACKWARD, placed);
		double unanswered =
			way == BACKWARD ? forward - (PACKETS_PER_TRIPLET - 1) * failed : 0;

		sent -= PACKETS_PER_TRIPLET * (MAX(lossless, 0) + MAX(unanswered, 0));
	}
	sent = CLAMPED(sent, 0, (double)UINT32_MAX);
	return (struct flow_counts){(uint32_t)sent, (uint32_t)MIN(lost, sent), large_sent,
				    MIN(path->large_lost[way], large_sent)};
}

static struct flow_figures
flow_figures_of(const struct edge_record *record, const struct path_summary *path,
		enum direction way, bool placed)
{
	struct flow_figures flow = {{count_flow(record, path, way, placed)}, DELAY_UNKNOWN};

	for (enum span span = 1; span < SPANS; span++)
		flow.spans[span] = flow.spans[0];
	if (path->one_way_ns[FORWARD] != 0 || path->one_way_ns[BACKWARD] != 0)
		flow.delay_ns = MIN(path->one_way_ns[way], INT32_MAX);
	return flow;
}

struct edge_figures
edge_figures_of(const struct edge_record *record, int64_t usual_rtt_ns)
{
	uint64_t completed = MIN(record->completed, record->sent);
	uint64_t unconfirmed = MIN(record->unconfirmed, record->sent - completed);
	uint64_t unplaced = record->lost[FORWARD] + record->lost[BACKWARD];
	struct edge_figures figures = {
		.sent = record->sent - unconfirmed,
		.completed = completed,
		.unconfirmed = unconfirmed,
		.rtt_ns = median(&record->rtt),
		.least_rtt_ns = CLAMPED(record->rtt.min_ns, 0, (int64_t)UINT32_MAX),
		.usual_rtt_ns = CLAMPED(usual_rtt_ns, DELAY_UNKNOWN, (int64_t)UINT32_MAX),
		.stamps = STAMP_NIC,
		.path_count = record->path_count,
	};

	for (int way = 0; way < DIRECTIONS; way++) {
		/* Records of release 0.1.0 can hold the losses of earlier windows. */
		figures.lost[way] = MIN(record->lost[way], PACKETS_PER_TRIPLET * figures.sent);
		figures.dropped[way] =
			MIN(record->dropped[way], PACKETS_PER_TRIPLET * figures.sent);
		figures.one_way_ns[way] = median(&record->one_way[way]);
		if (record->tx_source[way] != STAMP_NONE)
			figures.stamps = MIN(figures.stamps, record->tx_source[way]);
		if (record->rx_source[way] != STAMP_NONE)
			figures.stamps = MIN(figures.stamps, record->rx_source[way]);
	}

	/* If every loss is placed on a path, a path's other failures are known not to be losses. */
	for (unsigned int i = 0; i < record->path_count; i++)
		unplaced -= record->paths[i].lost[FORWARD] + record->paths[i].lost[BACKWARD];
	for (unsigned int i = 0; i < record->path_count; i++) {
		const struct path_summary *path = &record->paths[i];
		uint32_t sent = MIN(path->sent, UINT32_MAX), done = MIN(path->completed, sent);
		uint64_t lost = path->lost[FORWARD] + path->lost[BACKWARD];

		if (unplaced == 0)
			sent = done + MIN(sent - done, lost);
		figures.paths[i].sent = sent;
		figures.paths[i].completed = done;
		figures.paths[i].rtt_ns = median(&path->rtt);
		for (int way = 0; way < DIRECTIONS; way++)
			figures.paths[i].flows[way] =
				flow_figures_of(record, path, way, unplaced == 0);
	}
	return figures;
}

bool
edge_figures_show_outage(const struct edge_figures *figures, enum direction way)
{
	double failed = (double)(figures->sent - figures->completed);

	/* Independent losses average 2.5 per failed exchange only at a loss ratio of over 80%. */
	return failed >= PACKETS_PER_TRIPLET && (double)figures->lost[way] >= 2.5 * failed;
}
