/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/saved_pools.h"

#include "diagnose/diagnosis.h"

#define POOL_LEVELS 4
#define POOL_FACTOR 8

/* The sum of an edge's windows that have shown no fault, and the span of their losses. */
struct remainder {
	uint64_t sent, completed, unconfirmed, lost[DIRECTIONS];
	int64_t first_loss_ns, last_loss_ns;
	unsigned int path_count; /* 0 unless all the windows have had as many */
	struct {
		uint32_t sent, lost;
	} flows[PATHS_MAX][DIRECTIONS];
};

struct edge_pools {
	size_t place; /* in the evidence */
	struct remainder remainders[POOL_LEVELS];
};

void
pools_start(struct pools *pools)
{
	pools->edges = g_new0(struct edge_pools, pools->history->edge_count);
}

void
pools_free(struct pools *pools)
{
	g_free(pools->edges);
}

static bool
has_loss(const struct remainder *remainder)
{
	return remainder->lost[FORWARD] + remainder->lost[BACKWARD] > 0;
}

static void
add_remainder(struct remainder *sum, const struct remainder *later)
{
	if (has_loss(later)) {
		sum->first_loss_ns = has_loss(sum) ? sum->first_loss_ns : later->first_loss_ns;
		sum->last_loss_ns = later->last_loss_ns;
	}
	if (later->sent > 0)
		sum->path_count = sum->sent == 0 || sum->path_count == later->path_count
					  ? later->path_count
					  : 0;
	for (unsigned int i = 0; later->sent > 0 && i < sum->path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++)
			if (later->flows[i][way].sent <= UINT32_MAX - sum->flows[i][way].sent) {
				sum->flows[i][way].sent += later->flows[i][way].sent;
				sum->flows[i][way].lost += later->flows[i][way].lost;
			}
	sum->sent += later->sent;
	sum->completed += later->completed;
	sum->unconfirmed += later->unconfirmed;
	for (int way = 0; way < DIRECTIONS; way++)
		sum->lost[way] += later->lost[way];
}

static struct remainder
remainder_of(const struct saved_window *window)
{
	const struct edge_figures *figures = &window->figures;
	struct remainder own = {
		figures->sent,        figures->completed,
		figures->unconfirmed, {figures->lost[FORWARD], figures->lost[BACKWARD]},
		window->from_ns,      window->until_ns,
		figures->path_count};

	for (unsigned int i = 0; i < figures->path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++) {
			own.flows[i][way].sent = figures->paths[i].flows[way].spans[0].sent;
			own.flows[i][way].lost = figures->paths[i].flows[way].spans[0].lost;
		}
	return own;
}

static struct edge_figures
figures_of_remainder(const struct remainder *sum)
{
	struct edge_figures figures = {sum->sent,
				       sum->completed,
				       sum->unconfirmed,
				       {sum->lost[FORWARD], sum->lost[BACKWARD]},
				       .rtt_ns = DELAY_UNKNOWN,
				       .usual_rtt_ns = DELAY_UNKNOWN,
				       .stamps = STAMP_NIC,
				       .path_count = sum->path_count};

	for (unsigned int i = 0; i < sum->path_count; i++) {
		figures.paths[i].rtt_ns = DELAY_UNKNOWN;
		for (int way = 0; way < DIRECTIONS; way++)
			for (enum span span = 0; span < SPANS; span++)
				figures.paths[i].flows[way].spans[span] = (struct flow_counts){
					sum->flows[i][way].sent, sum->flows[i][way].lost};
	}
	return figures;
}

static bool
shows_fault(const struct fault *fault, const struct evidence *names,
	    const uint32_t ends[DIRECTIONS])
{
	if (fault->scope >= SCOPE_LINK)
		return fault_affects(fault, ends[FORWARD]) && fault_affects(fault, ends[BACKWARD]);
	for (int way = 0; way < DIRECTIONS; way++)
		if (fault->scope == SCOPE_HOST || fault->scope == SCOPE_FABRIC
			    ? names->ports[ends[way]].host == fault->host
			    : ends[way] == fault->port && (fault->peer_port == EVIDENCE_NONE ||
							   ends[!way] == fault->peer_port))
			return true;
	return false;
}

