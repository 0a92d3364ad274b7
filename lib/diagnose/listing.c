/* SPDX-License-Identifier: BSD-3-Clause */
/* Which places are listed as suspects. */
#include "diagnose/listing.h"

#include <math.h>

#include "base/disjoint_sets.h"

/* A place is listed if it loses so many packets, and gains so much over the background alone. */
#define LOST_TO_SUSPECT 2
#define GAIN_TO_SUSPECT 5.0
/* Unless one gains this much, none can be proven, and nobody is listed. */
#define GAIN_TO_SEARCH 13.0
#define FLOWS_OF_A_WIDE_OUTAGE 1000
/* A spine has so many flows that the least excess stands out. This is well under its limit. */
#define SPINE_LOSS_MIN 2e-4

/*
 * A cause costs the log of the number of places of its kind, which pays for saying which it is,
 * and something for how seldom that kind fails.
 */
#define PLACES_MIN 50
#define COST_FOR_EACH_CUT_PORT 1.0
static const double rarity[] = {
	[AT_PORT] = 2, [AT_UPLINKS] = 3, [AT_CUT] = 3,    [AT_SWITCH] = 5,    [AT_ISLAND] = 3,
	[AT_LINK] = 2, [AT_PAIR] = 4.5,  [AT_PATH] = 7.5, [AT_PORT_PATH] = 5,
};

/*
 * A cut is a set of ports that clean edges join, other than an island's largest. Where its leaves
 * are known, they are the suspects.
 */
static void
find_cuts(struct listing *listing)
{
	const struct evidence *evidence = listing->flows->inquiry->evidence;
	const struct layout *layout = listing->layout;
	size_t port_count = evidence->port_count;
	uint32_t *cuts = listing->lineup->cuts = g_new(uint32_t, port_count);
	uint32_t *sizes = listing->cut_sizes = g_new0(uint32_t, port_count);
	g_autofree uint32_t *largest = g_memdup2(layout->islands, port_count * sizeof(uint32_t));
	g_autofree bool *unplaced = g_new0(bool, port_count);
	bool any_unplaced = false;

	for (uint32_t port = 0; port < port_count; port++) {
		cuts[port] = port;
		any_unplaced |= layout->leaves[port] == MAP_NONE;
	}
	for (size_t i = 0; any_unplaced && i < evidence->edge_count; i++) {
		struct sample forward = flows_edge_total(listing->flows, i, FORWARD);
		struct sample backward = flows_edge_total(listing->flows, i, BACKWARD);

		if (forward.sent > 0 && forward.lost + backward.lost == 0)
			port_sets_join(cuts, evidence->edges[i].senders[FORWARD],
				       evidence->edges[i].senders[BACKWARD]);
	}
	for (uint32_t port = 0; port < port_count; port++) {
		uint32_t cut = cuts[port] = set_root(cuts, port);
		uint32_t *best = &largest[layout->islands[port]];

		unplaced[cut] |= layout->leaves[port] == MAP_NONE;
		if (++sizes[cut] > sizes[*best])
			*best = cut;
	}
	for (uint32_t port = 0; port < port_count; port++)
		if (sizes[cuts[port]] < 2 || !unplaced[cuts[port]] ||
		    cuts[port] == largest[layout->islands[port]])
			cuts[port] = EVIDENCE_NONE;
}

static uint32_t
add_suspect(struct listing *listing, struct place place, size_t places_of_kind)
{
	struct lineup *lineup = listing->lineup;

	*APPEND(lineup->places, listing->place_count) = place;
	*APPEND(lineup->suspects, lineup->count) = (struct suspect){
		.cost = log((double)MAX(places_of_kind, PLACES_MIN)) + rarity[place.kind] +
			(place.kind == AT_CUT
				 ? COST_FOR_EACH_CUT_PORT * listing->cut_sizes[place.at]
				 : 0),
		.twin = SUSPECT_NONE};
	return lineup->count - 1;
}

static bool
stands_out(struct listing *listing, struct total total)
{
	double gain;

	if (total.lost < LOST_TO_SUSPECT)
		return false;
	gain = gain_over_background(total.sent, total.lost, listing->background_rate);
	if (total.lost > LOST_TO_SUSPECT)
		listing->best_gain = MAX(listing->best_gain, gain);
	return gain > GAIN_TO_SUSPECT;
}

