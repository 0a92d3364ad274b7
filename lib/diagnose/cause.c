/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/cause.h"

#include "base/vector.h"
#include "diagnose/binomial.h"
#include "diagnose/loss_ages.h"

/* By estimate, chance gives one of 16,000 links that lose 0.002% this gain once in thirty hours. */
#define GAIN_TO_PROVE 15.0
#define GAIN_TO_PROVE_TWIN 9.0

#define LINK_LOSS_MIN 0.0005
#define STRAY_RATE 4e-5
#define LARGE_PROBES_TO_JUDGE 3
#define DEAD_SHARE 0.9

/* G statistics, which chance passes once in 70 and once in 370 times. */
#define DIFFERS_G 6
#define PLAINLY_DIFFERS_G 9
#define MISSING_LOSSES_TO_MEND 6
/* The shortest span, and the time by which hosts' reports differ. */
#define CHANGING_DS 65
/* Under Linux's ICMP limit, a port's routes take about this long to be traced again. */
#define RETRACING_S 60

enum spread {
	SPREAD_UNKNOWN,
	SPREAD_EVEN,
	SPREAD_UNEVEN,
};

/* What a cause's flows have shown. */
struct history {
	bool own_only; /* flows that another cause lies on as well are left out */
	struct outcomes spans[SPANS];
	/* An edge's own counts end where its loss changed, so they are the first to show a repair.
	 */
	double latest_packets;
	bool loses_now;
	size_t flows, traced_flows, dead_flows;
	size_t losing_flows[SPANS];
	/* Of those that lose in the shortest span: */
	size_t triplet_flows;  /* they lose only whole triplets, but not all */
	size_t fresh_flows;    /* they lost nothing in the 16 s before */
	double singles[SPANS]; /* lost before the shortest span, and not as whole triplets */
	struct loss_ages own_ages, ages;
};

static const struct suspect *
suspect_of(const struct cause *cause)
{
	return &cause->lineup->suspects[cause->number];
}

static enum place_kind
place_kind_of(const struct cause *cause)
{
	return cause->lineup->places[cause->number].kind;
}

static bool
is_counted(const struct cause *cause, const struct history *history, uint32_t flow)
{
	return !history->own_only || !search_has_other_cause(cause->search, flow, cause->number);
}

static bool
is_dead(const struct flows *flows, uint32_t flow, struct sample latest)
{
	const struct edge_figures *figures = flow_edge(flows, flow)->figures;
	const struct path_figures *path = &figures->paths[flow_path(flows, flow)];

	if (figures->completed == 0 && latest.lost > 0 &&
	    edge_figures_show_outage(figures, flow_way(flow)))
		return true;
	/* A record of release 0.1.0 does not say which way each path lost its packets. */
	if (!flows->has_history && figures->path_count > 1 && path->sent > 0 &&
	    path->completed == 0 && latest.lost >= 10 * PACKETS_PER_TRIPLET)
		return true;
	return latest.lost > 0 && latest.lost >= DEAD_SHARE * latest.sent &&
	       (figures->path_count > 1 || figures->completed == 0);
}

/* The edge's loss is not taken for this flow's if most of it must be another's. */
static bool
loses_now(const struct judged_edge *edge, enum direction way, const struct sample samples[SPANS])
{
	float edge_lost = (float)edge->figures->lost[way];

	if (edge->symptoms.ways[way] == SYMPTOM_DEAD)
		return samples[SPAN_20S].lost > 0;
	return edge_lost > 0 &&
	       (samples[SPAN_4S].lost > 0 ||
		(samples[SPAN_20S].lost > 0 && edge_lost <= samples[SPAN_20S].lost + 1));
}

