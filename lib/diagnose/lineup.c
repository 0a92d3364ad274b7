/* SPDX-License-Identifier: BSD-3-Clause */
#include "diagnose/lineup.h"

#include <math.h>

#include "base/vector.h"

#define DENSE_KINDS (AT_LINK + 1)
#define EDGE_SLOTS_MAX 9
#define ROUTE_SLOTS_MAX (2 * ROUTE_HOPS_MAX)

/* A place is listed if it loses so many packets, and gains so much over the background alone. */
#define LOST_TO_SUSPECT 2
#define GAIN_TO_SUSPECT 5.0
/* Unless one gains this much, none can be proven, and nobody is listed. */
#define GAIN_TO_SEARCH 13.0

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
 * A fabric has a million flows, and few are bad. So one pass adds up each dense place's samples in
 * its slot, and a second collects the flows of those that stand out.
 */
struct listing {
	const struct layout *layout;
	const struct flows *flows;
	struct lineup *lineup;
	double background_rate;
	size_t place_count;
	uint32_t first_slots[DENSE_KINDS + 1];
	struct total {
		double sent, lost;
	} * totals;
	uint32_t *slot_suspects;
	uint32_t *cut_sizes;
	GHashTable *sparse; /* from the other places to their suspects' numbers plus 1 */
	struct port_listing {
		uint32_t paths_tried[DIRECTIONS]; /* a bit for each, by direction less 1 */
		bool has_pairs, has_paths;
	} * ports;
	double best_gain;
};

static bool
is_directed(enum place_kind kind)
{
	return kind <= AT_CUT;
}

static uint32_t
slot_of(const struct listing *listing, enum place_kind kind, uint32_t at, unsigned int direction)
{
	return listing->first_slots[kind] +
	       (is_directed(kind) ? 2 * at + (direction == FAULT_OUT) : at);
}

/* The slots of the places that all of an edge's flows cross in one direction. */
static size_t
edge_slots(const struct listing *listing, uint32_t flow, uint32_t *slots)
{
	const uint32_t ends[] = {flow_receiver(listing->flows, flow),
				 flow_sender(listing->flows, flow)};
	const uint32_t *leaves = listing->layout->leaves, *cuts = listing->lineup->cuts;
	size_t count = 0;

	slots[count++] = slot_of(listing, AT_ISLAND, listing->layout->islands[ends[0]], 0);
	for (int end = 0; end < 2; end++) {
		unsigned int direction = end == 0 ? FAULT_IN : FAULT_OUT;
		uint32_t port = ends[end], peer = ends[!end];

		slots[count++] = slot_of(listing, AT_PORT, port, direction);
		if (leaves[port] != MAP_NONE && leaves[port] != leaves[peer])
			slots[count++] = slot_of(listing, AT_UPLINKS, leaves[port], direction);
		if (leaves[port] != MAP_NONE && (leaves[port] != leaves[peer] || end == 0))
			slots[count++] = slot_of(listing, AT_SWITCH, leaves[port], 0);
		if (cuts[port] != EVIDENCE_NONE && cuts[port] != cuts[peer])
			slots[count++] = slot_of(listing, AT_CUT, cuts[port], direction);
	}
	return count;
}

/* Those of the links on its route, and of the switches between its two leaves. */
static size_t
route_slots(const struct listing *listing, uint32_t flow, uint32_t *slots)
{
	const struct fabric_map *map = listing->layout->map;
	const struct map_route *route = layout_route(listing->layout, flow);
	const struct map_hop *hops;
	size_t count = 0;

	if (route == NULL || route->hop_count < 2)
		return 0;
	hops = map_hops_of(map, route);
	for (unsigned int i = 1; i < MIN(route->hop_count, ROUTE_HOPS_MAX); i++) {
		if (hops[i].link != MAP_NONE)
			slots[count++] = listing->first_slots[AT_LINK] + hops[i].link;
		if (hops[i].at != MAP_NONE && !listing->layout->has_ports[hops[i].at])
			slots[count++] = listing->first_slots[AT_SWITCH] + hops[i].at;
	}
	return count;
}

