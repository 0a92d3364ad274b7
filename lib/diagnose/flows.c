/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/flows.h"

#include <math.h>

#include "base/nanotime.h"
#include "base/vector.h"

/*
 * The loss that sound links are allowed is measured, by the share of flows that lose anything: a
 * fault, however gross, touches few. Beyond these bounds it is for a cause to explain.
 */
#define BACKGROUND_RATE_MIN 2e-5
#define BACKGROUND_RATE_MAX 1e-4
#define FLOWS_OF_A_SMALL_FAULT 4

/* Large probes are few, and each stands for a triplet. Some are lost by chance. */
#define LARGE_PROBE_WEIGHT PACKETS_PER_TRIPLET
#define LARGE_BACKGROUND_RATE 1e-3

/* An edge's medians weigh as so many packets, all of them lost if it is slow. */
#define DELAY_WEIGHT 96.0F
/* Of the medians from before the shortest span, against those of now. */
#define EARLIER_DELAY_WEIGHT 4

/* A report may be this much older than the route that it is laid on. */
#define REPORT_LAG_NS (2 * NS_PER_S)

static struct edge_survey
survey_edge(const struct judged_edge *edge)
{
	const struct edge_figures *figures = edge->figures;
	bool loses =
		figures->path_count == 0 || figures->completed == 0 || figures->lost[FORWARD] > 0;
	bool loses_large = false, slow = edge->symptoms.slow_paths != 0;
	struct edge_survey survey = {0};

	for (unsigned int i = 0; i < figures->path_count; i++) {
		slow |= figures->paths[i].earlier_rtt_ns > edge->symptoms.plainly_slow_ns;
		for (int way = 0; way < DIRECTIONS; way++) {
			const struct flow_counts *spans = figures->paths[i].flows[way].spans;
			uint64_t lost = spans[SPANS - 1].lost;

			for (enum span span = 0; span < SPANS; span++) {
				survey.sent[span][way] += (float)spans[span].sent;
				survey.large_sent[span][way] += (float)spans[span].large_sent;
				loses |= spans[span].lost > 0;
				loses_large |= spans[span].large_lost > 0;
			}
			survey.losing_flows[way] += lost > 0;
			survey.repeating_flows[way] += lost > 1 && lost != PACKETS_PER_TRIPLET;
		}
	}
	survey.failing =
		loses << MEASURE_LOSS | slow << MEASURE_DELAY | loses_large << MEASURE_LARGE_LOSS;
	return survey;
}

int
flows_start(struct flows *flows, struct inquiry *inquiry)
{
	size_t edge_count = inquiry->evidence->edge_count;

	*flows = (struct flows){inquiry, .firsts = g_new(uint32_t, edge_count + 1),
				.surveys = g_try_new(struct edge_survey, edge_count + 1)};
	if (flows->surveys == NULL)
		return -ENOMEM;
	for (size_t i = 0; i < edge_count; i++) {
		const struct edge_figures *figures = inquiry->edges[i].figures;
		const struct flow_counts *spans = figures->paths[0].flows[FORWARD].spans;

		flows->surveys[i] = survey_edge(&inquiry->edges[i]);
		flows->firsts[i] = flows->count;
		flows->count += (size_t)DIRECTIONS * MAX(figures->path_count, 1);
		flows->has_history |=
			figures->path_count > 0 && spans[0].sent != spans[SPANS - 1].sent;
	}
	flows->firsts[edge_count] = flows->count;
	flows->edges = g_try_new(uint32_t, flows->count + 1);
	flows->samples = g_try_new(struct sample, flows->count + 1);
	flows->marks = g_try_new0(uint8_t, flows->count + 1);
	flows->void_spans = g_try_new0(uint8_t, flows->count + 1);
	if (flows->edges == NULL || flows->samples == NULL || flows->marks == NULL ||
	    flows->void_spans == NULL)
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
	g_free(flows->surveys);
	g_free(flows->void_spans);
	g_free(flows->samples);
	g_free(flows->marks);
	g_free(flows->idle);
}

