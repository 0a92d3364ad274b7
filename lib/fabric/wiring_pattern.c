/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/wiring_pattern.h"

#include <stdlib.h>

#include "base/vector.h"
#include "fabric/tally.h"

#define RAILS_MAX 64

/* Tables with a row for each host and a column for each rail. */
struct wiring {
	const struct fabric_map *map;
	size_t hosts, rails, switches;
	size_t odd_ones; /* hosts whose leaves are no other host's */
	uint32_t *ports;
	uint32_t *leaves; /* as they are, but for swaps within a host, which are undone first */
	uint32_t *homes;  /* as they would be with every stray port moved back */
};

static uint32_t *
row(const struct wiring *wiring, uint32_t *table, size_t host)
{
	return &table[host * wiring->rails];
}

static int
compare_port_names(const void *left, const void *right)
{
	return strcmp((*(const struct map_port *const *)left)->name,
		      (*(const struct map_port *const *)right)->name);
}

/*
 * A host's second port on a rail has a column of its own. Which is the second goes by their names,
 * since the map numbers them in the order in which it happens to hear of them.
 */
static size_t
assign_columns(const struct fabric_map *map, uint32_t *columns)
{
	g_autofree const struct map_port **ports =
		g_new(const struct map_port *, map->port_count + 1);
	struct tally on_rail = {0}, numbers = {0};
	struct byte_map names = {0};
	size_t name_count = 0, count;

	for (size_t i = 0; i < map->port_count; i++)
		ports[i] = &map->ports[i];
	qsort(ports, map->port_count, sizeof(const struct map_port *), compare_port_names);
	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = ports[i];
		uint32_t rail = index_get(&names, TEXT_KEY(port->rail));

		if (port->rail[0] == '\0')
			continue;
		if (rail == MAP_NONE)
			index_add(&names, TEXT_KEY(port->rail), rail = name_count++);
		columns[port - map->ports] =
			tally_add(&numbers, rail, tally_get(&on_rail, port->host, rail), 0);
		tally_add(&on_rail, port->host, rail, 1);
	}
	count = numbers.count;
	tally_free(&on_rail);
	tally_free(&numbers);
	byte_map_clear(&names, NULL);
	return count;
}

static void
load(struct wiring *wiring, const struct fabric_map *map)
{
	g_autofree uint32_t *columns = indexes_create(map->port_count);
	size_t rails = assign_columns(map, columns);

	*wiring = (struct wiring){map, map->host_count, MIN(rails, RAILS_MAX), map->switch_count};
	wiring->ports = indexes_create(wiring->hosts * wiring->rails);
	wiring->leaves = indexes_create(wiring->hosts * wiring->rails);
	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = &map->ports[i];

		if (columns[i] >= wiring->rails || port->leaf == MAP_NONE ||
		    map->switches[port->leaf].unjoined)
			continue;
		row(wiring, wiring->ports, port->host)[columns[i]] = i;
		row(wiring, wiring->leaves, port->host)[columns[i]] = port->leaf;
	}
}

static uint32_t
place(uint32_t leaf, size_t rail)
{
	return leaf * RAILS_MAX + rail;
}

/* Two rails of a host are swapped if most hosts on those two leaves have them the other way. */
static void
undo_swaps(struct wiring *wiring)
{
	struct tally pairs = {0};

	for (int pass = 0; pass < 2; pass++) {
		for (size_t host = 0; host < wiring->hosts; host++) {
			uint32_t *leaves = row(wiring, wiring->leaves, host);

			for (size_t a = 0; a < wiring->rails; a++) {
				for (size_t b = a + 1; b < wiring->rails; b++) {
					uint32_t x = leaves[a], y = leaves[b];

					if (x == y || x == MAP_NONE || y == MAP_NONE)
						continue;
					if (pass == 0) {
						tally_add(&pairs, place(x, a), place(y, b), 1);
					} else if (tally_get(&pairs, place(y, a), place(x, b)) >=
						   2 * MAX(tally_get(&pairs, place(x, a),
								     place(y, b)),
							   1)) {
						leaves[a] = y;
						leaves[b] = x;
					}
				}
			}
		}
	}
	tally_free(&pairs);
}

/* A set of rails, or all of them unless the two rows agree on most. */
static uint64_t
differences(const struct wiring *wiring, const uint32_t *a, const uint32_t *b)
{
	unsigned int same = 0, other = 0;
	uint64_t rails = 0;

	for (size_t rail = 0; rail < wiring->rails && 2 * other < wiring->rails; rail++) {
		if (a[rail] == MAP_NONE || b[rail] == MAP_NONE)
			continue;
		same += a[rail] == b[rail];
		other += a[rail] != b[rail];
		rails |= (uint64_t)(a[rail] != b[rail]) << rail;
	}
	return same > other && same >= 2 ? rails : UINT64_MAX;
}

/* Hosts that have the same leaves on every rail. */
struct group {
	uint32_t first_host, size;
};

