/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Searches the shortest span first, where a gross fault is plain at once. Its flows are then spent,
 * and the longer spans add up what the others show.
 */
#include "base/vector.h"
#include "diagnose/blame.h"
#include "diagnose/cause.h"

/* Which flows a place lies on, or may. It also knows of those that are spent. */
struct reach {
	const struct layout *layout;
	const struct place *place;
	const uint32_t *cuts;
	struct catchment catchment; /* for a link, or a switch above the leaves */
};

static bool
reaches(const struct reach *reach, uint32_t flow)
{
	const struct layout *layout = reach->layout;
	const struct place *place = reach->place;
	uint32_t sender = flow_sender(layout->flows, flow);
	uint32_t receiver = flow_receiver(layout->flows, flow);
	uint32_t near = place->direction == FAULT_IN ? receiver : sender;
	uint32_t far = place->direction == FAULT_IN ? sender : receiver;

	if (reach->catchment.shares != NULL)
		return catchment_reaches(&reach->catchment, flow);
	switch (place->kind) {
	case AT_UPLINKS:
		return layout->leaves[near] == place->at && layout->leaves[far] != place->at;
	case AT_SWITCH:
		return layout->leaves[near] == place->at || layout->leaves[far] == place->at;
	case AT_CUT:
		return reach->cuts[near] == place->at && reach->cuts[far] != place->at;
	case AT_ISLAND:
		return layout->islands[near] == place->at;
	case AT_PORT:
		return near == place->at;
	case AT_PAIR:
		return near == place->at && far == place->peer;
	default:
		return near == place->at && flow_path(layout->flows, flow) == place->path &&
		       (place->kind == AT_PORT_PATH || far == place->peer);
	}
}

/*
 * Whether a longer span tells better what an earlier finding was: it decides between rivals, or
 * shows the finding to be the part of a wider fault that happened to lose most. The last losses of
 * a fault that has just been mended are also too few to place, and while one begins or ends, the
 * hosts that report first or last stand out as faults of their own.
 */
static bool
supersedes(const struct cause *cause, const struct reach *reach, const struct finding *earlier)
{
	bool unsettles = cause->is_changing && cause->span == SPAN_20S;
	uint8_t *marks = cause->layout->flows->marks;
	bool faulty = cause->standing == CAUSE_FAULTY, narrow = earlier->place.kind >= AT_PAIR;
	double rate = faulty ? 0 : cause->lineup->suspects[cause->number].rate;
	double expected = earlier->fault.packets * MAX(cause->lost / cause->sent, rate);
	size_t covered = 0;

	if (earlier->absorbed || earlier->flows->len == 0)
		return false;
	if (earlier->measure != cause->measure) {
		/* A full queue drops packets now and then. */
		if (!faulty || !narrow || cause->kind != FAULT_SLOW ||
		    earlier->fault.kind != FAULT_LOSSY || reach->place->kind >= AT_PAIR)
			return false;
	} else if (unsettles) {
		if (reach->place->kind >= AT_PAIR)
			return false;
	} else if (!faulty || earlier->rivals->len == 0) {
		if (reach->place->kind >= AT_PAIR ||
		    (!faulty &&
		     ((!narrow && earlier->rivals->len == 0) || cause->span != SPAN_20S)) ||
		    earlier->fault.lost > 3 * expected + 2 * LOST_PACKETS_TO_JUDGE)
			return false;
	}
	for (guint i = 0; i < earlier->flows->len; i++) {
		uint32_t flow = g_array_index(earlier->flows, uint32_t, i);
		bool reached = reaches(reach, flow) || (!faulty && marks[flow] & FLOW_UNSETTLED);

		marks[flow] |= !faulty && reached ? FLOW_UNSETTLED : 0;
		covered += reached;
	}
	return !faulty ? 2 * covered > earlier->flows->len
		       : 3 * covered > 2 * (size_t)earlier->flows->len;
}

