/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/clusters.h"
#include "fabric/map_draft.h"

/*
 * The switches above the leaves, one tier at a time. Addresses that lead to the same point-to-point
 * interface of the tier below are one switch. Those that only lead to the same loopback are not.
 */

#define SILENT_AFTER_ROUTES 4

/* The hop so many before the last, on the way down from the route's middle; else NULL. */
static inline const struct map_hop *
hop_at_depth(const struct fabric_map *map, const struct map_route *route, unsigned int depth)
{
	if (!route->whole || route->hop_count < 2 * depth + 3)
		return NULL;
	return &draft_hops(map, route)[route->hop_count - 1 - depth];
}

/* What two paths of one edge show, where they come down through the same switch. */
struct answering {
	uint32_t same_way;     /* they came from one address */
	uint32_t same_answer;  /* from two, and it answered from one */
	uint32_t other_answer; /* from two, and it answered from two */
	uint32_t entries;      /* addresses that it answers from */
};

/* Also marks the addresses at this depth that may be interfaces. */
static void
compare_paths(const struct map_builder *draft, const struct map_pair *pair, unsigned int depth,
	      struct answering *switches, bool *is_interface)
{
	struct {
		uint32_t before, address, owner;
	} seen[PATHS_MAX];
	unsigned int count = 0;

	for (unsigned int path = 0; path < MIN(pair->path_count, PATHS_MAX); path++) {
		const struct map_hop *hop =
			hop_at_depth(draft->map, map_route_of(draft->map, pair, path), depth);

		if (hop == NULL || hop->address == MAP_NONE)
			continue;

		const struct draft_address *address = &draft->addresses[hop->address];
		uint32_t owner = address->owner;

		if (owner == MAP_NONE)
			continue;
		if (!address->is_first_hop && !is_interface[hop->address]) {
			is_interface[hop->address] = true;
			switches[owner].entries++;
		}
		if (hop[-1].address == MAP_NONE)
			continue;
		/* The latest through that switch is sample enough. */
		for (unsigned int i = count; i-- > 0;) {
			if (seen[i].owner != owner)
				continue;
			if (seen[i].before == hop[-1].address)
				switches[owner].same_way++;
			else if (seen[i].address == hop->address)
				switches[owner].same_answer++;
			else
				switches[owner].other_answer++;
			break;
		}
		seen[count].before = hop[-1].address;
		seen[count].address = hop->address;
		seen[count++].owner = owner;
	}
}

/*
 * Which addresses at this depth are point-to-point interfaces. Over parallel links two paths may
 * well meet on one interface, but at most half the time. They always do if the switch answers from
 * a loopback, or from the interface that leads back to the sender, as Linux does by default.
 */
static bool *
find_interfaces(struct map_builder *draft, unsigned int depth)
{
	const struct fabric_map *map = draft->map;
	g_autofree struct answering *switches = g_new0(struct answering, draft->switch_count + 1);
	bool *is_interface = g_new0(bool, map->address_count + 1);

	for (size_t i = 0; i < map->pair_count; i++)
		compare_paths(draft, &map->pairs[i], depth, switches, is_interface);
	for (size_t i = 0; i < map->address_count; i++) {
		if (!is_interface[i])
			continue;

		uint32_t owner = draft->addresses[i].owner;
		const struct answering *seen = &switches[owner];

		draft->switches[owner].one_address |= seen->same_answer > 3 * seen->other_answer;
		is_interface[i] = !draft->switches[owner].one_address &&
				  (seen->entries > 1 || seen->same_way >= 8);
	}
	return is_interface;
}

/* The vertices are the addresses, then for each address the switch behind it. */
static void
join_tier(struct map_builder *draft, unsigned int depth, const bool *is_interface)
{
	const struct fabric_map *map = draft->map;
	size_t count = map->address_count;
	struct weighted_edges edges = {0};

	for (size_t i = 0; i < map->route_count; i++) {
		const struct map_hop *hop = hop_at_depth(map, &map->routes[i], depth);

		if (hop != NULL && hop->address != MAP_NONE && is_interface[hop->address] &&
		    draft_is_at_depth(draft, hop[-1].address, depth + 1) &&
		    draft->addresses[hop[-1].address].owner == MAP_NONE)
			weighted_edges_add(&edges, hop[-1].address, count + hop->address, 1);
	}

	struct clusters clusters = clusters_find(&edges, 2 * count);
	g_autofree uint32_t *switches = indexes_create(clusters.count);

	for (size_t i = 0; i < count; i++) {
		if (clusters.of[i] == MAP_NONE)
			continue;
		if (switches[clusters.of[i]] == MAP_NONE)
			switches[clusters.of[i]] = draft_add_switch(draft);
		draft->addresses[i].owner = switches[clusters.of[i]];
	}
	for (size_t i = 0; i < count; i++)
		if (clusters.of[count + i] != MAP_NONE)
			draft->addresses[i].behind = switches[clusters.of[count + i]];
	g_free(clusters.of);
	g_free(edges.all);
}

