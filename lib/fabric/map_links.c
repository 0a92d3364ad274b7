/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fabric/map_draft.h"

/* Follows each route over the switches, and makes links of its steps. */

/* A link with one flow is not believed between switches whose links have this many on average. */
#define USUAL_FLOWS_MIN 8

struct linker {
	struct map_builder *draft;
	struct tally ends;  /* numbers each (from, to), and counts the links between them */
	struct tally links; /* numbers each (ends, interface), and counts its flows */
	uint32_t *any_link; /* by ends */
	size_t any_count;
	uint32_t *link_of; /* by interface, to spare most hops both tallies */
};

static inline uint32_t
behind(const struct map_builder *draft, const struct map_hop *hop)
{
	return hop->address != MAP_NONE ? draft->addresses[hop->address].behind : MAP_NONE;
}

static void
spoil(struct fabric_map *map, const struct map_pair *pair, struct map_route *route)
{
	struct map_hop *hops = draft_hops(map, route);

	for (unsigned int i = 0; i < route->hop_count; i++)
		hops[i] = (struct map_hop){MAP_NONE, MAP_NONE, MAP_NONE};
	hops[0].at = map->ports[pair->sender].leaf;
	if (route->whole && route->hop_count > 1)
		hops[route->hop_count - 1].at = map->ports[pair->receiver].leaf;
	route->whole &= route->hop_count > 1;
	route->spoiled = true;
}

/* Gives each hop its switch, and returns whether that agrees with the rest of the map. */
static bool
place_hops(const struct map_builder *draft, const struct map_pair *pair, struct map_route *route)
{
	const struct fabric_map *map = draft->map;
	uint32_t near = map->ports[pair->sender].leaf, far = map->ports[pair->receiver].leaf;
	struct map_hop *hops = draft_hops(map, route);

	if (route->hop_count == 0) {
		/* Between two leaves of one segment, or not traced: only the start is known. */
		route->hop_count = near != MAP_NONE;
		route->whole = near == MAP_NONE ? route->whole : near == far;
		hops[0] = (struct map_hop){MAP_NONE, near, MAP_NONE};
		return true;
	}
	hops[0].at = near;
	if (route->hop_count == 1) {
		route->whole |= near == far && near != MAP_NONE;
		return !route->whole || near == far;
	}

	unsigned int last = route->hop_count - 1;

	for (unsigned int i = 1; i <= last; i++)
		if (hops[i].address != MAP_NONE)
			hops[i].at = draft->addresses[hops[i].address].owner;
	if (route->whole) {
		if (hops[last].at != MAP_NONE && hops[last].at != far)
			return false;
		hops[last].at = far;
	}
	for (unsigned int i = last; i > 0; i--) {
		uint32_t before = behind(draft, &hops[i]);

		if (hops[i - 1].at == MAP_NONE)
			hops[i - 1].at = before;
		else if (before != MAP_NONE && before != hops[i - 1].at)
			return false;
		for (unsigned int later = i; later <= last && hops[i - 1].at != MAP_NONE; later++)
			if (hops[later].at == hops[i - 1].at)
				return false;
	}
	route->whole |= far != MAP_NONE && hops[last].at == far;
	return true;
}

static uint32_t
cross(struct linker *linker, uint32_t from, uint32_t to, uint32_t interface)
{
	uint32_t ends = tally_add(&linker->ends, from, to, 0), before = linker->links.count;
	uint32_t link = tally_add(&linker->links, ends, interface, 1);

	if (ends == linker->any_count)
		*APPEND(linker->any_link, linker->any_count) = link;
	linker->ends.entries[ends].count += link == before;
	return link;
}

/* The steps that end at a known interface. Returns whether the route has no others. */
static bool
cross_interfaces(struct linker *linker, const struct map_route *route)
{
	struct map_hop *hops = draft_hops(linker->draft->map, route);
	bool complete = route->whole;

	for (unsigned int i = 1; i < route->hop_count; i++) {
		if (behind(linker->draft, &hops[i]) == MAP_NONE || hops[i].at == MAP_NONE) {
			complete = false;
			continue;
		}

		uint32_t *link = &linker->link_of[hops[i].address];

		if (*link == MAP_NONE)
			*link = cross(linker, hops[i - 1].at, hops[i].at, hops[i].address);
		else /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): cross() added it */
			linker->links.entries[*link].count++;
		hops[i].link = *link;
	}
	return complete;
}

/* Parts of one switch would make several links of one cable. */
static bool
are_whole(const struct linker *linker, uint32_t from, uint32_t to)
{
	const struct draft_switch *switches = linker->draft->switches;

	return from != MAP_NONE && to != MAP_NONE && !switches[from].unjoined &&
	       !switches[to].unjoined;
}

