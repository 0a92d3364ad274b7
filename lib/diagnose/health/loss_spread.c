/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/health/loss_spread.h"

#include <math.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/nanotime.h"
#include "base/vector.h"
#include "diagnose/binomial.h"
#include "diagnose/symptom.h"

/* Loss is even if that is 150 times likelier than loss on this share of the flows. */
#define CONFINED_SHARE 0.25
#define EVEN_LOG_ODDS 5.0
#define CHANCE_SIGMAS 3.5
#define LOSSES_TO_PLACE 12
/* Steady loss leaves so long a pause once in 90 times. */
#define PAUSE_LOG_CHANCE (-4.5)

/* One direction, in one span, of a port's edges that lose anything in either. */
struct lossy_flows {
	struct lossy_flow {
		double sent, lost, loss_age_s;
	} * flows;
	size_t count, losing;
	struct outcomes total;
	unsigned int edges, clean_edges; /* those that lose in this direction, and all the rest */
};

static bool
loses(const struct edge_figures *figures, enum direction way, enum span span)
{
	FOR_EACH(path, figures->paths, figures->path_count)
		if (path->flows[way].spans[span].lost > 0)
			return true;
	return false;
}

static void
add_flows(struct lossy_flows *lossy, const struct edge_figures *figures, enum direction way,
	  enum span span)
{
	FOR_EACH(path, figures->paths, figures->path_count) {
		const struct flow_figures *flow = &path->flows[way];
		const struct flow_counts *counts = &flow->spans[span];

		if (counts->sent == 0)
			continue;
		*APPEND(lossy->flows, lossy->count) =
			(struct lossy_flow){counts->sent, counts->lost, flow->loss_age_ds / 10.0};
		lossy->losing += counts->lost > 0;
		lossy->total.sent += counts->sent;
		lossy->total.failed += counts->lost;
	}
}

/* Poisson's law at one rate, against clean flows and bad ones that lose `factor` times as much. */
static double
even_log_odds(const struct lossy_flows *lossy, double factor)
{
	double log_odds = 0;

	FOR_EACH(flow, lossy->flows, lossy->count) {
		double mean = flow->sent * failure_ratio(lossy->total), bad_mean = factor * mean;

		log_odds += flow->lost > 0 ? bad_mean - mean - flow->lost * log(factor) -
						     log(CONFINED_SHARE)
					   : -mean - log1p(CONFINED_SHARE * expm1(-bad_mean));
	}
	return log_odds;
}

/*
 * Faint loss is on few flows even if all are at risk, but then it seldom hits one twice. Of few
 * flows, one bad link may lie on half by chance.
 */
static bool
is_even(const struct lossy_flows *lossy)
{
	double confined = CONFINED_SHARE * (double)lossy->count;
	double most_confined = confined + CHANCE_SIGMAS * sqrt(confined * (1 - CONFINED_SHARE));

	return (even_log_odds(lossy, 1 / CONFINED_SHARE) > EVEN_LOG_ODDS &&
		even_log_odds(lossy, 2) > EVEN_LOG_ODDS) ||
	       (lossy->losing >= LOST_PACKETS_TO_JUDGE && 2 * lossy->losing >= lossy->count &&
		(double)lossy->losing > most_confined) ||
	       (lossy->count > 0 && lossy->losing == lossy->count);
}

static bool
is_even_alone(const struct edge_figures *figures, enum direction way, enum span span)
{
	struct lossy_flows lossy = {0};
	bool even;

	add_flows(&lossy, figures, way, span);
	even = is_even(&lossy);
	g_free(lossy.flows);
	return even;
}