/* An edge's own count of losses reaches further back than the shortest span. */
static bool
has_suffered(const struct flows *flows, const struct cause *cause, uint32_t flow)
{
	return flows->samples[flow].lost > 0 ||
	       (cause->measure == MEASURE_LOSS && flows->has_history &&
		flow_count(flows, flow, MEASURE_LOSS, SPAN_20S).lost > 0);
}

static void
mark_flow(struct flows *flows, const struct cause *cause, uint32_t flow, bool spent)
{
	struct judged_edge *edge = flow_edge(flows, flow);
	unsigned int marks = spent ? FLOW_SPENT : FLOW_WITH_RIVALS;
	bool round_trip;

	flows_sample_edge(flows, flows->edges[flow]);
	flows->surveys[flows->edges[flow]].marked = true;
	round_trip = flows->marks[flow] & FLOW_ROUND_TRIP;
	/* The shortest span may have only pieces of what is ending. The next must see it whole. */
	if (cause->standing == CAUSE_FAULTY)
		marks |= FLOW_AILING;
	else if (cause->span == SPAN_4S && !cause->is_new)
		marks = 0;
	flows->marks[flow] |= marks;
	if (round_trip)
		flows->marks[flow_reverse(flow)] |= marks;
	if (!has_suffered(flows, cause, flow) || cause->measure == MEASURE_LARGE_LOSS ||
	    (cause->measure == MEASURE_DELAY &&
	     edge->symptoms.ways[flow_way(flow)] != SYMPTOM_SLOW))
		return;
	edge->explained[flow_way(flow)] = true;
	edge->explained[!flow_way(flow)] |= round_trip;
}

static void
mark_flows(struct flows *flows, const struct cause *cause, const struct reach *reach, bool spent)
{
	const struct suspect *suspect = &cause->lineup->suspects[cause->number];

	for (size_t i = 0; i < suspect->crossing_count; i++)
		mark_flow(flows, cause, suspect->crossings[i].flow, spent);
	for (size_t i = 0; reach->place->kind < AT_PAIR && i < flows->idle_count; i++)
		if (reaches(reach, flows->idle[i]))
			mark_flow(flows, cause, flows->idle[i], spent);
	/* One that is not traced may cross it too, and must not come up later as a bad path. */
	for (size_t i = 0; reach->catchment.shares != NULL && i < cause->layout->untraced_count;
	     i++)
		if (catchment_chance(&reach->catchment, cause->layout->untraced[i]) > 0)
			mark_flow(flows, cause, cause->layout->untraced[i], spent);
}

static void
add_rivals(struct search *search, const struct cause *cause, struct finding *finding)
{
	g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(uint32_t));

	search_find_rivals(search, cause->number, numbers);
	for (guint i = 0; i < numbers->len; i++) {
		uint32_t number = g_array_index(numbers, uint32_t, i);
		struct place site = place_site(cause->layout, cause->lineup->places[number]);

		if (number == cause->lineup->suspects[cause->number].twin)
			finding->fault.directions = 0;
		else if (site_compare(&site, &finding->place) != 0)
			g_array_append_val(finding->rivals, site);
	}
}

static struct finding *
add_finding(struct findings *findings, struct search *search, const struct cause *cause)
{
	const struct suspect *suspect = &cause->lineup->suspects[cause->number];
	const struct place *place = &cause->lineup->places[cause->number];
	const struct flows *flows = findings->flows;
	struct finding *finding = finding_add(findings, place_site(findings->layout, *place),
					      cause->measure, cause->kind);

	finding->fault.packets = cause->sent;
	finding->fault.lost = cause->lost;
	finding->fault.flows = cause->flow_count;
	if (flows->has_history && cause->measure != MEASURE_DELAY)
		finding->fault.span_ns = span_lengths_ns[cause->steady_span];
	if (place->kind == AT_PATH || place->kind == AT_PORT_PATH)
		finding->fault.paths = 1U << place->path;
	for (size_t i = 0; i < suspect->crossing_count; i++) {
		uint32_t flow = suspect->crossings[i].flow;

		if (flows->samples[flow].lost > 0 ||
		    flow_count(flows, flow, cause->measure, cause->steady_span).lost > 0)
			g_array_append_val(finding->flows, flow);
	}
	for (uint32_t port = 0;
	     place->kind == AT_CUT && port < flows->inquiry->evidence->port_count; port++)
		if (cause->lineup->cuts[port] == place->at)
			g_array_append_val(finding->members, port);
	finding->scattered = cause->scattered;
	if (cause->scattered && place->kind == AT_PORT) {
		finding->place.kind = AT_CUT;
		finding->fault.scope = SCOPE_GROUP;
		g_array_append_val(finding->members, place->at);
	} else {
		add_rivals(search, cause, finding);
	}
	return finding;
}

