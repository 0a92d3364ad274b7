/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/flows.h"

#include <math.h>

#include "base/vector.h"

/*
 * The loss that sound links are allowed is measured, by the share of flows that lose anything: a
 * fault, however gross, touches few. Beyond these bounds it is for a cause to explain.
 */
#define BACKGROUND_RATE_MIN 1e-5
#define BACKGROUND_RATE_MAX 1e-4
#define FLOWS_OF_A_SMALL_FAULT 4

/* Large probes are few, and each stands for a triplet. Some are lost by chance. */
#define LARGE_PROBE_WEIGHT PACKETS_PER_TRIPLET
#define LARGE_BACKGROUND_RATE 1e-3

/* An edge's medians weigh as so many packets, all of them lost if it is slow. */
#define DELAY_WEIGHT 96.0F

int
flows_start(struct flows *flows, struct inquiry *inquiry)
{
	size_t edge_count = inquiry->evidence->edge_count;

	*flows = (struct flows){inquiry, .firsts = g_new(uint32_t, edge_count + 1)};
	for (size_t i = 0; i < edge_count; i++) {
		const struct edge_figures *figures = inquiry->edges[i].figures;
		const struct flow_counts *spans = figures->paths[0].flows[FORWARD].spans;

		flows->firsts[i] = flows->count;
		flows->count += (size_t)DIRECTIONS * MAX(figures->path_count, 1);
		flows->has_history |=
			figures->path_count > 0 && spans[0].sent != spans[SPANS - 1].sent;
	}
	flows->firsts[edge_count] = flows->count;
	flows->edges = g_try_new(uint32_t, flows->count + 1);
	flows->samples = g_try_new(struct sample, flows->count + 1);
	flows->marks = g_try_new0(uint8_t, flows->count + 1);
	if (flows->edges == NULL || flows->samples == NULL || flows->marks == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < edge_count; i++)
		for (uint32_t flow = flows->firsts[i]; flow < flows->firsts[i + 1]; flow++)
			flows->edges[flow] = i;
	return 0;
}

void
flows_free(struct flows *flows)
{
	g_free(flows->firsts);
	g_free(flows->edges);
	g_free(flows->samples);
	g_free(flows->marks);
	g_free(flows->idle);
}

/*
 * Whether no exchange completed, though so few packets count as lost that some should have. A port
 * sends little to a peer that ARP cannot find, and a journal may not say what became of them.
 */
static bool
is_deader_than_counted(const struct judged_edge *edge)
{
	const struct edge_figures *figures = edge->figures;
	double sent = (double)figures->sent, passing = 1;

	if (edge->symptoms.undirected)
		return true;
	for (int each = 0; each < DIRECTIONS; each++)
		passing *= MAX(1 - (double)figures->lost[each] / (PACKETS_PER_TRIPLET * sent), 0);
	return sent * log1p(-pow(passing, PACKETS_PER_TRIPLET)) < log(1e-3);
}

static struct sample
count_loss(const struct judged_edge *edge, unsigned int path, enum direction way, enum span span)
{
	const struct edge_figures *figures = edge->figures;
	struct sample sample = {0};

	if (edge->symptoms.undirected && edge->symptoms.ways[way] == SYMPTOM_DEAD) {
		sample.sent = PACKETS_PER_TRIPLET * (float)(figures->sent + figures->unconfirmed) /
			      (float)MAX(figures->path_count, 1);
	} else if (figures->path_count > 0) {
		const struct flow_counts *counts = &figures->paths[path].flows[way].spans[span];

		sample = (struct sample){counts->sent, MIN(counts->lost, counts->sent)};
	} else {
		/* A request that was lost whole got no reply. */
		uint64_t sent = PACKETS_PER_TRIPLET * figures->sent;

		if (way == BACKWARD && edge_figures_show_outage(figures, FORWARD))
			sent -= MIN(figures->lost[FORWARD], sent);
		sample = (struct sample){MAX(sent, figures->lost[way]), figures->lost[way]};
	}
	/* Replies from before or after the time when requests vanished do not clear the way back.
	 */
	if (way == BACKWARD && figures->lost[FORWARD] > 0 && sample.lost == 0 &&
	    !edge->symptoms.undirected &&
	    (edge_figures_show_outage(figures, FORWARD) ||
	     edge->symptoms.ways[FORWARD] == SYMPTOM_DEAD) &&
	    (figures->path_count == 0 ||
	     figures->paths[path].flows[FORWARD].spans[SPAN_4S].lost > 0))
		sample.sent = 0;
	if (edge->symptoms.ways[way] == SYMPTOM_DEAD && is_deader_than_counted(edge))
		sample.lost = sample.sent;
	return sample;
}