/* Gives a lone host the leaves of the group that it is most like, if there is one such. */
static void
send_home(struct wiring *wiring, size_t host, const struct group *groups, size_t count)
{
	const uint32_t *leaves = row(wiring, wiring->leaves, host), *home = NULL;
	uint64_t fewest = UINT64_MAX;
	bool tied = false;

	for (size_t i = 0; i < count && fewest != 0; i++) {
		const uint32_t *other = row(wiring, wiring->leaves, groups[i].first_host);
		uint64_t rails = differences(wiring, leaves, other);

		if (__builtin_popcountll(rails) < __builtin_popcountll(fewest)) {
			fewest = rails;
			home = other;
			tied = false;
		} else if (__builtin_popcountll(rails) == __builtin_popcountll(fewest)) {
			tied |= rails != fewest;
		}
	}
	wiring->odd_ones += fewest != 0;
	for (size_t rail = 0; home != NULL && !tied && rail < wiring->rails; rail++)
		if (fewest >> rail & 1)
			row(wiring, wiring->homes, host)[rail] = home[rail];
}

static void
find_homes(struct wiring *wiring)
{
	size_t row_bytes = wiring->rails * sizeof(uint32_t), count = 0, large_count = 0;
	g_autofree struct group *groups = g_new0(struct group, wiring->hosts + 1);
	g_autofree struct group *large = NULL;
	struct byte_map numbers = {0};

	wiring->homes = g_memdup2(wiring->leaves, wiring->hosts * row_bytes);
	for (size_t host = 0; host < wiring->hosts; host++) {
		struct map_key key = {row(wiring, wiring->leaves, host), row_bytes};
		uint32_t number = index_get(&numbers, key);

		if (number == MAP_NONE) {
			index_add(&numbers, key, number = count++);
			groups[number].first_host = host;
		}
		if (++groups[number].size == 2)
			*APPEND(large, large_count) = groups[number];
	}
	for (size_t i = 0; i < count; i++)
		if (groups[i].size == 1)
			send_home(wiring, groups[i].first_host, large, large_count);
	byte_map_clear(&numbers, NULL);
}

/* The ports on each leaf, in all and from each rail. */
struct census {
	uint32_t *sizes;
	struct tally by_rail;
};

static struct census
take_census(const struct wiring *wiring, const uint32_t *table)
{
	struct census census = {g_new0(uint32_t, wiring->switches + 1)};

	for (size_t i = 0; i < wiring->hosts * wiring->rails; i++) {
		if (table[i] != MAP_NONE) {
			census.sizes[table[i]]++;
			tally_add(&census.by_rail, table[i], i % wiring->rails, 1);
		}
	}
	return census;
}

static uint32_t
largest_leaf(const struct census *census, size_t rail)
{
	uint32_t largest = 0;

	for (size_t i = 0; i < census->by_rail.count; i++)
		if (census->by_rail.entries[i].b == rail)
			largest = MAX(largest, census->sizes[census->by_rail.entries[i].a]);
	return largest;
}

/* The hosts on one leaf of a rail, and the lowest and highest of their names. */
struct name_range {
	const char *first, *last;
	size_t hosts;
};

static int
compare_ranges(const void *left, const void *right)
{
	return strverscmp(((const struct name_range *)left)->first,
			  ((const struct name_range *)right)->first);
}

/* How a rail's hosts are spread over its leaves. */
struct spread {
	size_t leaves;
	bool in_order; /* by their names, one leaf after the other */
	bool even;     /* all leaves but the last have as many as the first, and that has no more */
};

static struct spread
spread_of(const struct wiring *wiring, uint32_t *table, size_t rail)
{
	g_autofree struct name_range *ranges = g_new(struct name_range, wiring->hosts + 1);
	g_autofree uint32_t *range_of = indexes_create(wiring->switches);
	struct spread spread = {0, true, true};

	for (size_t host = 0; host < wiring->hosts; host++) {
		uint32_t leaf = row(wiring, table, host)[rail];

		if (leaf == MAP_NONE)
			continue;

		const char *node = wiring->map->ports[row(wiring, wiring->ports, host)[rail]].node;

		if (range_of[leaf] == MAP_NONE)
			ranges[range_of[leaf] = spread.leaves++] = (struct name_range){node, node};

		struct name_range *range = &ranges[range_of[leaf]];

		range->hosts++;
		if (strverscmp(node, range->first) < 0)
			range->first = node;
		if (strverscmp(node, range->last) > 0)
			range->last = node;
	}
	qsort(ranges, spread.leaves, sizeof(*ranges), compare_ranges);
	for (size_t i = 1; i < spread.leaves; i++) {
		spread.in_order &= strverscmp(ranges[i - 1].last, ranges[i].first) < 0;
		spread.even &= ranges[i - 1].hosts == ranges[0].hosts &&
			       ranges[i].hosts <= ranges[0].hosts;
	}
	return spread;
}

/*
 * Leaves that were filled one after the other are as they were meant to be. Two leaves may share a
 * rail in any ratio, so there a port is astray only if it breaks an order that all others keep.
 */
static bool
looks_planned(const struct wiring *wiring, size_t rail)
{
	struct spread now = spread_of(wiring, wiring->leaves, rail);

	if (now.leaves == 2)
		return now.in_order || !spread_of(wiring, wiring->homes, rail).in_order;
	return now.in_order && now.even;
}