/* Loss that no fault explains goes on to the next level; the last one leaves it as leftovers. */
static int
diagnose_remainders(struct pools *pools, int level, struct error *err)
{
	struct evidence *evidence = &pools->history->names;
	g_autofree bool *blamed = g_new0(bool, pools->history->edge_count);

	saved_history_clear_evidence(pools->history, HOST_ANSWERS);
	for (size_t i = 0; i < pools->history->edge_count; i++) {
		struct edge_figures figures =
			figures_of_remainder(&pools->edges[i].remainders[level]);

		pools->edges[i].place = saved_history_add_evidence(pools->history, i, &figures);
	}
	if (diagnose_edges(evidence, pools->limits, pools->diagnosis, blamed) < 0)
		return error_no_memory(err);

	/* Each fault lasts from the first to the last loss on its edges. */
	for (size_t f = 0; f < pools->diagnosis->fault_count; f++) {
		const struct fault *fault = &pools->diagnosis->faults[f];
		int64_t first_ns = INT64_MAX, last_ns = INT64_MIN;

		for (size_t i = 0; i < pools->history->edge_count; i++) {
			const struct remainder *sum = &pools->edges[i].remainders[level];

			if (has_loss(sum) &&
			    shows_fault(fault, evidence, pools->history->edges[i].senders)) {
				first_ns = MIN(first_ns, sum->first_loss_ns);
				last_ns = MAX(last_ns, sum->last_loss_ns);
			}
		}
		if (first_ns < last_ns && fault_is_of_network(fault))
			episodes_add_span(pools->episodes, fault, first_ns, last_ns);
	}

	for (size_t i = 0; level + 1 < POOL_LEVELS && i < pools->history->edge_count; i++) {
		struct edge_pools *edge = &pools->edges[i];

		if (edge->place >= evidence->edge_count || !blamed[edge->place])
			add_remainder(&edge->remainders[level + 1], &edge->remainders[level]);
		edge->remainders[level] = (struct remainder){0};
	}
	return 0;
}

/* Sums without a failure go on to the next level as they are. */
static int
pool_remainders(struct pools *pools, int level, struct error *err)
{
	for (size_t i = 0; i < pools->history->edge_count; i++) {
		const struct remainder *sum = &pools->edges[i].remainders[level];
		bool failed = has_loss(sum) || sum->completed != sum->sent || sum->unconfirmed > 0;

		for (unsigned int path = 0; path < sum->path_count; path++)
			failed |= sum->flows[path][FORWARD].lost > 0 ||
				  sum->flows[path][BACKWARD].lost > 0;
		if (failed)
			return diagnose_remainders(pools, level, err);
	}
	for (size_t i = 0; i < pools->history->edge_count; i++) {
		struct remainder *sums = pools->edges[i].remainders;

		add_remainder(&sums[level + 1], &sums[level]);
		sums[level] = (struct remainder){0};
	}
	return 0;
}

void
pools_add(struct pools *pools, const struct saved_window *window)
{
	struct remainder own = remainder_of(window);

	add_remainder(&pools->edges[window->edge].remainders[0], &own);
}

int
pools_step(struct pools *pools, uint64_t steps, struct error *err)
{
	uint64_t pooled_steps =
		POOL_FACTOR * MAX(pools->episodes->window_ns / pools->episodes->step_ns, 1);
	int rc = 0;

	for (int level = 0; rc == 0 && level + 1 < POOL_LEVELS && steps % pooled_steps == 0;
	     level++, pooled_steps *= POOL_FACTOR)
		rc = pool_remainders(pools, level, err);
	return rc;
}

int
pools_finish(struct pools *pools, struct error *err)
{
	int rc = 0;

	for (int level = 0; rc == 0 && level < POOL_LEVELS; level++)
		rc = diagnose_remainders(pools, level, err);
	return rc;
}