void
flow_note_rerouting(struct flows *flows, uint32_t flow, int64_t steady_ns)
{
	flows->surveys[flows->edges[flow]].marked = true;
	for (enum span span = 0; flows->has_history && span < SPANS; span++)
		flows->void_spans[flow] +=
			span_lengths_ns[span] * 9 / 8 + REPORT_LAG_NS > steady_ns;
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

/* A longer span adds what the path was like before the shortest. Its slow way is known only of now.
 */
static struct sample
count_delay_since(const struct judged_edge *edge, unsigned int path, enum direction way,
		  bool *round_trip)
{
	struct sample now = count_delay(edge, path, way, round_trip);
	int64_t earlier_ns =
		edge->figures->path_count > 0 ? edge->figures->paths[path].earlier_rtt_ns : 0;
	float earlier = EARLIER_DELAY_WEIGHT * now.sent, slow = EARLIER_DELAY_WEIGHT * now.lost;

	if (earlier_ns > edge->symptoms.plainly_slow_ns &&
	    (edge->symptoms.quick_paths >> path & 1)) {
		*round_trip = true;
		slow = earlier;
	} else if (earlier_ns > 0 && earlier_ns <= edge->symptoms.slow_from_ns) {
		slow = 0;
	}
	return (struct sample){now.sent + earlier, now.lost + slow};
}

static struct sample
count(const struct flows *flows, uint32_t flow, enum measure measure, enum span span,
      bool *round_trip)
{
	const struct judged_edge *edge = flow_edge(flows, flow);
	unsigned int path = flow_path(flows, flow), spans = SPANS - flows->void_spans[flow];
	enum direction way = flow_way(flow);
	const struct flow_counts *counts;

	*round_trip = false;
	if (spans == 0)
		return (struct sample){0};
	span = flows->has_history ? MIN(span, spans - 1) : SPAN_4S;
	switch (measure) {
	case MEASURE_LOSS:
		*round_trip = edge->symptoms.undirected && edge->symptoms.ways[way] == SYMPTOM_DEAD;
		return count_loss(edge, path, way, span);
	case MEASURE_LARGE_LOSS:
		if (edge->figures->path_count == 0)
			return (struct sample){0};
		counts = &edge->figures->paths[path].flows[way].spans[span];
		return (struct sample){counts->large_sent,
				       MIN(counts->large_lost, counts->large_sent)};
	default:
		return span == SPAN_4S ? count_delay(edge, path, way, round_trip)
				       : count_delay_since(edge, path, way, round_trip);
	}
}

struct sample
flow_count(const struct flows *flows, uint32_t flow, enum measure measure, enum span span)
{
	bool round_trip;

	return count(flows, flow, measure, span, &round_trip);
}

unsigned int
flow_loss_age_ds(const struct flows *flows, uint32_t flow)
{
	const struct judged_edge *edge = flow_edge(flows, flow);

	/* While nothing gets through, hardly anything may be sent that could count as lost. */
	if (edge->figures->path_count == 0 || edge->symptoms.ways[flow_way(flow)] == SYMPTOM_DEAD)
		return 0;
	return edge->figures->paths[flow_path(flows, flow)].flows[flow_way(flow)].loss_age_ds;
}

/*
 * While requests vanish whole no reply is sent, so the replies from before and after do not clear
 * the way back. They would split a cable or a switch that was out into its forward flows.
 */
static bool
missed_an_outage(struct sample requests, struct sample replies)
{
	return requests.lost >= PACKETS_PER_TRIPLET &&
	       requests.sent - replies.sent > 0.8F * requests.lost &&
	       2 * replies.lost * requests.sent < requests.lost * replies.sent;
}

bool
flows_may_fail(const struct flows *flows, enum measure measure, enum span span)
{
	for (size_t i = 0; i < flows->inquiry->evidence->edge_count; i++) {
		if (!(flows->surveys[i].failing >> measure & 1) || flows->inquiry->edges[i].excused)
			continue;
		for (uint32_t flow = flows->firsts[i]; flow < flows->firsts[i + 1]; flow++)
			if (flow_count(flows, flow, measure, span).lost > 0)
				return true;
	}
	return false;
}

static float
weight_of(enum measure measure)
{
	return measure == MEASURE_LARGE_LOSS ? LARGE_PROBE_WEIGHT : 1;
}

void
flows_sample_edge(struct flows *flows, size_t edge)
{
	enum measure measure = flows->measure;
	unsigned int silencing = FLOW_SPENT | (measure != MEASURE_LOSS ? FLOW_AILING : 0);
	bool of_spans = flows->has_history && measure == MEASURE_LOSS;
	struct sample requests = {0};

	if (flows->surveys[edge].sampled)
		return;
	flows->surveys[edge].sampled = true;
	for (uint32_t flow = flows->firsts[edge]; flow < flows->firsts[edge + 1]; flow++) {
		bool round_trip;
		struct sample sample = count(flows, flow, measure, flows->span, &round_trip);
		unsigned int marks =
			flows->marks[flow] | (round_trip ? flows->marks[flow_reverse(flow)] : 0);

		if (flow_way(flow) == FORWARD)
			requests = sample;
		else if (of_spans && missed_an_outage(requests, sample))
			sample = (struct sample){0};
		if (flows->inquiry->edges[edge].excused || (marks & silencing) ||
		    (round_trip && flow_way(flow) == BACKWARD))
			sample = (struct sample){0};
		else if (sample.sent == 0 && of_spans)
			*APPEND(flows->idle, flows->idle_count) = flow;
		flows->samples[flow] = (struct sample){weight_of(measure) * sample.sent,
						       weight_of(measure) * sample.lost};
		flows->marks[flow] = (flows->marks[flow] & ~FLOW_ROUND_TRIP) |
				     (round_trip && sample.sent > 0 ? FLOW_ROUND_TRIP : 0) |
				     (marks & FLOW_WITH_RIVALS ? FLOW_DISPUTED : 0);
	}
}

struct sample
flows_edge_total(const struct flows *flows, size_t edge, enum direction way)
{
	const struct edge_survey *survey = &flows->surveys[edge];
	const struct judged_edge *judged = &flows->inquiry->edges[edge];
	struct sample total = {0};

	if (survey->sampled) {
		for (uint32_t flow = flows->firsts[edge] + way; flow < flows->firsts[edge + 1];
		     flow += DIRECTIONS) {
			total.sent += flow_sample(flows, flow).sent;
			total.lost += flow_sample(flows, flow).lost;
		}
	} else if (flows->measure == MEASURE_LOSS) {
		total.sent = survey->sent[flows->span][way];
	} else if (flows->measure == MEASURE_LARGE_LOSS) {
		total.sent = LARGE_PROBE_WEIGHT * survey->large_sent[flows->span][way];
	} else {
		total.sent = DELAY_WEIGHT *
			     (flows->span == SPAN_4S ? 1 : 1 + EARLIER_DELAY_WEIGHT) *
			     (float)__builtin_popcount(judged->symptoms.quick_paths) * DIRECTIONS /
			     (float)(flows->firsts[edge + 1] - flows->firsts[edge]);
	}
	return total;
}

static double
background_of(double losing_flows, double packets)
{
	return CLAMP((losing_flows - FLOWS_OF_A_SMALL_FAULT) / packets, BACKGROUND_RATE_MIN,
		     BACKGROUND_RATE_MAX);
}

/* A short span of a small fabric has too few strays to show their rate, and the longest more. */
static double
find_lasting_background(const struct flows *flows)
{
	double packets = 1, losing = 0;

	for (size_t i = 0; i < flows->inquiry->evidence->edge_count; i++) {
		const struct edge_survey *survey = &flows->surveys[i];

		if (survey->marked || flows->inquiry->edges[i].excused)
			continue;
		packets += survey->sent[SPANS - 1][FORWARD] + survey->sent[SPANS - 1][BACKWARD];
		losing += survey->losing_flows[FORWARD] + survey->losing_flows[BACKWARD];
	}
	return background_of(losing, packets);
}

double
flows_sample(struct flows *flows, enum measure measure, enum span span)
{
	double packets = 1, losing = 0;

	flows->measure = measure;
	flows->span = span;
	flows->idle_count = 0;
	for (size_t i = 0; i < flows->inquiry->evidence->edge_count; i++) {
		struct edge_survey *survey = &flows->surveys[i];

		survey->sampled = false;
		if (!(survey->failing >> measure & 1) && !survey->marked &&
		    !flows->inquiry->edges[i].excused) {
			packets += flows_edge_total(flows, i, FORWARD).sent +
				   flows_edge_total(flows, i, BACKWARD).sent;
			continue;
		}
		flows_sample_edge(flows, i);
		for (uint32_t flow = flows->firsts[i]; flow < flows->firsts[i + 1]; flow++) {
			packets += flows->samples[flow].sent;
			losing += flows->samples[flow].lost > 0;
		}
	}
	if (measure == MEASURE_LARGE_LOSS)
		return LARGE_BACKGROUND_RATE;
	if (measure == MEASURE_LOSS && flows->has_history)
		return MAX(background_of(losing, packets), find_lasting_background(flows));
	return background_of(losing, packets);
}