static guint
hash_place(gconstpointer key)
{
	const struct place *place = key;

	return ((place->at * 0x9e3779b1U + place->peer) * 0x9e3779b1U + place->path) * 64 +
	       place->kind * 4 + place->direction;
}

static gboolean
is_same_place(gconstpointer left, gconstpointer right)
{
	const struct place *a = left, *b = right;

	return a->kind == b->kind && a->at == b->at && a->peer == b->peer && a->path == b->path &&
	       a->direction == b->direction;
}

static uint32_t
list_sparse(struct listing *listing, struct place place, size_t places_of_kind)
{
	uint32_t number = find_sparse(listing, &place);

	if (number == SUSPECT_NONE) {
		number = add_suspect(listing, place, places_of_kind);
		g_hash_table_insert(listing->sparse, g_memdup2(&place, sizeof(place)),
				    GUINT_TO_POINTER(number + 1));
	}
	return number;
}

/*
 * One path of a port is a suspect if it is bad on four in five of the port's edges. A matrix does
 * not list the paths of a pair on which they are alike.
 */
static void
list_port_path(struct listing *listing, struct place place)
{
	struct flows *flows = listing->flows;
	uint32_t *tried = &listing->ports[place.at].paths_tried[place.direction - 1];
	size_t bad = 0, good = 0;

	if (*tried >> place.path & 1)
		return;
	*tried |= 1U << place.path;
	FOR_EACH_SIDE(side, flows->inquiry, place.at) {
		const struct edge_figures *figures = side->edge->figures;
		struct sample sample = {figures->completed > 0};

		flows_sample_edge(flows, side->edge - flows->inquiry->edges);
		if (figures->path_count > MAX(place.path, 1))
			sample = flow_sample(
				flows,
				flows->firsts[side->edge - flows->inquiry->edges] +
					DIRECTIONS * place.path +
					(place.direction == FAULT_OUT ? side->out : side->in));
		bad += sample.lost > 0;
		good += sample.lost == 0 && sample.sent > 0;
	}
	if (bad < 2 || 4 * good > bad)
		return;
	list_sparse(listing, place, 2 * flows->inquiry->evidence->port_count);
	listing->ports[place.at].has_paths = true;
}

static void
list_path(struct listing *listing, uint32_t flow)
{
	const struct flows *flows = listing->flows;
	struct place place = pair_of(flows, flow);
	uint32_t number;

	if (flow_edge(flows, flow)->figures->path_count <= 1)
		return;
	place.kind = AT_PATH;
	place.path = flow_path(flows, flow);
	number = list_sparse(listing, place, 2 * flows->inquiry->evidence->edge_count);
	add_crossing(&listing->lineup->suspects[number], flow_witness(flows, flow), 1);
	list_port_path(listing, port_path_of(flows, flow, FAULT_OUT));
	list_port_path(listing, port_path_of(flows, flow, FAULT_IN));
}

static void
add_to_slots(struct listing *listing, const uint32_t *slots, size_t count, double sent, double lost)
{
	for (size_t i = 0; i < count; i++) {
		listing->totals[slots[i]].sent += sent;
		listing->totals[slots[i]].lost += lost;
	}
}

/*
 * Following every route takes most of a diagnosis, and the totals only decide who is listed. The
 * harmonic mean of the flows' packets errs towards listing too many.
 */
static void
estimate_link_packets(struct listing *listing, double flows, double packets_per_flow)
{
	const struct fabric_map *map = listing->layout->map;

	for (uint32_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &map->links[i];
		double packets = MAX(link->flows, 1) * packets_per_flow *
				 MIN(flows / (double)map->route_count, 1);

		listing->totals[slot_of(listing, AT_LINK, i, 0)].sent = packets;
		if (map->switches[link->to].port_count == 0)
			listing->totals[slot_of(listing, AT_SWITCH, link->to, 0)].sent += packets;
	}
}