static struct sample
sample_for(const struct flows *flows, uint32_t flow)
{
	return flows->samples[flow_witness(flows, flow)];
}

static struct total
edge_total(const struct flows *flows, size_t edge, enum direction way)
{
	struct total total = {0};

	for (uint32_t flow = flows->firsts[edge] + way; flow < flows->firsts[edge + 1];
	     flow += DIRECTIONS) {
		total.sent += sample_for(flows, flow).sent;
		total.lost += sample_for(flows, flow).lost;
	}
	return total;
}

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
		struct total forward = edge_total(listing->flows, i, FORWARD);
		struct total backward = edge_total(listing->flows, i, BACKWARD);

		if (forward.sent > 0 && forward.lost + backward.lost == 0)
			port_sets_join(cuts, evidence->edges[i].senders[FORWARD],
				       evidence->edges[i].senders[BACKWARD]);
	}
	for (uint32_t port = 0; port < port_count; port++) {
		uint32_t cut = cuts[port] = port_set_find(cuts, port);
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
find_sparse(const struct listing *listing, const struct place *place)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(listing->sparse, place)) - 1;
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

static struct place
pair_of(const struct flows *flows, uint32_t flow)
{
	return (struct place){AT_PAIR, flow_sender(flows, flow), flow_receiver(flows, flow), 0,
			      FAULT_OUT};
}

static struct place
port_path_of(const struct flows *flows, uint32_t flow, unsigned int direction)
{
	return (struct place){
		AT_PORT_PATH,
		flow_sender(flows, direction == FAULT_OUT ? flow : flow_reverse(flow)), 0,
		flow_path(flows, flow), direction};
}

/*
 * One path of a port is a suspect if it is bad on four in five of the port's edges. A matrix does
 * not list the paths of a pair on which they are alike.
 */