/* The way in which a slow path's delay lies, or DIRECTIONS. A fit never invents an asymmetry. */
static enum direction
slow_way(const struct judged_edge *edge, unsigned int path, int64_t delays_ns[DIRECTIONS])
{
	const struct edge_figures *figures = edge->figures;
	enum direction slower;

	for (int way = 0; way < DIRECTIONS; way++) {
		delays_ns[way] = figures->path_count > 0 ? figures->paths[path].flows[way].delay_ns
							 : DELAY_UNKNOWN;
		if (delays_ns[way] == DELAY_UNKNOWN && edge->symptoms.quick_paths == 0)
			delays_ns[way] = figures->one_way_ns[way];
	}
	slower = delays_ns[FORWARD] > delays_ns[BACKWARD] ? FORWARD : BACKWARD;
	return delays_ns[!slower] != DELAY_UNKNOWN && delays_ns[slower] > 3 * delays_ns[!slower] &&
			       delays_ns[slower] > edge->symptoms.slow_from_ns / 2
		       ? slower
		       : DIRECTIONS;
}

static struct sample
count_delay(const struct judged_edge *edge, unsigned int path, enum direction way, bool *round_trip)
{
	float weight = DELAY_WEIGHT / (float)MAX(edge->figures->path_count, 1);
	int64_t delays_ns[DIRECTIONS];
	enum direction slower;

	if (!(edge->symptoms.slow_paths >> path & 1))
		return (struct sample){edge->symptoms.quick_paths >> path & 1 ? weight : 0};
	slower = slow_way(edge, path, delays_ns);
	*round_trip = slower == DIRECTIONS;
	if (slower == way || *round_trip)
		return (struct sample){weight, weight};
	return (struct sample){delays_ns[way] <= edge->symptoms.slow_from_ns / 2 ? weight : 0};
}

static struct sample
count(const struct judged_edge *edge, unsigned int path, enum direction way, enum measure measure,
      enum span span, bool *round_trip)
{
	const struct flow_counts *counts = &edge->figures->paths[path].flows[way].spans[span];

	*round_trip = false;
	switch (measure) {
	case MEASURE_LOSS:
		*round_trip = edge->symptoms.undirected && edge->symptoms.ways[way] == SYMPTOM_DEAD;
		return count_loss(edge, path, way, span);
	case MEASURE_LARGE_LOSS:
		if (edge->figures->path_count == 0)
			return (struct sample){0};
		return (struct sample){counts->large_sent,
				       MIN(counts->large_lost, counts->large_sent)};
	default:
		return count_delay(edge, path, way, round_trip);
	}
}

struct sample
flow_count(const struct flows *flows, uint32_t flow, enum measure measure, enum span span)
{
	bool round_trip;

	return count(flow_edge(flows, flow), flow_path(flows, flow), flow_way(flow), measure, span,
		     &round_trip);
}

bool
flows_may_fail(const struct flows *flows, enum measure measure, enum span span)
{
	for (size_t i = 0; i < flows->inquiry->evidence->edge_count; i++) {
		const struct judged_edge *edge = &flows->inquiry->edges[i];
		bool round_trip;

		if (edge->excused || (measure == MEASURE_DELAY && edge->symptoms.slow_paths == 0))
			continue;
		for (uint32_t flow = 0; flow < flows->firsts[i + 1] - flows->firsts[i]; flow++)
			if (count(edge, flow / DIRECTIONS, flow_way(flow), measure, span,
				  &round_trip)
				    .lost > 0)
				return true;
	}
	return false;
}

double
flows_sample(struct flows *flows, enum measure measure, enum span span)
{
	unsigned int silencing = FLOW_SPENT | (measure != MEASURE_LOSS ? FLOW_AILING : 0);
	float weight = measure == MEASURE_LARGE_LOSS ? LARGE_PROBE_WEIGHT : 1;
	double packets = 1, losing = 0;

	flows->idle_count = 0;

	for (size_t i = 0; i < flows->inquiry->evidence->edge_count; i++) {
		const struct judged_edge *edge = &flows->inquiry->edges[i];

		for (uint32_t flow = flows->firsts[i]; flow < flows->firsts[i + 1]; flow++) {
			bool round_trip;
			struct sample sample = count(edge, (flow - flows->firsts[i]) / DIRECTIONS,
						     flow_way(flow), measure, span, &round_trip);
			unsigned int marks = flows->marks[flow] |
					     (round_trip ? flows->marks[flow_reverse(flow)] : 0);

			if (edge->excused || (marks & silencing) ||
			    (round_trip && flow_way(flow) == BACKWARD))
				sample = (struct sample){0};
			else if (sample.sent == 0 && flows->has_history && measure == MEASURE_LOSS)
				*APPEND(flows->idle, flows->idle_count) = flow;
			flows->samples[flow] =
				(struct sample){weight * sample.sent, weight * sample.lost};
			flows->marks[flow] = (flows->marks[flow] & ~FLOW_ROUND_TRIP) |
					     (round_trip && sample.sent > 0 ? FLOW_ROUND_TRIP : 0) |
					     (marks & FLOW_WITH_RIVALS ? FLOW_DISPUTED : 0);
			packets += sample.sent;
			losing += sample.lost > 0;
		}
	}
	if (measure == MEASURE_LARGE_LOSS)
		return LARGE_BACKGROUND_RATE;
	return CLAMP((losing - FLOWS_OF_A_SMALL_FAULT) / packets, BACKGROUND_RATE_MIN,
		     BACKGROUND_RATE_MAX);
}