/* Also lists the bad flows that are not traced. */
static void
add_up_routes(struct listing *listing)
{
	const struct flows *flows = listing->flows;
	uint32_t slots[ROUTE_SLOTS_MAX];

	for (size_t i = 0; i < flows->inquiry->evidence->edge_count; i++)
		for (uint32_t flow = flows->firsts[i];
		     flows->surveys[i].sampled && flow < flows->firsts[i + 1]; flow++) {
			if (flow_sample(flows, flow).lost == 0)
				continue;
			for (size_t count = route_slots(listing, flow, slots); count-- > 0;) {
				listing->totals[slots[count]].lost += flow_sample(flows, flow).lost;
				listing->totals[slots[count]].bad_flows++;
			}
			if (!layout_is_traced(listing->layout, flow))
				*APPEND(listing->lineup->untraced,
					listing->lineup->untraced_count) = flow;
		}
}

/*
 * A dead spine of a large fabric would make suspects of every port and of all its bad flows. So
 * those flows accuse only the spine and its links.
 */
static void
find_wide_outages(struct listing *listing)
{
	const struct fabric_map *map = listing->layout->map;
	g_autofree uint32_t *all_flows = g_new0(uint32_t, map->switch_count);

	for (size_t i = 0; i < map->link_count; i++)
		all_flows[map->links[i].to] += map->links[i].flows;
	for (uint32_t at = 0; at < map->switch_count; at++)
		if (listing->totals[slot_of(listing, AT_SWITCH, at, 0)].bad_flows >
		    MAX(FLOWS_OF_A_WIDE_OUTAGE, 0.6 * all_flows[at]))
			*APPEND(listing->outages, listing->outage_count) =
				catchment_create(listing->layout, MAP_NONE, at, EVIDENCE_NONE);
}

static void
acquit_other_hops(struct listing *listing, uint32_t flow)
{
	const struct fabric_map *map = listing->layout->map;
	uint32_t slots[ROUTE_SLOTS_MAX];

	for (size_t count = route_slots(listing, flow, slots); count-- > 0;) {
		uint32_t slot = slots[count], first_link = listing->first_slots[AT_LINK];
		uint32_t from = slot >= first_link ? map->links[slot - first_link].from
						   : slot - listing->first_slots[AT_SWITCH];
		uint32_t to = slot >= first_link ? map->links[slot - first_link].to : from;
		bool accused = false;

		for (size_t i = 0; i < listing->outage_count; i++)
			accused |= listing->outages[i].at == from || listing->outages[i].at == to;
		listing->totals[slot].lost -= accused ? 0 : flow_sample(listing->flows, flow).lost;
	}
}

static bool
is_in_wide_outage(const struct listing *listing, uint32_t flow)
{
	for (size_t i = 0; i < listing->outage_count; i++)
		if (catchment_reaches(&listing->outages[i], flow))
			return true;
	return false;
}

/* A port, or any other place that holds whole edges, would have spared fewer of the paths. */
static bool
spares_paths(const struct flows *flows, size_t edge, enum direction way)
{
	return 4 * flows->surveys[edge].losing_flows[way] <
	       3 * flows->inquiry->edges[edge].figures->path_count;
}

/*
 * Without routes, a bad spine would make suspects of every port and pair beneath it, only for them
 * to end in one group. It shows in that the same few paths lose again and again: even loss would
 * strike a flow twice about half as often as the square of how often it strikes once.
 */
static void
find_scattered_loss(struct listing *listing)
{
	const struct flows *flows = listing->flows;
	const struct evidence *evidence = flows->inquiry->evidence;
	g_autofree struct island_flows {
		double all, losing, repeating;
	} *islands = g_new0(struct island_flows, evidence->port_count);

	for (size_t i = 0; flows->measure == MEASURE_LOSS && i < evidence->edge_count; i++) {
		const struct edge_survey *survey = &flows->surveys[i];
		struct island_flows *island =
			&islands[listing->layout->islands[evidence->edges[i].senders[FORWARD]]];

		island->all += flows->firsts[i + 1] - flows->firsts[i];
		for (int way = 0; way < DIRECTIONS; way++) {
			if (survey->losing_flows[way] == 0 || !spares_paths(flows, i, way) ||
			    layout_is_traced(listing->layout, flows->firsts[i] + way))
				continue;
			island->losing += survey->losing_flows[way];
			island->repeating += survey->repeating_flows[way];
		}
	}
	listing->scattered = g_new(bool, evidence->port_count);
	for (size_t i = 0; i < evidence->port_count; i++)
		listing->scattered[i] = islands[i].losing > FLOWS_OF_A_WIDE_OUTAGE &&
					islands[i].repeating * islands[i].all >
						2 * islands[i].losing * islands[i].losing;
}