static struct history
read_history(const struct cause *cause, bool own_only)
{
	const struct flows *flows = cause->layout->flows;
	struct history history = {own_only};

	FOR_EACH(crossing, suspect_of(cause)->crossings, suspect_of(cause)->sure_count) {
		const struct judged_edge *edge = flow_edge(flows, crossing->flow);
		enum direction way = flow_way(crossing->flow);
		struct sample samples[SPANS];
		bool counted = is_counted(cause, &history, crossing->flow), dead;

		for (enum span span = 0; span < SPANS; span++)
			samples[span] = flow_count(flows, crossing->flow, cause->measure, span);
		if (cause->measure == MEASURE_LOSS && samples[SPANS - 1].lost > 0) {
			loss_ages_add(&history.ages, flow_loss_age_ds(flows, crossing->flow));
			if (counted)
				loss_ages_add(&history.own_ages,
					      flow_loss_age_ds(flows, crossing->flow));
		}
		if (!counted)
			continue;
		for (enum span span = 0; span < SPANS; span++) {
			history.spans[span].sent += samples[span].sent;
			history.spans[span].failed += samples[span].lost;
			history.losing_flows[span] += samples[span].lost > 0;
			history.singles[span] += fmodf(samples[span].lost - samples[SPAN_4S].lost,
						       PACKETS_PER_TRIPLET);
		}
		dead = is_dead(flows, crossing->flow, samples[SPAN_4S]);
		history.flows += samples[SPAN_4S].sent > 0;
		history.traced_flows += samples[SPAN_4S].sent > 0 &&
					layout_is_traced(cause->layout, crossing->flow);
		history.dead_flows += dead;
		history.latest_packets += PACKETS_PER_TRIPLET * (double)edge->figures->sent /
					  MAX(edge->figures->path_count, 1);
		history.fresh_flows += samples[SPAN_4S].lost > 0 &&
				       samples[SPAN_4S].lost == samples[SPAN_20S].lost &&
				       samples[SPAN_4S].sent < samples[SPAN_20S].sent;
		history.triplet_flows += samples[SPAN_4S].lost > 0 && !dead &&
					 fmodf(samples[SPAN_4S].lost, PACKETS_PER_TRIPLET) == 0;
		history.loses_now |= loses_now(edge, way, samples);
	}
	return history;
}

static bool
is_traced(const struct history *history)
{
	return 2 * history->traced_flows >= history->flows;
}

static struct outcomes
stretch_between(const struct history *history, enum span shorter, enum span longer)
{
	struct outcomes stretch = {history->spans[longer].sent - history->spans[shorter].sent,
				   history->spans[longer].failed - history->spans[shorter].failed};

	return (struct outcomes){MAX(stretch.sent, 0),
				 CLAMP(stretch.failed, 0, MAX(stretch.sent, 0))};
}

static double
least_lost(const struct cause *cause)
{
	/* A matrix sends only two on each path. */
	if (cause->measure == MEASURE_LARGE_LOSS && !cause->layout->flows->has_history)
		return LARGE_PROBES_TO_JUDGE - 1;
	if (cause->measure == MEASURE_LARGE_LOSS || cause->twin_is_faulty)
		return LARGE_PROBES_TO_JUDGE;
	/* A link has several witnesses, so no one burst can be all of its loss. */
	return LOST_PACKETS_TO_JUDGE -
	       (place_kind_of(cause) == AT_LINK && cause->measure == MEASURE_LOSS);
}

static enum span
find_steady_span(const struct cause *cause, const struct history *history)
{
	enum span span = SPAN_4S;

	while (span + 1 < SPANS && history->spans[span + 1].sent > history->spans[span].sent &&
	       g_statistic(history->spans[span], stretch_between(history, span, span + 1)) <
		       DIFFERS_G)
		span++;
	while (span < cause->span && history->spans[span].failed < least_lost(cause))
		span++;
	return span;
}