/* One edge of several whose own loss is even may have a bad peer, so the first such is left out. */
static struct lossy_flows
gather(const struct edge_watch *watch, const char *port, bool outbound, enum span span,
       int64_t now_ns)
{
	struct lossy_flows lossy = {0};
	const struct edge_figures *left_out = NULL;
	enum direction left_out_way = FORWARD;

	FOR_EACH(edge, watch->edges, watch->count) {
		const struct edge_figures *figures = &edge->figures;
		enum direction way = outbound == edge->last.probes ? FORWARD : BACKWARD;
		bool losing;

		if (strcmp(edge->last.port, port) != 0 || !watched_edge_is_evidence(edge, now_ns) ||
		    figures->completed == 0)
			continue;
		losing = loses(figures, way, span);
		lossy.edges += losing;
		lossy.clean_edges += !losing;
		if (losing && left_out == NULL && is_even_alone(figures, way, span)) {
			left_out = figures;
			left_out_way = way;
		} else if (losing || loses(figures, !way, span)) {
			add_flows(&lossy, figures, way, span);
		}
	}
	if (left_out != NULL && lossy.edges + lossy.clean_edges == 1)
		add_flows(&lossy, left_out, left_out_way, span);
	return lossy;
}

static int
compare_ages(const void *a, const void *b)
{
	return COMPARE(((const struct lossy_flow *)a)->loss_age_s,
		       ((const struct lossy_flow *)b)->loss_age_s);
}

/*
 * Whether some flows lost only to a fault that has ended. Going back in time, there is then a pause
 * in which none of them loses, and all their losses lie beyond it.
 */
static bool
holds_an_old_fault(struct lossy_flows *lossy, enum span span)
{
	double span_s = (double)span_lengths_ns[span] / NS_PER_S * (1 + 1.0 / MARKS_PER_SPAN);
	double older = lossy->total.failed, pause_from_s = 0;

	if (lossy->count == 0)
		return false;
	qsort(lossy->flows, lossy->count, sizeof(*lossy->flows), compare_ages);
	FOR_EACH(flow, lossy->flows, lossy->count) {
		if (flow->lost == 0 || flow->loss_age_s >= span_s)
			continue;
		if (older * log((span_s - flow->loss_age_s) / (span_s - pause_from_s)) <
		    PAUSE_LOG_CHANCE)
			return true;
		older -= flow->lost;
		pause_from_s = flow->loss_age_s;
	}
	return false;
}

/* The shortest span that has enough losses decides, or else the longest that holds no old fault. */
static enum loss_spread
spread_one_way(const struct edge_watch *watch, const char *port, bool outbound, int64_t now_ns)
{
	enum loss_spread spread = ON_SOME_PATHS;

	for (enum span span = SPAN_4S; span < SPANS; span++) {
		struct lossy_flows lossy = gather(watch, port, outbound, span, now_ns);
		bool is_stale = span > SPAN_4S && holds_an_old_fault(&lossy, span);
		bool even = is_even(&lossy);

		g_free(lossy.flows);
		if (is_stale)
			break;
		spread = !even                             ? ON_SOME_PATHS
			 : lossy.edges > lossy.clean_edges ? ON_MOST_EDGES
							   : ON_SOME_EDGES;
		/* The last four seconds alone look even too often by chance. */
		if (span > SPAN_4S && (even || lossy.total.failed >= LOSSES_TO_PLACE))
			break;
	}
	return spread;
}

enum loss_spread
loss_spread_of(const struct edge_watch *watch, const char *port, int64_t now_ns)
{
	enum loss_spread out = spread_one_way(watch, port, true, now_ns);
	enum loss_spread in = spread_one_way(watch, port, false, now_ns);

	return MAX(out, in);
}

bool
loss_lies_beside(const struct edge_watch *watch, const char *port, uint32_t paths, int64_t now_ns)
{
	unsigned int edges = 0;

	FOR_EACH(edge, watch->edges, watch->count) {
		uint32_t losing = 0;

		if (strcmp(edge->last.port, port) != 0 || !watched_edge_is_evidence(edge, now_ns))
			continue;
		for (unsigned int i = 0; i < edge->figures.path_count; i++)
			for (int way = 0; way < DIRECTIONS; way++)
				losing |=
					(edge->figures.paths[i].flows[way].spans[SPAN_20S].lost > 0)
					<< i;
		edges += (losing & ~paths) != 0;
	}
	return edges >= 2;
}