static inline uint32_t
switch_of_hop(const struct map_builder *draft, const struct map_pair *pair,
	      const struct map_hop *hops, unsigned int i)
{
	if (i == 0)
		return draft->map->ports[pair->sender].leaf;
	return hops[i].address != MAP_NONE ? draft->addresses[hops[i].address].owner : MAP_NONE;
}

/* For each address, the switch from which routes come to it. */
static struct plurality *
find_sources(const struct map_builder *draft)
{
	const struct fabric_map *map = draft->map;
	/* Most addresses have one source, so the entry of the last vote spares a search. */
	g_autofree uint32_t *latest = indexes_create(map->address_count);
	struct tally votes = {0};

	FOR_EACH_ROUTE(map, pair, route) {
		const struct map_hop *hops = draft_hops(map, route);

		for (unsigned int i = 1; i < route->hop_count; i++) {
			uint32_t before = switch_of_hop(draft, pair, hops, i - 1);

			if (hops[i].address == MAP_NONE || before == MAP_NONE ||
			    (i > 1 && draft->switches[before].unjoined))
				continue;

			uint32_t *entry = &latest[hops[i].address];

			if (*entry < votes.count && votes.entries[*entry].b == before)
				votes.entries[*entry].count++;
			else
				*entry = tally_add(&votes, hops[i].address, before, 1);
		}
	}

	struct plurality *sources = tally_pluralities(&votes, map->address_count);

	tally_free(&votes);
	return sources;
}

static bool
has_one_source(const struct plurality *source)
{
	return source->total > 0 && 3 * (uint64_t)source->votes >= 2 * (uint64_t)source->total;
}

/* Notes what lies behind the interfaces on the way up, which join_tier() does not meet. */
static void
note_sources(struct map_builder *draft, const struct plurality *sources)
{
	for (size_t i = 0; i < draft->map->address_count; i++) {
		struct draft_address *address = &draft->addresses[i];

		if (address->behind == MAP_NONE && !address->is_first_hop &&
		    has_one_source(&sources[i]) &&
		    (address->owner == MAP_NONE || !draft->switches[address->owner].one_address))
			address->behind = sources[i].choice;
	}
}

static bool
has_unplaced_address(const struct map_builder *draft)
{
	for (size_t i = 0; i < draft->address_count; i++)
		if (draft->addresses[i].owner == MAP_NONE)
			return true;
	return false;
}

/*
 * An address that no route meets on its way down may still lead up to a known interface. Any other
 * is a switch of its own: a whole one if it is a loopback, which is entered from many sides.
 * Returns whether addresses remain further up.
 */
static bool
place_remaining_addresses(struct map_builder *draft, const struct plurality *sources,
			  unsigned int depth)
{
	bool further = false;
	const struct fabric_map *map = draft->map;
	g_autofree bool *remains = g_new0(bool, map->address_count + 1);
	struct tally votes = {0};

	for (size_t r = 0; r < map->route_count; r++) {
		const struct map_route *route = &map->routes[r];
		const struct map_hop *hops = draft_hops(map, route);

		for (unsigned int i = 1; i + route->whole < route->hop_count; i++) {
			uint32_t address = hops[i].address;

			if (address == MAP_NONE || draft->addresses[address].owner != MAP_NONE)
				continue;
			if (i > depth && (!route->whole || route->hop_count - 1 - i > depth)) {
				further = true;
				continue;
			}
			remains[address] = true;

			uint32_t next = i + 1 < route->hop_count ? hops[i + 1].address : MAP_NONE;

			if (next != MAP_NONE && draft->addresses[next].owner != MAP_NONE &&
			    draft->addresses[next].behind != MAP_NONE)
				tally_add(&votes, address, draft->addresses[next].behind, 1);
		}
	}

	g_autofree struct plurality *owners = tally_pluralities(&votes, map->address_count);

	for (size_t i = 0; i < map->address_count; i++) {
		if (!remains[i])
			continue;

		uint32_t owner = majority_of(&owners[i]);

		if (owner == MAP_NONE) {
			owner = draft_add_switch(draft);
			draft->switches[owner].unjoined =
				sources[i].total == 0 || has_one_source(&sources[i]);
		}
		draft->addresses[i].owner = owner;
	}
	tally_free(&votes);
	return further;
}