static bool
is_mended(const struct cause *cause, const struct history *history)
{
	const struct outcomes *spans = history->spans;
	/* One that loses packets now may follow a worse one, and is not mended for that. */
	enum span longest = spans[SPAN_4S].failed > 1 ? cause->span : SPANS - 1;

	/* A path that loses large probes gets one every second or two. */
	if (cause->measure != MEASURE_LOSS)
		return spans[SPAN_4S].failed == 0 ||
		       2 * failure_ratio(spans[SPAN_4S]) <
			       failure_ratio(stretch_between(history, SPAN_4S, SPAN_20S));
	if (cause->layout->flows->has_history &&
	    (loss_ages_are_one_burst(&history->own_ages,
				     history->losing_flows[MAX(cause->span, SPAN_20S)]) ||
	     loss_ages_show_an_end(&history->own_ages, history->losing_flows[cause->span] / 4) ||
	     (spans[SPAN_4S].failed <= 1 &&
	      loss_ages_show_an_end(&history->ages, history->ages.count / 4))))
		return true;
	for (enum span shorter = 0; shorter < longest; shorter++)
		for (enum span longer = shorter + 1; longer <= longest; longer++) {
			struct outcomes before = stretch_between(history, shorter, longer);

			if (4 * failure_ratio(spans[shorter]) < failure_ratio(before) &&
			    g_statistic(spans[shorter], before) > PLAINLY_DIFFERS_G)
				return true;
		}

	/* On so few flows, a few whole triplets are what is left of an outage. */
	if ((place_kind_of(cause) >= AT_PAIR || history->losing_flows[cause->span] < 3) &&
	    spans[SPAN_4S].failed == 0 && history->singles[cause->span] == 0)
		return true;
	/* One stray loss does not bring back what is long over. */
	if (spans[SPAN_45S].failed <= 1 &&
	    (place_kind_of(cause) >= AT_PAIR ||
	     spans[SPAN_180S].failed > 3 * MISSING_LOSSES_TO_MEND) &&
	    cause->layout->flows->has_history)
		return true;
	if (history->loses_now)
		return false;
	/* A short fault seems to have lasted while it passes from one span into the next. */
	if (spans[SPAN_20S].failed == 0 && loss_ages_are_one_spell(&history->own_ages))
		return true;
	/* A pause is no repair only for a faint fault that has lasted. */
	return spans[place_is_in_switches(place_kind_of(cause)) ? SPAN_45S : SPAN_20S].failed ==
		       0 ||
	       stretch_between(history, SPAN_45S, SPAN_180S).failed == 0 ||
	       history->latest_packets * cause->lost / cause->sent >= MISSING_LOSSES_TO_MEND;
}

/* Flows that lose everything tell neither way. */
static bool
loses_whole_triplets(const struct history *history)
{
	return 5 * history->triplet_flows >
	       4 * (history->losing_flows[SPAN_4S] - history->dead_flows);
}

/*
 * An outage that begins or ends fills a part of one stretch. Bursts do so in all: what they lose
 * and what they let pass both stay within a factor of two.
 */
static bool
comes_in_bursts(const struct history *history)
{
	double now = failure_ratio(history->spans[SPAN_4S]);

	for (enum span span = SPAN_4S; span < SPAN_45S; span++) {
		double ratio = failure_ratio(stretch_between(history, span, span + 1));

		if (ratio < now / 2 || ratio > MIN(2 * now, (1 + now) / 2))
			return false;
	}
	return true;
}

static bool
has_far_worse_twin(const struct cause *cause)
{
	const struct suspect *own = suspect_of(cause), *all = cause->lineup->suspects;

	return own->twin != SUSPECT_NONE && all[own->twin].is_cause &&
	       all[own->twin].rate > 2 * own->rate;
}

/*
 * Hosts report a second or so apart. While an outage begins or ends, those that are ahead stand out
 * as faults of their own. So they do behind any wider fault that is changing, and on the way back.
 */
static bool
is_in_flux(const struct cause *cause, const struct history *history)
{
	struct outcomes before = stretch_between(history, SPAN_4S, SPAN_20S);
	bool differs = g_statistic(history->spans[SPAN_4S], before) >= DIFFERS_G;
	size_t losing = history->losing_flows[SPAN_4S];

	if (cause->measure != MEASURE_LOSS || before.sent == 0)
		return false;
	if (differs && (!history->own_only || has_far_worse_twin(cause)))
		return true;
	/* As a short outage ends, its share of the shortest span passes through that of the next.
	 */
	return cause->kind != FAULT_DEAD && loses_whole_triplets(history) &&
	       (differs || 2 * losing > history->flows) && !comes_in_bursts(history);
}

/* The share of its packets that an edge lost in the 41 s before the shortest span. */
static double
earlier_loss_ratio(const struct flows *flows, const struct judged_edge *edge)
{
	size_t number = edge - flows->inquiry->edges;
	struct outcomes before = {0};

	for (uint32_t flow = flows->firsts[number]; flow < flows->firsts[number + 1]; flow++) {
		struct sample all = flow_count(flows, flow, MEASURE_LOSS, SPAN_45S);
		struct sample latest = flow_count(flows, flow, MEASURE_LOSS, SPAN_4S);

		before.sent += all.sent - latest.sent;
		before.failed += all.lost - latest.lost;
	}
	return failure_ratio(before);
}