/* Whether most of its loss is on the flows of a finding from a shorter span. */
static bool
repeats_a_finding(const struct cause *cause)
{
	const struct suspect *suspect = &cause->lineup->suspects[cause->number];
	const struct flows *flows = cause->layout->flows;
	double lost = 0, known = 0;

	for (size_t i = 0; i < suspect->sure_count; i++) {
		uint32_t flow = suspect->crossings[i].flow;

		lost += flows->samples[flow].lost;
		known += flows->marks[flow] & FLOW_DISPUTED ? flows->samples[flow].lost : 0;
	}
	return 3 * known > 2 * lost;
}

/* The findings of shorter spans and other measures. Without routes they can be many thousands. */
struct earlier {
	GArray *all;
	GArray **by_port; /* those with a flow that ends there; NULL for none */
	size_t port_count;
};

static struct earlier
earlier_create(const struct findings *findings)
{
	size_t port_count = findings->flows->inquiry->evidence->port_count;
	struct earlier earlier = {g_array_new(false, false, sizeof(guint)),
				  g_new0(GArray *, port_count), port_count};

	for (guint number = 0; number < findings->count; number++) {
		const struct finding *finding = &findings->all[number];

		g_array_append_val(earlier.all, number);
		for (guint i = 0; i < DIRECTIONS * finding->flows->len; i++) {
			uint32_t flow = g_array_index(finding->flows, uint32_t, i / DIRECTIONS);
			GArray **list = &earlier.by_port[flow_edge(findings->flows, flow)
								 ->senders[i % DIRECTIONS]];

			*list = *list ?: g_array_new(false, false, sizeof(guint));
			if ((*list)->len == 0 ||
			    g_array_index(*list, guint, (*list)->len - 1) != number)
				g_array_append_val(*list, number);
		}
	}
	return earlier;
}

static void
earlier_free(struct earlier *earlier)
{
	for (size_t port = 0; port < earlier->port_count; port++)
		g_clear_pointer(&earlier->by_port[port], g_array_unref);
	g_free(earlier->by_port);
	g_array_unref(earlier->all);
}

static bool
is_a_rival(const struct findings *findings, const struct cause *cause, const GArray *numbers)
{
	struct place site = place_site(findings->layout, cause->lineup->places[cause->number]);
	uint32_t twin = cause->lineup->suspects[cause->number].twin;
	bool both_ways = twin != SUSPECT_NONE && cause->lineup->suspects[twin].is_cause;

	for (guint n = 0; numbers != NULL && n < numbers->len; n++) {
		const struct finding *earlier = &findings->all[g_array_index(numbers, guint, n)];

		/* A switch and a whole cable are rivals by their flows, whatever the span. */
		if (both_ways && earlier->place.direction == 0)
			continue;
		for (guint i = 0; i < earlier->rivals->len; i++)
			if (site_compare(&site, &earlier->place) == 0 ||
			    site_compare(&site, &g_array_index(earlier->rivals, struct place, i)) ==
				    0)
				return true;
	}
	return false;
}