/* Such a flow accuses only its own path. It still counts against any place that others accuse. */
static bool
is_scattered(const struct listing *listing, uint32_t flow)
{
	const struct flows *flows = listing->flows;

	return listing->scattered[listing->layout->islands[flow_sender(flows, flow)]] &&
	       spares_paths(flows, flows->edges[flow], flow_way(flow)) &&
	       !layout_is_traced(listing->layout, flow);
}

/* The flows of one direction of an edge that has failed. Lists those that stand out. */
static struct total
add_up_paths(struct listing *listing, size_t edge, enum direction way)
{
	const struct flows *flows = listing->flows;
	struct total total = {0};

	for (uint32_t flow = flows->firsts[edge] + way; flow < flows->firsts[edge + 1];
	     flow += DIRECTIONS) {
		struct sample sample = flow_sample(flows, flow);

		if (sample.lost > 0 && is_in_wide_outage(listing, flow)) {
			acquit_other_hops(listing, flow);
			continue;
		}
		total.sent += sample.sent;
		total.lost += sample.lost > 0 && is_scattered(listing, flow) ? 0 : sample.lost;
		if (stands_out(listing, (struct total){sample.sent, sample.lost}))
			list_path(listing, flow);
	}
	return total;
}

/* Also lists the pairs and paths that stand out. */
static void
add_up(struct listing *listing)
{
	const struct flows *flows = listing->flows;
	uint32_t slots[EDGE_SLOTS_MAX];
	double counted = 0, slowness = 0;

	add_up_routes(listing);
	find_wide_outages(listing);
	find_scattered_loss(listing);
	for (size_t i = 0; i < DIRECTIONS * flows->inquiry->evidence->edge_count; i++) {
		size_t edge = i / DIRECTIONS;
		uint32_t first = flows->firsts[edge] + flow_way(i);
		uint32_t paths = (flows->firsts[edge + 1] - flows->firsts[edge]) / DIRECTIONS;
		struct sample sum = flows_edge_total(flows, edge, flow_way(i));
		struct total total = sum.lost > 0 ? add_up_paths(listing, edge, flow_way(i))
						  : (struct total){sum.sent};
		double busy_paths = MIN(paths, sum.sent / PACKETS_PER_TRIPLET);

		counted += busy_paths;
		slowness += sum.sent > 0 ? busy_paths * busy_paths / sum.sent : 0;
		add_to_slots(listing, slots, edge_slots(listing, edge, flow_way(i), slots),
			     total.sent, total.lost);
		if (stands_out(listing, total)) {
			list_sparse(listing, pair_of(flows, first),
				    2 * flows->inquiry->evidence->edge_count);
			listing->ports[flow_sender(flows, first)].has_pairs = true;
		}
	}
	if (counted > 0)
		estimate_link_packets(listing, counted, counted / slowness);
}

/*
 * A leaf that loses nothing between its own ports is left to the suspects for its uplinks, and an
 * island with scattered loss to those for its paths.
 */
static bool
is_acquitted(const struct listing *listing, const struct place *place)
{
	const struct total *totals = listing->totals, *own;

	if (place->kind != AT_SWITCH)
		return place->kind == AT_ISLAND && listing->scattered[place->at];
	own = &totals[slot_of(listing, AT_SWITCH, place->at, 0)];
	if (!listing->layout->has_ports[place->at])
		return own->lost < SPINE_LOSS_MIN * own->sent;
	return own->lost <= totals[slot_of(listing, AT_UPLINKS, place->at, FAULT_IN)].lost +
				    totals[slot_of(listing, AT_UPLINKS, place->at, FAULT_OUT)].lost;
}