/* Whether most other edges of one of a pair's ports lost about as much as it did, until lately. */
static bool
has_its_ports_past(const struct cause *cause)
{
	const struct flows *flows = cause->layout->flows;
	const struct judged_edge *own = flow_edge(flows, suspect_of(cause)->crossings[0].flow);
	double own_ratio = earlier_loss_ratio(flows, own);

	FOR_EACH(port, own->senders, DIRECTIONS) {
		size_t others = 0, alike = 0;

		FOR_EACH_SIDE(side, flows->inquiry, *port) {
			others += side->edge != own;
			alike += side->edge != own &&
				 3 * earlier_loss_ratio(flows, side->edge) > own_ratio;
		}
		if (2 * alike > others)
			return true;
	}
	return false;
}

/*
 * The hosts that report first have only some of a fault's flows, and those may fit another place.
 * So it must be older than the shortest span, by when all have reported. What its flows lost before
 * may be another fault's doing: an outage's, if it loses little; or on only some, if it loses much.
 */
static bool
is_too_new(const struct cause *cause, const struct history *history)
{
	enum span span = MAX(cause->steady_span, SPAN_20S);
	struct outcomes before = stretch_between(history, SPAN_4S, span);
	double lost = history->spans[SPAN_4S].failed,
	       losing = (double)history->losing_flows[SPAN_4S];
	/* Were it steady, the 16 s before would have spared only so many of those. */
	double spared = place_kind_of(cause) >= AT_PAIR
				? 0
				: losing * pow(1 - losing / (double)MAX(history->flows, 1), 4);

	if (cause->layout->map->link_count == 0 || lost == 0)
		return false;
	/* Flows on a new route have no past, and nor have those whose port refuses to send. */
	if (before.sent == 0)
		return cause->layout->flows->inquiry->evidence->is_young;
	/* An outage's first moment on a pair can follow its port's own outages. */
	if (place_kind_of(cause) == AT_PAIR && cause->kind == FAULT_LOSSY &&
	    loses_whole_triplets(history) && has_its_ports_past(cause))
		return true;
	if (cause->measure == MEASURE_LOSS && lost <= 2.5 * losing)
		before.failed = history->singles[span];
	else if (cause->measure == MEASURE_LOSS &&
		 (double)history->fresh_flows > losing / 4 + spared + 2 * sqrt(spared))
		return true;
	return before.failed < MAX(lost / 8, 2) + STRAY_RATE * before.sent;
}

/*
 * A port's or a pair's own loss falls evenly on the paths of each edge, and that of a bad link
 * further on does not. This is Pearson's test, allowing for packets that are lost three at a time.
 * Where no routes give the links their say, a third of the port's flows must also have lost
 * something.
 */
static enum spread
spread_of(const struct cause *cause, const struct history *history)
{
	const struct flows *flows = cause->layout->flows;
	const struct suspect *suspect = suspect_of(cause);
	double scatter = 0, freedom = 0, losing = 0, counted = 0;

	for (size_t i = 0; i < suspect->crossing_count;) {
		const struct judged_edge *edge = flow_edge(flows, suspect->crossings[i].flow);
		const struct edge_figures *figures = edge->figures;
		double burst = (double)(figures->lost[FORWARD] + figures->lost[BACKWARD]) /
			       (double)MAX(figures->sent - figures->completed, 1);
		struct sample samples[PATHS_MAX * DIRECTIONS];
		struct outcomes total = {0};
		size_t count = 0;

		for (; i < suspect->crossing_count &&
		       flow_edge(flows, suspect->crossings[i].flow) == edge;
		     i++) {
			samples[count] = flow_count(flows, suspect->crossings[i].flow, MEASURE_LOSS,
						    cause->steady_span);
			if (samples[count].sent == 0 ||
			    !is_counted(cause, history, suspect->crossings[i].flow))
				continue;
			total.sent += samples[count].sent;
			total.failed += samples[count].lost;
			losing += samples[count++].lost > 0;
		}
		counted += (double)count;
		freedom += total.failed > 0 ? (double)count - 1 : 0;
		while (total.failed > 0 && count-- > 0) {
			double mean = samples[count].sent * failure_ratio(total);

			scatter +=
				pow(samples[count].lost - mean, 2) /
				(mean * (CLAMP(burst, 1, PACKETS_PER_TRIPLET) + mean / RATE_SHAPE));
		}
	}
	if (scatter > freedom + 4 * sqrt(2 * freedom) + 1)
		return SPREAD_UNEVEN;
	return flows->has_history && !is_traced(history) && 3 * losing < counted ? SPREAD_UNKNOWN
										 : SPREAD_EVEN;
}

