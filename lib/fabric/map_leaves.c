/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/clusters.h"
#include "fabric/map_draft.h"

/*
 * A port's cable ends at one switch. So its first hop and the last hops towards it are addresses of
 * that leaf, and ports that share such an address share the leaf.
 *
 * The graph's vertices are the ports, then the addresses, then for each address whatever lies
 * behind it.
 */

/* The routes towards a port from other leaves, and those whose last two hops have answered. */
struct arrivals {
	uint32_t routes, last_hops, spine_hops;
	bool sends_far;       /* it has such routes of its own */
	bool has_second_hops; /* they place it, for want of last hops */
};

struct search {
	struct map_builder *draft;
	struct weighted_edges edges;
	struct arrivals *ports;
	uint32_t *users;   /* by address: ports whose first hop it is */
	bool *is_last_hop; /* by address */
};

static uint32_t
address_vertex(const struct fabric_map *map, uint32_t address)
{
	return map->port_count + address;
}

static uint32_t
behind_vertex(const struct fabric_map *map, uint32_t address)
{
	return map->port_count + map->address_count + address;
}

static void
add_last_hops(struct search *search)
{
	const struct fabric_map *map = search->draft->map;
	const struct map_pair *joined = NULL;

	FOR_EACH_ROUTE(map, pair, route) {
		if (!route->whole || route->hop_count == 0 || pair->sender == pair->receiver)
			continue;

		uint32_t last = draft_hops(map, route)[route->hop_count - 1].address;
		struct arrivals *arrivals = &search->ports[pair->receiver];

		search->ports[pair->sender].sends_far |= route->hop_count > 1;
		arrivals->routes += route->hop_count > 1;
		arrivals->spine_hops +=
			route->hop_count > 2 &&
			draft_hops(map, route)[route->hop_count - 2].address != MAP_NONE;
		if (route->hop_count == 1) {
			/* Once for all paths, or two ports would pass for a leaf of their own. */
			if (pair != joined)
				weighted_edges_add(&search->edges, pair->sender, pair->receiver, 1);
			joined = pair;
		} else if (draft_is_at_depth(search->draft, last, 0)) {
			weighted_edges_add(&search->edges, pair->receiver,
					   address_vertex(map, last), 1);
			arrivals->last_hops++;
			search->is_last_hop[last] = true;
		}
	}
}

static uint32_t
second_hop(const struct fabric_map *map, const struct map_route *route)
{
	return route->hop_count >= 3 ? draft_hops(map, route)[1].address : MAP_NONE;
}

/* Without most of the spines' answers on the way back, a loopback would pass for an interface. */
static bool
needs_second_hops(const struct arrivals *arrivals)
{
	return arrivals->last_hops == 0 && 2 * arrivals->spine_hops > arrivals->routes;
}

/*
 * Where a leaf has not answered, ports that go up through the same interface of a spine share it.
 * That holds for no loopback address, which shows by lying on the way back to those ports as well.
 */
static void
add_second_hops(struct search *search)
{
	const struct fabric_map *map = search->draft->map;
	g_autofree bool *wanted = g_new0(bool, map->address_count + 1);
	g_autofree int64_t *one_way = g_new0(int64_t, map->address_count + 1);
	struct tally ups = {0};
	bool any = false;

	for (size_t i = 0; i < map->pair_count; i++) {
		const struct map_pair *pair = &map->pairs[i];

		if (!needs_second_hops(&search->ports[pair->sender]))
			continue;
		for (unsigned int path = 0; path < pair->path_count; path++) {
			uint32_t up = second_hop(map, map_route_of(map, pair, path));

			if (up != MAP_NONE)
				any = wanted[up] = true;
		}
	}
	if (!any)
		return;
	FOR_EACH_ROUTE(map, pair, route) {
		uint32_t up = second_hop(map, route);

		if (up != MAP_NONE && wanted[up]) {
			tally_add(&ups, pair->sender, up, 1);
			one_way[up]++;
		}
	}
	FOR_EACH_ROUTE(map, pair, route) {
		if (!route->whole || route->hop_count < 3)
			continue;

		uint32_t down = draft_hops(map, route)[route->hop_count - 2].address;

		if (tally_find(&ups, pair->receiver, down) != MAP_NONE)
			one_way[down] -= 8;
	}
	for (size_t i = 0; i < ups.count; i++) {
		const struct tally_entry *up = &ups.entries[i];

		if (one_way[up->b] > 0) {
			weighted_edges_add(&search->edges, up->a, behind_vertex(map, up->b),
					   up->count);
			search->ports[up->a].has_second_hops = true;
		}
	}
	tally_free(&ups);
}