static void
list_port_path(struct listing *listing, struct place place)
{
	const struct flows *flows = listing->flows;
	uint32_t *tried = &listing->ports[place.at].paths_tried[place.direction - 1];
	size_t bad = 0, good = 0;

	if (*tried >> place.path & 1)
		return;
	*tried |= 1U << place.path;
	FOR_EACH_SIDE(side, flows->inquiry, place.at) {
		const struct edge_figures *figures = side->edge->figures;
		struct sample sample = {figures->completed > 0};

		if (figures->path_count > MAX(place.path, 1))
			sample = sample_for(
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

/* A round trip's two flows come one after the other, and count once. */
static void
add_crossing(struct suspect *suspect, uint32_t flow, float chance)
{
	if (suspect->crossing_count == 0 ||
	    suspect->crossings[suspect->crossing_count - 1].flow != flow)
		*APPEND(suspect->crossings, suspect->crossing_count) =
			(struct crossing){flow, chance};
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

/* Also lists the pairs and paths that stand out, and the bad flows that are not traced. */
static void
add_up(struct listing *listing)
{
	const struct flows *flows = listing->flows;
	uint32_t slots[MAX(EDGE_SLOTS_MAX, ROUTE_SLOTS_MAX)];
	double counted = 0, slowness = 0;

	for (size_t i = 0; i < DIRECTIONS * flows->inquiry->evidence->edge_count; i++) {
		uint32_t first = flows->firsts[i / DIRECTIONS] + flow_way(i);
		struct total total = {0};

		for (uint32_t flow = first; flow < flows->firsts[i / DIRECTIONS + 1];
		     flow += DIRECTIONS) {
			struct sample sample = sample_for(flows, flow);

			total.sent += sample.sent;
			total.lost += sample.lost;
			counted += sample.sent > 0;
			slowness += sample.sent > 0 ? 1 / sample.sent : 0;
			if (sample.lost == 0)
				continue;
			add_to_slots(listing, slots, route_slots(listing, flow, slots), 0,
				     sample.lost);
			if (!layout_is_traced(listing->layout, flow))
				*APPEND(listing->lineup->untraced,
					listing->lineup->untraced_count) = flow;
			if (stands_out(listing, (struct total){sample.sent, sample.lost}))
				list_path(listing, flow);
		}
		add_to_slots(listing, slots, edge_slots(listing, first, slots), total.sent,
			     total.lost);
		if (stands_out(listing, total)) {
			list_sparse(listing, pair_of(flows, first),
				    2 * flows->inquiry->evidence->edge_count);
			listing->ports[flow_sender(flows, first)].has_pairs = true;
		}
	}
	if (counted > 0)
		estimate_link_packets(listing, counted, counted / slowness);
}

/* A leaf that loses nothing between its own ports is left to the suspects for its uplinks. */
static bool
is_only_uplinks(const struct listing *listing, const struct place *place)
{
	const struct total *totals = listing->totals;

	return place->kind == AT_SWITCH && listing->layout->has_ports[place->at] &&
	       totals[slot_of(listing, AT_SWITCH, place->at, 0)].lost <=
		       totals[slot_of(listing, AT_UPLINKS, place->at, FAULT_IN)].lost +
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
				!is_only_uplinks(listing, &place) &&
						stands_out(listing, listing->totals[first + i])
					? add_suspect(listing, place, kind == AT_ISLAND ? 1 : count)
					: SUSPECT_NONE;
		}
	}
}

/* Turns slots into the numbers of their suspects, and returns how many have one. */
static size_t
keep_suspects(const struct listing *listing, uint32_t *slots, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (listing->slot_suspects[slots[i]] != SUSPECT_NONE)
			slots[kept++] = listing->slot_suspects[slots[i]];
	return kept;
}

static void
collect_edge(struct listing *listing, size_t edge)
{
	const struct flows *flows = listing->flows;
	const uint32_t *ends = flows->inquiry->edges[edge].senders;
	bool has_paths = flows->inquiry->edges[edge].figures->path_count > 1 &&
			 (listing->ports[ends[FORWARD]].has_paths ||
			  listing->ports[ends[BACKWARD]].has_paths);
	uint32_t numbers[DIRECTIONS][EDGE_SLOTS_MAX + ROUTE_SLOTS_MAX + 3];
	size_t edge_counts[DIRECTIONS];

	for (int way = 0; way < DIRECTIONS; way++) {
		struct place pair = pair_of(flows, flows->firsts[edge] + way);
		size_t count = edge_slots(listing, flows->firsts[edge] + way, numbers[way]);

		count = keep_suspects(listing, numbers[way], count);
		if (listing->ports[pair.at].has_pairs &&
		    (numbers[way][count] = find_sparse(listing, &pair)) != SUSPECT_NONE)
			count++;
		edge_counts[way] = count;
	}
	for (uint32_t flow = flows->firsts[edge]; flow < flows->firsts[edge + 1]; flow++) {
		uint32_t *own = numbers[flow_way(flow)];
		size_t count = edge_counts[flow_way(flow)];

		if (sample_for(flows, flow).sent == 0)
			continue;
		count += keep_suspects(listing, own + count,
				       route_slots(listing, flow, own + count));
		for (unsigned int direction = FAULT_IN; has_paths && direction <= FAULT_OUT;
		     direction++) {
			struct place place = port_path_of(flows, flow, direction);

			own[count] = find_sparse(listing, &place);
			count += own[count] != SUSPECT_NONE;
		}
		while (count-- > 0)
			add_crossing(&listing->lineup->suspects[own[count]],
				     flow_witness(flows, flow), 1);
	}
}

struct catchment
lineup_catchment(const struct lineup *lineup, uint32_t suspect)
{
	const struct layout *layout = lineup->layout;
	const struct place *place = &lineup->places[suspect];
	uint32_t flow = lineup->suspects[suspect].crossings[0].flow;
	uint32_t island = layout->islands[flow_sender(layout->flows, flow)];

	if (place->kind == AT_LINK)
		return catchment_create(layout, place->at, MAP_NONE, island);
	if (place->kind == AT_SWITCH && layout->map->switches[place->at].port_count == 0)
		return catchment_create(layout, MAP_NONE, place->at, island);
	return (struct catchment){0};
}

/* A clean flow that is not traced says too little to be worth adding. */
void
lineup_add_unsure(void *context, uint32_t number)
{
	struct lineup *lineup = context;
	const struct layout *layout = lineup->layout;
	struct suspect *suspect = &lineup->suspects[number];
	struct catchment catchment = lineup_catchment(lineup, number);

	for (size_t i = 0; catchment.shares != NULL && i < lineup->untraced_count; i++) {
		float chance = catchment_chance(&catchment, lineup->untraced[i]);

		if (chance > 0)
			add_crossing(suspect, flow_witness(layout->flows, lineup->untraced[i]),
				     chance);
	}
	catchment_free(&catchment);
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

/* With another peer than the one in this pair of ports. */
static bool
fails_the_other_way(const struct flows *flows, const struct place *place, const uint32_t *pair)
{
	FOR_EACH_SIDE(side, flows->inquiry, place->at)
		if (side->peer != pair[FORWARD] && side->peer != pair[BACKWARD] &&
		    side->edge->symptoms
				    .ways[place->direction == FAULT_IN ? side->out : side->in] ==
			    SYMPTOM_DEAD &&
		    !side->edge->excused)
			return true;
	return false;
}

/*
 * A place is a cause only on the word of witnesses that have nothing else in common: two pairs of
 * ports, which for a switch or more share no port. A port's own fault shows on all its edges, so
 * half must show it; one that got no answer shows nothing.
 */
static bool
has_witnesses(const struct flows *flows, const struct place *place, const struct suspect *suspect)
{
	const struct judged_edge *last = NULL, *last_bad = NULL;
	uint32_t common[DIRECTIONS] = {0};
	size_t edges = 0, bad_edges = 0, in_common = 0;

	for (size_t i = 0; i < suspect->crossing_count; i++) {
		const struct judged_edge *edge = flow_edge(flows, suspect->crossings[i].flow);

		edges += edge != last;
		last = edge;
		if (flows->samples[suspect->crossings[i].flow].lost == 0 || edge == last_bad)
			continue;
		for (int end = 0; end < DIRECTIONS; end++)
			if (last_bad == NULL)
				common[end] = edge->senders[end];
			else if (common[end] != edge->senders[FORWARD] &&
				 common[end] != edge->senders[BACKWARD])
				common[end] = EVIDENCE_NONE;
		bad_edges++;
		last_bad = edge;
	}
	for (int end = 0; end < DIRECTIONS; end++)
		in_common += common[end] != EVIDENCE_NONE;

	switch (place->kind) {
	case AT_PAIR:
	case AT_PATH:
		return true;
	case AT_LINK:
	case AT_PORT_PATH:
		return in_common < 2;
	case AT_PORT:
		FOR_EACH_SIDE(side, flows->inquiry, place->at)
			edges += !side->edge->excused && side->edge->symptoms.unanswered &&
				 side->edge->figures->sent == 0;
		return 2 * bad_edges >= edges &&
		       (in_common < 2 || fails_the_other_way(flows, place, common));
	default:
		return in_common == 0;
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
	for (size_t i = 0; lineup->count > 0 && i < evidence->edge_count; i++)
		collect_edge(&listing, i);
	for (size_t i = 0; i < lineup->count; i++) {
		struct suspect *suspect = &lineup->suspects[i];

		suspect->least_rate = least_rate_at(lineup->places[i].kind, measure);
		suspect->twin = twin_of(&listing, lineup->places[i]);
		suspect->barred = !has_witnesses(layout->flows, &lineup->places[i], suspect);
		suspect->sure_count = suspect->crossing_count;
	}

	g_hash_table_unref(listing.sparse);
	g_free(listing.ports);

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