/* Faint loss all over a rail has no place, and its edges are listed as unexplained. */
static bool
are_most_edges_lossy(const struct cause *cause)
{
	size_t flows = 0, on_lossy_edges = 0;

	FOR_EACH(crossing, suspect_of(cause)->crossings, suspect_of(cause)->sure_count) {
		const enum symptom *ways =
			flow_edge(cause->layout->flows, crossing->flow)->symptoms.ways;

		flows++;
		on_lossy_edges += MAX(ways[FORWARD], ways[BACKWARD]) >= SYMPTOM_LOSSY;
	}
	return 2 * on_lossy_edges > flows;
}

static bool
is_over_limit(const struct cause *cause, const struct history *history)
{
	double max_loss = cause->layout->flows->inquiry->limits->max_loss;
	struct outcomes before = stretch_between(history, SPAN_4S, SPAN_20S);
	double allowed = LINK_LOSS_MIN * cause->sent;

	if (cause->measure != MEASURE_LOSS)
		return MIN(cause->lost / cause->sent, failure_ratio(history->spans[SPAN_4S])) >=
		       least_rate_at(place_kind_of(cause), cause->measure);
	/* A link is named unless it is plainly under its limit, since it loses so few packets. */
	if (place_is_in_switches(place_kind_of(cause)))
		return cause->lost >= allowed - 1.5 * sqrt(allowed);
	if (cause->lost <= max_loss * cause->sent && cause->kind != FAULT_DEAD)
		return false;
	/* Edges learn of a wider fault one by one, and the first look like bad pairs. */
	if (place_kind_of(cause) >= AT_PAIR)
		return before.sent == 0 || before.failed > 0;
	if (place_kind_of(cause) == AT_ISLAND)
		return are_most_edges_lossy(cause);
	return true;
}

/* Older faults can make a wide place fit a loss that a shorter span had enough of to place. */
static bool
was_passed_over(const struct cause *cause)
{
	enum place_kind kind = place_kind_of(cause);

	return kind != AT_PORT && kind < AT_LINK && cause->measure == MEASURE_LOSS &&
	       cause->steady_span < cause->span && cause->lost >= 6 * LOST_PACKETS_TO_JUDGE;
}

/* A few losses on one link, and a stray or two, fit its whole switch. A longer span will tell. */
static bool
is_too_wide_yet(const struct cause *cause)
{
	enum place_kind kind = place_kind_of(cause);

	return (kind == AT_UPLINKS || kind == AT_SWITCH) && cause->measure == MEASURE_LOSS &&
	       cause->layout->flows->has_history && cause->span < SPANS - 1 &&
	       cause->layout->map->link_count > 0 && suspect_of(cause)->gain < 4 * GAIN_TO_PROVE;
}

/* Triplets lost on a few flows may be a wider outage's first moment. A longer span will tell. */
static bool
is_too_narrow_yet(const struct cause *cause, const struct history *history)
{
	return cause->measure == MEASURE_LOSS && cause->span == SPAN_4S &&
	       cause->layout->flows->has_history && loses_whole_triplets(history) &&
	       2 * history->losing_flows[SPAN_4S] <= history->flows;
}

static bool
is_beside(const struct cause *cause, uint32_t other)
{
	const struct map_link *links = cause->layout->map->links;
	const struct map_link *link = &links[cause->lineup->places[cause->number].at];

	return other != MAP_NONE &&
	       (links[other].from == link->from || links[other].to == link->to);
}

static bool
have_routes_moved_beside(const struct cause *cause)
{
	const struct fabric_map *map = cause->layout->map;

	for (size_t number = 0; number < map->route_count; number++) {
		const struct map_route *route = &map->routes[number];

		if (!route->rerouted || route->steady_s >= RETRACING_S)
			continue;
		for (unsigned int i = 0; i < route->hop_count; i++)
			if (is_beside(cause, map_hops_of(map, route)[i].link))
				return true;
	}
	return false;
}

static bool
has_worse_link_beside(const struct cause *cause)
{
	const struct lineup *lineup = cause->lineup;

	for (size_t i = 0; i < lineup->count; i++)
		if (lineup->suspects[i].is_cause && lineup->places[i].kind == AT_LINK &&
		    lineup->suspects[i].rate > 1.5 * suspect_of(cause)->rate &&
		    is_beside(cause, lineup->places[i].at))
			return true;
	return false;
}