static void
take_cause(struct findings *findings, struct search *search, const struct cause *cause,
	   const struct earlier *earlier)
{
	const struct place *place = &cause->lineup->places[cause->number];
	struct reach reach = {cause->layout, place, cause->lineup->cuts,
			      lineup_catchment(cause->lineup, cause->number)};
	const GArray *numbers = place->kind == AT_PORT || place->kind >= AT_PAIR
					? earlier->by_port[place->at]
					: earlier->all;
	bool spent = true, is_new = cause->standing == CAUSE_FAULTY;

	/* A longer span also holds older faults, so it may only choose among a finding's rivals. */
	if (is_new && repeats_a_finding(cause) && !is_a_rival(findings, cause, numbers))
		is_new = false;
	else
		for (guint i = 0; numbers != NULL && i < numbers->len; i++) {
			struct finding *finding = &findings->all[g_array_index(numbers, guint, i)];

			finding->absorbed |= supersedes(cause, &reach, finding);
		}
	/* While a cause has rivals, its flows go on to the longer spans, which may decide. */
	if (is_new)
		spent = add_finding(findings, search, cause)->rivals->len == 0;
	mark_flows(findings->flows, cause, &reach, spent);
	catchment_free(&reach.catchment);
}

/* The other way of a place that is at fault, whether this span found that or a shorter one. */
static bool
has_faulty_twin(const struct findings *findings, const struct cause *cause)
{
	struct place site = place_site(findings->layout, cause->lineup->places[cause->number]);

	if (site.kind >= AT_PAIR && findings->count > FAULTS_MAX)
		return false;
	FOR_EACH(finding, findings->all, findings->count)
		if (finding->measure == cause->measure &&
		    site_compare(&finding->place, &site) == 0 &&
		    finding->fault.directions == (site.direction ^ FAULT_BOTH))
			return true;
	return false;
}

static void
search_span(struct findings *findings, enum measure measure, enum span span)
{
	struct flows *flows = findings->flows;
	double background_rate = flows_sample(flows, measure, span);
	struct earlier earlier;
	g_autofree bool *taken = NULL;
	struct search *search;
	struct lineup lineup;

	lineup_create(&lineup, findings->layout, measure, background_rate);
	if (lineup.count == 0) {
		lineup_free(&lineup);
		return;
	}
	search = search_run(flows->samples, flows->count, background_rate, lineup.suspects,
			    lineup.count, (struct unsure_source){lineup_add_unsure, &lineup});
	taken = g_new0(bool, lineup.count);
	earlier = earlier_create(findings);
	for (int twins = 0; twins <= 1; twins++)
		for (uint32_t number = 0; number < lineup.count; number++) {
			struct cause cause = {findings->layout, search,  &lineup,
					      number,           measure, span};

			if (!lineup.suspects[number].is_cause || taken[number] ||
			    (twins && !(cause.twin_is_faulty = has_faulty_twin(findings, &cause))))
				continue;
			cause_judge(&cause);
			taken[number] = cause.standing != CAUSE_TOLERATED;
			if (taken[number])
				take_cause(findings, search, &cause, &earlier);
		}
	earlier_free(&earlier);
	search_destroy(search);
	lineup_free(&lineup);
}

void
blame_causes(struct findings *findings, enum measure measure)
{
	struct flows *flows = findings->flows;
	enum span last = !flows->has_history        ? SPAN_4S
			 : measure == MEASURE_DELAY ? SPAN_20S
						    : SPANS - 1;

	if (!flows_may_fail(flows, measure, measure == MEASURE_LOSS ? last : SPAN_4S))
		return;
	for (enum span span = SPAN_4S; span <= last; span++)
		search_span(findings, measure, span);
	for (size_t flow = 0; flow < flows->count; flow++)
		flows->marks[flow] &= FLOW_AILING;
}

void
blame_ports_that_are_down(struct findings *findings)
{
	const struct inquiry *inquiry = findings->flows->inquiry;

	for (uint32_t port = 0; port < inquiry->evidence->port_count; port++) {
		struct finding *finding;

		if (inquiry->evidence->ports[port].outage[0] == '\0')
			continue;
		finding = finding_add(findings,
				      (struct place){AT_PORT, port, .direction = FAULT_BOTH},
				      MEASURE_LOSS, FAULT_DEAD);
		finding->fault.report = inquiry->evidence->ports[port].outage;
		FOR_EACH_SIDE(side, inquiry, port) {
			fault_count_edge(&finding->fault, side->edge);
			explain_wholly(side->edge);
		}
	}
}