static void
list_dense(struct listing *listing)
{
	for (enum place_kind kind = 0; kind < DENSE_KINDS; kind++) {
		uint32_t first = listing->first_slots[kind];
		uint32_t count = listing->first_slots[kind + 1] - first;

		for (uint32_t i = 0; i < count; i++) {
			struct place place = {kind, i,
					      .direction = kind == AT_LINK ? FAULT_OUT : 0};

			if (is_directed(kind))
				place = (struct place){kind, i / 2,
						       .direction = i % 2 ? FAULT_OUT : FAULT_IN};
			listing->slot_suspects[first + i] =
				!is_acquitted(listing, &place) &&
						stands_out(listing, listing->totals[first + i])
					? add_suspect(listing, place, kind == AT_ISLAND ? 1 : count)
					: SUSPECT_NONE;
		}
	}
}

static uint32_t
twin_of(const struct listing *listing, struct place place)
{
	uint32_t reverse;

	if (is_directed(place.kind))
		return listing->slot_suspects[slot_of(listing, place.kind, place.at,
						      place.direction ^ FAULT_BOTH)];
	switch (place.kind) {
	case AT_LINK:
		reverse = listing->layout->map->links[place.at].reverse;
		return reverse != MAP_NONE
			       ? listing->slot_suspects[slot_of(listing, AT_LINK, reverse, 0)]
			       : SUSPECT_NONE;
	case AT_PAIR:
	case AT_PATH:
		return find_sparse(listing, &(struct place){place.kind, place.peer, place.at,
							    place.path, FAULT_OUT});
	case AT_PORT_PATH:
		place.direction ^= FAULT_BOTH;
		return find_sparse(listing, &place);
	default:
		return SUSPECT_NONE;
	}
}

void
lineup_create(struct lineup *lineup, const struct layout *layout, enum measure measure,
	      double background_rate)
{
	const struct evidence *evidence = layout->flows->inquiry->evidence;
	const size_t counts[DENSE_KINDS] = {
		[AT_PORT] = 2 * evidence->port_count, [AT_UPLINKS] = 2 * layout->map->switch_count,
		[AT_CUT] = 2 * evidence->port_count,  [AT_SWITCH] = layout->map->switch_count,
		[AT_ISLAND] = evidence->port_count,   [AT_LINK] = layout->map->link_count};
	struct listing listing = {
		layout,
		layout->flows,
		lineup,
		background_rate,
		.sparse = g_hash_table_new_full(hash_place, is_same_place, g_free, NULL),
		.ports = g_new0(struct port_listing, evidence->port_count)};

	*lineup = (struct lineup){layout};
	for (enum place_kind kind = 0; kind < DENSE_KINDS; kind++)
		listing.first_slots[kind + 1] = listing.first_slots[kind] + counts[kind];
	listing.totals = g_new0(struct total, listing.first_slots[DENSE_KINDS]);
	listing.slot_suspects = g_new(uint32_t, listing.first_slots[DENSE_KINDS]);

	find_cuts(&listing);
	add_up(&listing);
	list_dense(&listing);
	while (listing.best_gain < GAIN_TO_SEARCH && lineup->count > 0)
		g_free(lineup->suspects[--lineup->count].crossings);
	if (lineup->count > 0)
		listing_collect(&listing);
	for (size_t i = 0; i < lineup->count; i++) {
		struct suspect *suspect = &lineup->suspects[i];

		suspect->least_rate = least_rate_at(lineup->places[i].kind, measure);
		suspect->twin = twin_of(&listing, lineup->places[i]);
		suspect->barred = !has_witnesses(layout->flows, &lineup->places[i], suspect);
		suspect->sure_count = suspect->crossing_count;
	}

	g_hash_table_unref(listing.sparse);
	g_free(listing.ports);
	while (listing.outage_count > 0)
		catchment_free(&listing.outages[--listing.outage_count]);
	g_free(listing.outages);
	g_free(listing.scattered);
	g_free(listing.cut_sizes);
	g_free(listing.slot_suspects);
	g_free(listing.totals);
}

void
lineup_free(struct lineup *lineup)
{
	for (size_t i = 0; i < lineup->count; i++)
		g_free(lineup->suspects[i].crossings);
	g_free(lineup->suspects);
	g_free(lineup->places);
	g_free(lineup->cuts);
	g_free(lineup->untraced);
}