/*
 * A switch that gains or loses a way moves flows among all its others. Until they are traced again,
 * a sound link has the losses of those that left it for a bad one. They then fall on fewer of its
 * flows than chance would have it, or the bad link shows beside it.
 */
static bool
has_stale_routes(const struct cause *cause, const struct history *history)
{
	double flows = (double)history->flows;
	double losing = (double)history->losing_flows[cause->steady_span];

	if (place_kind_of(cause) != AT_LINK || cause->measure != MEASURE_LOSS ||
	    !cause->layout->map->has_new_routes || 2 * losing > flows)
		return false;
	return (losing < 0.75 * flows * -expm1(-cause->lost / flows) ||
		has_worse_link_beside(cause)) &&
	       have_routes_moved_beside(cause);
}

/* A route that is known only as far as a place may go on over a dead one, which no trace has seen.
 */
static bool
is_cleared_by_traced_flows(const struct cause *cause)
{
	struct outcomes traced = {0};

	if (!place_is_in_switches(place_kind_of(cause)) || cause->measure != MEASURE_LOSS)
		return false;
	FOR_EACH(crossing, suspect_of(cause)->crossings, suspect_of(cause)->sure_count) {
		struct sample sample = flow_count(cause->layout->flows, crossing->flow,
						  MEASURE_LOSS, cause->steady_span);

		if (!layout_is_traced(cause->layout, crossing->flow))
			continue;
		traced.sent += sample.sent;
		traced.failed += sample.lost;
	}
	return 20 * (traced.failed + 1) < traced.sent * cause->lost / cause->sent;
}

static void
judge_spread(struct cause *cause, const struct history *history)
{
	enum spread spread = spread_of(cause, history);

	cause->scattered = spread == SPREAD_UNEVEN && !is_traced(history);
	if (spread != SPREAD_EVEN && !cause->scattered)
		cause->standing = CAUSE_TOLERATED;
}

void
cause_judge(struct cause *cause)
{
	struct history history;
	bool mended;

	cause->standing = CAUSE_TOLERATED;
	if (suspect_of(cause)->gain < (cause->twin_is_faulty ? GAIN_TO_PROVE_TWIN : GAIN_TO_PROVE))
		return;
	history = read_history(cause, true);
	if (history.spans[cause->span].failed < least_lost(cause))
		history = read_history(cause, false);
	/* Much of what its flows lose is another cause's doing, and the rest may be as well. */
	if (!history.own_only &&
	    3 * suspect_of(cause)->rate < 2 * failure_ratio(history.spans[cause->span]))
		return;
	/* Delay and a low MTU hit every packet, so a pair's worse share is only a later report. */
	if (!history.own_only && cause->measure != MEASURE_LOSS && place_kind_of(cause) >= AT_PAIR)
		return;
	cause->steady_span = find_steady_span(cause, &history);
	cause->sent = history.spans[cause->steady_span].sent;
	cause->lost = history.spans[cause->steady_span].failed;
	cause->flow_count = history.flows;
	if (cause->measure == MEASURE_LOSS)
		cause->kind = 2 * history.dead_flows > history.flows ? FAULT_DEAD : FAULT_LOSSY;
	else
		cause->kind = cause->measure == MEASURE_DELAY ? FAULT_SLOW : FAULT_MTU;

	if (cause->lost < least_lost(cause) || is_too_wide_yet(cause))
		return;
	cause->scattered = is_cleared_by_traced_flows(cause);
	if (cause->scattered && place_kind_of(cause) == AT_LINK)
		return;
	mended = is_mended(cause, &history);
	cause->is_new = !mended && is_too_new(cause, &history);
	if (mended || cause->is_new || is_in_flux(cause, &history)) {
		cause->standing = CAUSE_PASSING;
		cause->is_changing = cause->measure != MEASURE_LOSS ||
				     loss_ages_latest_ds(&history.own_ages) < CHANGING_DS;
	} else if (has_stale_routes(cause, &history)) {
		cause->standing = CAUSE_PASSING;
	} else if (is_over_limit(cause, &history) && !was_passed_over(cause) &&
		   !is_too_narrow_yet(cause, &history)) {
		cause->standing = CAUSE_FAULTY;
	}
	if (cause->standing == CAUSE_FAULTY && cause->kind == FAULT_LOSSY &&
	    (place_kind_of(cause) == AT_PORT ||
	     (place_kind_of(cause) == AT_PAIR && is_traced(&history))))
		judge_spread(cause, &history);
}