/* The steps that end at a loopback or a silent switch, which have one link for all cables. */
static void
cross_loopbacks(struct linker *linker, const struct map_route *route)
{
	struct map_hop *hops = draft_hops(linker->draft->map, route);

	for (unsigned int i = 1; i < route->hop_count; i++) {
		uint32_t from = hops[i - 1].at, to = hops[i].at;

		if (hops[i].link != MAP_NONE || !are_whole(linker, from, to) ||
		    (hops[i].address == MAP_NONE && !linker->draft->switches[to].silent))
			continue;

		uint32_t ends = tally_find(&linker->ends, from, to);

		if (ends == MAP_NONE || linker->links.entries[linker->any_link[ends]].b == MAP_NONE)
			hops[i].link = cross(linker, from, to, MAP_NONE);
	}
}

/* By switch: whether it has parallel links, so that one more may be there though not yet seen. */
static bool *
find_bundles(const struct linker *linker)
{
	size_t count = linker->draft->switch_count;
	g_autofree int64_t *balance = g_new0(int64_t, count + 1);
	bool *bundled = g_new0(bool, count + 1);

	for (size_t i = 0; i < linker->ends.count; i++) {
		const struct tally_entry *ends = &linker->ends.entries[i];

		balance[ends->a] += ends->count > 1 ? 3 : -1;
		balance[ends->b] += ends->count > 1 ? 3 : -1;
	}
	for (size_t i = 0; i < count; i++)
		bundled[i] = balance[i] > 0;
	return bundled;
}

/* The link from one switch to the next, if there is no choice. */
static uint32_t
cross_only_link(struct linker *linker, const bool *bundled, uint32_t from, uint32_t to)
{
	uint32_t ends =
		are_whole(linker, from, to) ? tally_find(&linker->ends, from, to) : MAP_NONE;

	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): these ends have a link */
	if (ends == MAP_NONE || linker->ends.entries[ends].count > 1)
		return MAP_NONE;

	struct tally_entry *link = &linker->links.entries[linker->any_link[ends]];

	if (link->b != MAP_NONE &&
	    (bundled[from] || bundled[to] || tally_get(&linker->ends, to, from) > 1))
		return MAP_NONE;
	link->count++;
	return linker->any_link[ends];
}

/* The steps that end at a gap, and the last step of a route that stops short. */
static void
cross_gaps(struct linker *linker, const bool *bundled, const struct map_pair *pair,
	   struct map_route *route)
{
	const struct fabric_map *map = linker->draft->map;
	struct map_hop *hops = draft_hops(map, route);
	uint32_t far = map->ports[pair->receiver].leaf;

	if (!route->whole && route->hop_count > 1) {
		struct map_hop *last = &hops[route->hop_count - 1];

		if (tally_get(&linker->ends, last->at, far) > 0) {
			last[1].at = far;
			route->hop_count++;
			route->whole = true;
		}
	}
	for (unsigned int i = 1; i < route->hop_count; i++)
		if (hops[i].link == MAP_NONE)
			hops[i].link = cross_only_link(linker, bundled, hops[i - 1].at, hops[i].at);
}

struct load {
	uint64_t flows, links;
};

static bool
is_busy(const struct load *load)
{
	return load->flows >= USUAL_FLOWS_MIN * load->links;
}

/* Spoils each route that is alone on a link where many are due. Returns whether there was one. */
static bool
spoil_lone_routes(struct linker *linker)
{
	struct map_builder *draft = linker->draft;
	g_autofree struct load *loads = g_new0(struct load, draft->switch_count + 1);
	g_autofree bool *lone = g_new0(bool, linker->links.count + 1);
	bool any = false;

	for (size_t i = 0; i < linker->links.count; i++) {
		const struct tally_entry *link = &linker->links.entries[i];
		const struct tally_entry *ends = &linker->ends.entries[link->a];

		loads[ends->a].flows += link->count;
		loads[ends->a].links++;
		loads[ends->b].flows += link->count;
		loads[ends->b].links++;
	}
	for (size_t i = 0; i < linker->links.count; i++) {
		const struct tally_entry *link = &linker->links.entries[i];
		const struct tally_entry *ends = &linker->ends.entries[link->a];
		bool from = is_busy(&loads[ends->a]), to = is_busy(&loads[ends->b]);

		lone[i] = link->count == 1 && from && (to || draft->switches[ends->b].unjoined);
		any |= lone[i];
	}
	if (!any)
		return false;
	FOR_EACH_ROUTE(draft->map, pair, route) {
		const struct map_hop *hops = draft_hops(draft->map, route);

		for (unsigned int i = 1; i < route->hop_count; i++)
			if (hops[i].link != MAP_NONE && lone[hops[i].link])
				spoil(draft->map, pair, route);
	}
	return true;
}

/* Each pass over the routes is costly, so the first call also places their hops. */
static void
link_routes(struct linker *linker, bool are_placed)
{
	struct fabric_map *map = linker->draft->map;
	g_autofree struct unfinished {
		const struct map_pair *pair;
		struct map_route *route;
	} *rest = NULL;
	size_t count = 0;

	linker->any_link = indexes_create(0);
	linker->link_of = indexes_create(map->address_count);
	FOR_EACH_ROUTE(map, pair, route) {
		if (!are_placed && !place_hops(linker->draft, pair, route))
			spoil(map, pair, route);
		if (!route->spoiled && !cross_interfaces(linker, route))
			*APPEND(rest, count) = (struct unfinished){pair, route};
	}
	for (size_t i = 0; i < count; i++)
		cross_loopbacks(linker, rest[i].route);

	g_autofree bool *bundled = find_bundles(linker);

	for (size_t i = 0; i < count; i++)
		cross_gaps(linker, bundled, rest[i].pair, rest[i].route);
}