/* By address: whether it is the gateway on many leaves, as with EVPN, and so names none. */
static bool *
find_anycast(struct search *search)
{
	const struct fabric_map *map = search->draft->map;
	bool *anycast = g_new0(bool, map->address_count + 1), any_shared = false;
	uint32_t *users = search->users;
	struct tally votes = {0};

	for (size_t i = 0; i < map->port_count; i++) {
		uint32_t gateway = search->draft->ports[i].first_hop;

		if (gateway != MAP_NONE)
			any_shared |= ++users[gateway] > 1 && !search->is_last_hop[gateway];
	}
	if (!any_shared)
		return anycast;

	struct clusters clusters =
		clusters_find(&search->edges, behind_vertex(map, map->address_count));
	g_autofree uint32_t *sizes = g_new0(uint32_t, clusters.count + 1);

	for (size_t i = 0; i < map->port_count; i++) {
		uint32_t gateway = search->draft->ports[i].first_hop;

		if (gateway != MAP_NONE && users[gateway] > 1 && !search->is_last_hop[gateway] &&
		    search->ports[i].last_hops > 0) {
			tally_add(&votes, gateway, clusters.of[i], 1);
			sizes[clusters.of[i]]++;
		}
	}

	g_autofree struct plurality *homes = tally_pluralities(&votes, map->address_count);

	/* It takes most ports of a second leaf: one that has just been moved is not enough. */
	for (size_t i = 0; i < votes.count; i++) {
		const struct tally_entry *vote = &votes.entries[i];

		anycast[vote->a] |= vote->b != homes[vote->a].choice &&
				    2 * vote->count > sizes[vote->b] && vote->count > 1;
	}
	tally_free(&votes);
	g_free(clusters.of);
	return anycast;
}

static void
add_first_hops(struct search *search)
{
	struct map_builder *draft = search->draft;
	g_autofree bool *anycast = find_anycast(search);

	for (size_t i = 0; i < draft->port_count; i++) {
		uint32_t gateway = draft->ports[i].first_hop;

		if (gateway == MAP_NONE || anycast[gateway])
			continue;
		draft->addresses[gateway].is_first_hop = draft->addresses[gateway].in_use = true;

		/*
		 * A gateway that names the leaf outweighs the routes towards the port, which are
		 * out of date for a while after its cable is moved.
		 */
		bool names_leaf = search->users[gateway] > 1 || search->is_last_hop[gateway];

		weighted_edges_add(&search->edges, i, address_vertex(draft->map, gateway),
				   names_leaf ? 4 * search->ports[i].last_hops + 1 : 1);
	}
}

/* With under a third of the last hops a leaf may be in pieces; with none it is a mere gateway. */
static void
mark_unsettled(const struct search *search)
{
	struct map_builder *draft = search->draft;
	g_autofree struct arrivals *leaves = g_new0(struct arrivals, draft->switch_count + 1);
	g_autofree uint32_t *sizes = g_new0(uint32_t, draft->switch_count + 1);

	for (size_t i = 0; i < draft->port_count; i++) {
		const struct arrivals *port = &search->ports[i];
		uint32_t leaf = draft->map->ports[i].leaf;

		if (leaf == MAP_NONE)
			continue;
		leaves[leaf].routes += port->routes;
		leaves[leaf].last_hops += port->has_second_hops ? port->routes : port->last_hops;
		leaves[leaf].sends_far |= port->sends_far;
		sizes[leaf]++;
	}
	for (size_t i = 0; i < draft->switch_count; i++)
		draft->switches[i].unjoined = leaves[i].routes > 0
						      ? 3 * leaves[i].last_hops < leaves[i].routes
						      : sizes[i] == 1 || leaves[i].sends_far;
}

void
draft_find_leaves(struct map_builder *draft)
{
	struct fabric_map *map = draft->map;
	struct search search = {
		.draft = draft,
		.ports = g_new0(struct arrivals, map->port_count + 1),
		.users = g_new0(uint32_t, map->address_count + 1),
		.is_last_hop = g_new0(bool, map->address_count + 1),
	};

	add_last_hops(&search);
	add_second_hops(&search);
	add_first_hops(&search);

	struct clusters clusters =
		clusters_find(&search.edges, behind_vertex(map, map->address_count));
	g_autofree uint32_t *leaves = indexes_create(clusters.count);

	for (size_t i = 0; i < map->port_count; i++) {
		if (clusters.of[i] == MAP_NONE)
			continue;

		uint32_t *leaf = &leaves[clusters.of[i]];

		if (*leaf == MAP_NONE) {
			*leaf = draft_add_switch(draft);
			draft->switches[*leaf].silent = true;
		}
		map->ports[i].leaf = *leaf;
		map->ports[i].source = PLACED_BY_ROUTES;
	}
	for (size_t i = 0; i < map->address_count; i++) {
		uint32_t cluster = clusters.of[address_vertex(map, i)];

		if (cluster != MAP_NONE && leaves[cluster] != MAP_NONE) {
			draft->addresses[i].owner = leaves[cluster];
			draft->switches[leaves[cluster]].silent = false;
		}
	}
	mark_unsettled(&search);
	g_free(clusters.of);
	g_free(search.ports);
	g_free(search.users);
	g_free(search.is_last_hop);
	g_free(search.edges.all);
}