/*
 * Where a rail's leaves are of another size, hosts at their ends stray by design. So its strays
 * count only if moving them back would make the rail's leaves match another rail's: exactly and
 * with none left empty, or by fitting inside each other without any growing past the largest.
 */
static bool
strays_break_pattern(const struct wiring *wiring, size_t rail, const struct census *now,
		     const struct census *mended)
{
	bool empties = false;

	for (size_t i = 0; i < now->by_rail.count; i++)
		empties |= now->by_rail.entries[i].b == rail &&
			   mended->sizes[now->by_rail.entries[i].a] == 0;

	bool fits = largest_leaf(mended, rail) <= largest_leaf(now, rail), breaks = false;

	for (size_t other = 0; other < wiring->rails && !breaks; other++) {
		struct tally cells = {0}, sizes = {0};
		size_t hosts = 0, nested = 0, equal = 0;

		for (size_t host = 0; host < wiring->hosts && other != rail; host++) {
			const uint32_t *homes = row(wiring, wiring->homes, host);

			if (homes[rail] == MAP_NONE || homes[other] == MAP_NONE)
				continue;
			tally_add(&cells, homes[rail], homes[other], 1);
			tally_add(&sizes, homes[rail], rail, 1);
			tally_add(&sizes, homes[other], other, 1);
			hosts++;
		}
		for (size_t i = 0; i < cells.count; i++) {
			const struct tally_entry *cell = &cells.entries[i];
			bool fills_own = cell->count == tally_get(&sizes, cell->a, rail);
			bool fills_other = cell->count == tally_get(&sizes, cell->b, other);
			bool one_rail = tally_get(&mended->by_rail, cell->a, rail) ==
					mended->sizes[cell->a];

			nested += fills_own || fills_other ? cell->count : 0;
			equal += fills_own && fills_other && one_rail ? cell->count : 0;
		}
		breaks =
			(!empties && 16 * equal > 15 * hosts) || (fits && 16 * nested > 15 * hosts);
		tally_free(&cells);
		tally_free(&sizes);
	}
	return breaks;
}

static void
keep_strays_by_design(struct wiring *wiring)
{
	struct census now = take_census(wiring, wiring->leaves);
	struct census mended = take_census(wiring, wiring->homes);
	size_t cells = wiring->hosts * wiring->rails;
	uint64_t with_strays = 0, broken = 0;
	struct tally moves = {0};

	for (size_t i = 0; i < cells; i++) {
		if (wiring->homes[i] != wiring->leaves[i]) {
			tally_add(&moves, wiring->leaves[i], wiring->homes[i], 1);
			with_strays |= UINT64_C(1) << i % wiring->rails;
		}
	}
	for (size_t rail = 0; rail < wiring->rails; rail++)
		if (with_strays >> rail & 1 && !looks_planned(wiring, rail) &&
		    strays_break_pattern(wiring, rail, &now, &mended))
			broken |= UINT64_C(1) << rail;
	for (size_t i = 0; i < cells; i++) {
		uint32_t leaf = wiring->leaves[i], rail = i % wiring->rails;

		if (wiring->homes[i] == leaf)
			continue;

		/* A leaf that would be left empty may be part of another that is not joined yet. */
		bool is_real = mended.sizes[leaf] > 0;
		bool traded = tally_get(&moves, wiring->homes[i], leaf) > 0;
		bool off_rail = tally_get(&mended.by_rail, leaf, rail) == 0;

		if (!is_real || !(traded || off_rail || broken >> rail & 1))
			wiring->homes[i] = leaf;
	}
	g_free(now.sizes);
	g_free(mended.sizes);
	tally_free(&now.by_rail);
	tally_free(&mended.by_rail);
	tally_free(&moves);
}

uint32_t *
wiring_pattern_find(const struct fabric_map *map)
{
	uint32_t *expected = indexes_create(map->port_count);
	struct wiring wiring;
	size_t odd_hosts = 0;

	load(&wiring, map);
	if (wiring.rails >= 2) {
		undo_swaps(&wiring);
		find_homes(&wiring);
		keep_strays_by_design(&wiring);
	}
	for (size_t host = 0; host < wiring.hosts && wiring.homes != NULL; host++) {
		bool odd = false;

		for (size_t i = host * wiring.rails; i < (host + 1) * wiring.rails; i++) {
			uint32_t port = wiring.ports[i];

			if (port != MAP_NONE && wiring.homes[i] != map->ports[port].leaf) {
				expected[port] = wiring.homes[i];
				odd = true;
			}
		}
		odd_hosts += odd;
	}
	/* With so many exceptions there is no pattern. */
	if (odd_hosts > MAX(wiring.hosts / 4, 2) || wiring.odd_ones > MAX(wiring.hosts / 2, 2))
		memset(expected, 0xff, map->port_count * sizeof(*expected));
	g_free(wiring.ports);
	g_free(wiring.leaves);
	g_free(wiring.homes);
	return expected;
}