static void
linker_free(struct linker *linker)
{
	tally_free(&linker->ends);
	tally_free(&linker->links);
	g_free(linker->any_link);
	g_free(linker->link_of);
	*linker = (struct linker){.draft = linker->draft};
}

static uint32_t
reverse_of(const struct linker *linker, const struct tally_entry *link)
{
	const struct tally_entry *ends = &linker->ends.entries[link->a];
	uint32_t back = tally_find(&linker->ends, ends->b, ends->a);

	if (back == MAP_NONE)
		return MAP_NONE;
	if (ends->count == 1 && linker->ends.entries[back].count == 1)
		return linker->any_link[back];

	uint32_t mate = link->b != MAP_NONE ? draft_mate(linker->draft, link->b) : MAP_NONE;

	return mate != MAP_NONE ? tally_find(&linker->links, back, mate) : MAP_NONE;
}

static void
list_links(const struct linker *linker)
{
	struct fabric_map *map = linker->draft->map;

	for (size_t i = 0; i < linker->links.count; i++) {
		const struct tally_entry *found = &linker->links.entries[i];
		struct map_link *link = APPEND(map->links, map->link_count);

		link->from = linker->ends.entries[found->a].a;
		link->to = linker->ends.entries[found->a].b;
		link->reverse = reverse_of(linker, found);
		link->flows = found->count;
		if (found->b != MAP_NONE)
			link->to_address = map->addresses[found->b];
		map->coverage.links_covered += link->flows >= MAP_FLOWS_ENOUGH;
	}
	for (size_t i = 0; i < map->link_count; i++)
		if (map->links[i].reverse != MAP_NONE)
			map->links[i].from_address = map->links[map->links[i].reverse].to_address;
	map->coverage.links = map->link_count;
	for (size_t i = 0; i < linker->ends.count; i++) {
		const struct tally_entry *ends = &linker->ends.entries[i];
		uint32_t back = tally_find(&linker->ends, ends->b, ends->a);
		uint32_t seen = back != MAP_NONE ? linker->ends.entries[back].count : 0;

		/* A link without an address stands for all the cables that lie there. */
		if (seen == 0 || (seen < ends->count &&
				  ip_is_set(&map->links[linker->any_link[back]].to_address)))
			map->coverage.links += ends->count - seen;
	}
}

/* A cable runs both ways, so a spine with many links that lack their reverse is only a piece. */
static void
mark_pieces(const struct linker *linker)
{
	struct map_builder *draft = linker->draft;
	g_autofree int64_t *balance = g_new0(int64_t, draft->switch_count + 1);

	for (size_t i = 0; i < linker->ends.count; i++) {
		const struct tally_entry *ends = &linker->ends.entries[i];
		int vote = tally_get(&linker->ends, ends->b, ends->a) == 0 ? 3 : -1;

		balance[ends->a] += vote;
		balance[ends->b] += vote;
	}
	for (size_t i = 0; i < draft->port_count; i++)
		if (draft->map->ports[i].leaf != MAP_NONE)
			balance[draft->map->ports[i].leaf] = 0;
	for (size_t i = 0; i < draft->map->link_count; i++) {
		const struct map_link *link = &draft->map->links[i];
		struct draft_switch *to = &draft->switches[link->to];

		to->unjoined |=
			balance[link->to] > 0 && ip_is_set(&link->to_address) && to->name == NULL;
	}
}

static void
count_routes(struct map_builder *draft)
{
	struct fabric_map *map = draft->map;

	map->coverage.routes = map->route_count;
	for (size_t r = 0; r < map->route_count; r++) {
		struct map_route *route = &map->routes[r];
		const struct map_hop *hops = draft_hops(map, route);
		bool known = route->whole && !route->spoiled && route->hop_count > 0;

		for (unsigned int i = 0; i < route->hop_count; i++) {
			known &= i == 0 ? hops[i].at != MAP_NONE : hops[i].link != MAP_NONE;
			if (hops[i].address != MAP_NONE)
				draft->addresses[hops[i].address].in_use = true;
		}
		route->known = known;
		map->coverage.routes_known += known;
		map->coverage.routes_spoiled += route->spoiled;
	}
}

void
draft_find_links(struct map_builder *draft)
{
	struct fabric_map *map = draft->map;
	struct linker linker = {.draft = draft};

	link_routes(&linker, false);
	if (spoil_lone_routes(&linker)) {
		linker_free(&linker);
		for (size_t i = 0; i < map->hop_count; i++)
			map->hops[i].link = MAP_NONE;
		link_routes(&linker, true);
	}
	list_links(&linker);
	mark_pieces(&linker);
	count_routes(draft);
	linker_free(&linker);
}