/*
 * The two ends of a /31 are the two directions of one cable. Other plans may give neighbouring
 * addresses to anything, so this only supplies a direction that is missing.
 */
static void
join_mates(struct map_builder *draft)
{
	const struct draft_address *addresses = draft->addresses;
	struct tally links = {0};

	for (size_t i = 0; i < draft->map->address_count; i++)
		if (addresses[i].owner != MAP_NONE && addresses[i].behind != MAP_NONE)
			tally_add(&links, addresses[i].behind, addresses[i].owner, 1);
	for (size_t i = 0; i < draft->map->address_count; i++) {
		const struct draft_address *near = &addresses[i];

		if (near->owner == MAP_NONE || near->behind == MAP_NONE ||
		    tally_get(&links, near->owner, near->behind) > 0)
			continue;

		uint32_t mate = draft_mate(draft, i);

		if (mate != MAP_NONE && addresses[mate].behind == near->owner &&
		    addresses[mate].owner != MAP_NONE &&
		    tally_get(&links, addresses[mate].owner, near->owner) == 0)
			draft_merge(draft, near->behind, addresses[mate].owner);
	}
	tally_free(&links);
	draft_settle(draft);
}

static bool
has_unexplained_interface(const struct map_builder *draft, const bool *is_interface)
{
	for (size_t i = 0; i < draft->address_count; i++)
		if (is_interface[i] && draft->addresses[i].behind == MAP_NONE)
			return true;
	return false;
}

/*
 * A silent switch lies behind each interface before which no hop ever answers. A leaf with only one
 * such interface has only one silent neighbour, so its own silent routes go through that.
 */
static void
add_silent_switches(struct map_builder *draft, const bool *is_interface)
{
	const struct fabric_map *map = draft->map;
	g_autofree uint32_t *gaps = g_new0(uint32_t, map->address_count + 1);
	g_autofree uint32_t *unexplained = g_new0(uint32_t, draft->switch_count + 1);
	g_autofree uint32_t *neighbour = indexes_create(draft->switch_count);
	struct draft_address *addresses = draft->addresses;

	for (size_t i = 0; i < map->route_count; i++) {
		const struct map_hop *hop = hop_at_depth(map, &map->routes[i], 0);

		if (hop != NULL && hop->address != MAP_NONE && hop[-1].address == MAP_NONE)
			gaps[hop->address]++;
	}
	for (size_t i = 0; i < map->address_count; i++) {
		if (!is_interface[i] || addresses[i].behind != MAP_NONE)
			continue;
		unexplained[addresses[i].owner]++;
		/* If the cable's other end has answered, those hops have only not been asked. */
		if (gaps[i] < SILENT_AFTER_ROUTES || draft_mate(draft, i) != MAP_NONE)
			continue;

		uint32_t silent = draft_add_switch(draft);

		neighbour[addresses[i].owner] = addresses[i].behind = silent;
		draft->switches[silent].silent = draft->switches[silent].unjoined = true;
	}
	FOR_EACH_ROUTE(map, pair, route) {
		const struct map_hop *hops = draft_hops(map, route);
		uint32_t near = map->ports[pair->sender].leaf,
			 far = map->ports[pair->receiver].leaf;

		if (route->whole && route->hop_count == 3 && near != MAP_NONE && far != MAP_NONE &&
		    unexplained[near] == 1 && unexplained[far] == 1 &&
		    neighbour[near] != MAP_NONE && neighbour[far] != MAP_NONE &&
		    hops[1].address == MAP_NONE && hops[2].address != MAP_NONE &&
		    addresses[hops[2].address].behind == neighbour[far])
			draft_merge(draft, neighbour[near], neighbour[far]);
	}
	draft_settle(draft);
}

void
draft_find_upper_tiers(struct map_builder *draft)
{
	g_autofree bool *on_leaves = find_interfaces(draft, 0);
	unsigned int longest = 0;

	for (size_t i = 0; i < draft->map->route_count; i++)
		longest = MAX(longest, draft->map->routes[i].hop_count);
	join_tier(draft, 0, on_leaves);
	for (unsigned int depth = 1; 2 * depth + 3 <= longest; depth++) {
		g_autofree bool *is_interface = find_interfaces(draft, depth);

		join_tier(draft, depth, is_interface);
	}
	for (unsigned int depth = 1;; depth++) {
		g_autofree struct plurality *sources = find_sources(draft);

		note_sources(draft, sources);
		if (!has_unplaced_address(draft) ||
		    !place_remaining_addresses(draft, sources, depth))
			break;
	}
	join_mates(draft);
	if (has_unexplained_interface(draft, on_leaves))
		add_silent_switches(draft, on_leaves);
}
