/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fabric/fabric_file.h"
#include "fabric/map_draft.h"
#include "fabric/wiring_pattern.h"

/* Makes findings of the ports that are out of place, and one of two that have traded places. */

struct suspect {
	uint32_t port;
	uint32_t expected;         /* a leaf of the map, or MAP_NONE if that has no such switch */
	const char *expected_name; /* if the file says so, and not the other hosts' wiring */
	bool told;
};

struct suspects {
	struct suspect *all;
	size_t count;
	bool *listed; /* by port */
};

static void
add_suspect(struct suspects *suspects, struct suspect suspect)
{
	if (!suspects->listed[suspect.port])
		*APPEND(suspects->all, suspects->count) = suspect;
	suspects->listed[suspect.port] = true;
}

static const char *
swap_summary(struct fabric_map *map, const struct map_port *a, const struct map_port *b)
{
	return map_text(map, "the cables of %s %s and %s%s%s are swapped", a->node, a->name,
			a->host != b->host ? b->node : "", a->host != b->host ? " " : "", b->name);
}

/* Ports whose addresses no longer work. The map still has their last good routes. */
static void
report_crossed(struct map_builder *draft, bool *listed)
{
	struct fabric_map *map = draft->map;

	for (size_t i = 0; i < map->port_count; i++) {
		uint32_t other = draft->ports[i].crossed_with;

		if (other == MAP_NONE || other <= i || draft->ports[other].crossed_with != i)
			continue;

		const struct map_port *a = &map->ports[i], *b = &map->ports[other];

		*APPEND(map->miswirings, map->miswiring_count) =
			(struct miswiring){i, other, MAP_NONE, swap_summary(map, a, b),
					   map_text(map,
						    "the neighbours of %s answer only on %s, and "
						    "those of %s only on %s",
						    a->name, b->name, b->name, a->name)};
		listed[i] = listed[other] = true;
	}
}

static void
compare_with_file(const struct map_builder *draft, const struct fabric_file *file,
		  struct suspects *suspects)
{
	const struct fabric_map *map = draft->map;
	g_autofree uint32_t *matches = draft_match_switches(draft, file);
	g_autofree uint32_t *leaves = indexes_create(file->switch_count);
	g_autofree uint32_t *wanted = indexes_create(map->port_count);
	struct tally places = {0};

	for (size_t i = draft->switch_count; i-- > 0;)
		if (matches[i] != MAP_NONE)
			leaves[matches[i]] = i;
	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = &map->ports[i];

		if (port->leaf == MAP_NONE || map->switches[port->leaf].unjoined)
			continue;
		wanted[i] = fabric_file_leaf(file, port->node, port->name, port->guid);
		if (wanted[i] != MAP_NONE && file->switches[wanted[i]].unjoined)
			wanted[i] = MAP_NONE;
		if (wanted[i] != MAP_NONE) {
			tally_add(&places, wanted[i], port->leaf, 1);
			draft->map->coverage.ports_compared++;
		}
	}

	g_autofree struct plurality *usual = tally_pluralities(&places, file->switch_count);

	for (size_t i = 0; i < map->port_count; i++) {
		uint32_t leaf = map->ports[i].leaf;

		if (wanted[i] == MAP_NONE || matches[leaf] == wanted[i])
			continue;

		uint32_t expected = leaves[wanted[i]];

		/* A switch that does not route cannot be told from the router behind it. */
		if (expected == MAP_NONE && majority_of(&usual[wanted[i]]) == leaf &&
		    (matches[leaf] == MAP_NONE || usual[wanted[i]].votes > 1))
			continue;
		add_suspect(suspects,
			    (struct suspect){i, expected, file->switches[wanted[i]].name});
	}
	tally_free(&places);
}

static void
report_swap(struct fabric_map *map, struct suspect *first, struct suspect *second)
{
	const struct map_port *a = &map->ports[first->port], *b = &map->ports[second->port];
	const char *evidence = map_text(
		map, "%s %s is on %s and %s %s on %s; %s the other way round", a->node, a->name,
		map->switches[a->leaf].name, b->node, b->name, map->switches[b->leaf].name,
		first->expected_name != NULL ? "the file has them"
					     : "the other hosts' wiring puts them");

	*APPEND(map->miswirings, map->miswiring_count) = (struct miswiring){
		first->port, second->port, first->expected, swap_summary(map, a, b), evidence};
	first->told = second->told = true;
}

static void
report_stray(struct fabric_map *map, const struct suspect *suspect)
{
	const struct map_port *port = &map->ports[suspect->port];
	const char *evidence =
		map_text(map, "it is on %s, but %s %s", map->switches[port->leaf].name,
			 suspect->expected_name != NULL
				 ? "the file has it on"
				 : "the hosts that share its other leaves have that rail on",
			 suspect->expected_name ?: map->switches[suspect->expected].name);

	*APPEND(map->miswirings, map->miswiring_count) = (struct miswiring){
		suspect->port, MAP_NONE, suspect->expected,
		map_text(map, "%s %s is cabled to the wrong leaf", port->node, port->name),
		evidence};
}

/* Pairs each suspect with an earlier one that has made the opposite move. */
static void
report_swaps(struct fabric_map *map, struct suspects *suspects, bool within_hosts)
{
	struct byte_map waiting = {0};

	for (size_t i = 0; i < suspects->count; i++) {
		struct suspect *suspect = &suspects->all[i];
		const struct map_port *port = &map->ports[suspect->port];
		uint32_t host = within_hosts ? port->host : 0;
		uint32_t move[] = {host, port->leaf, suspect->expected};
		uint32_t opposite[] = {host, suspect->expected, port->leaf};

		if (suspect->told)
			continue;

		GQueue *queue = byte_map_get(&waiting, VALUE_KEY(opposite));

		if (queue != NULL && !g_queue_is_empty(queue)) {
			report_swap(map, g_queue_pop_head(queue), suspect);
			continue;
		}
		if ((queue = byte_map_get(&waiting, VALUE_KEY(move))) == NULL)
			byte_map_add(&waiting, VALUE_KEY(move), queue = g_queue_new());
		g_queue_push_tail(queue, suspect);
	}
	byte_map_clear(&waiting, (GDestroyNotify)g_queue_free);
}

void
draft_check_wiring(struct map_builder *draft, const struct fabric_file *expected)
{
	struct fabric_map *map = draft->map;
	struct suspects suspects = {.listed = g_new0(bool, map->port_count + 1)};
	g_autofree uint32_t *by_pattern = wiring_pattern_find(map);

	report_crossed(draft, suspects.listed);
	if (expected != NULL)
		compare_with_file(draft, expected, &suspects);
	for (size_t i = 0; i < map->port_count; i++)
		if (by_pattern[i] != MAP_NONE)
			add_suspect(&suspects, (struct suspect){i, by_pattern[i]});
	report_swaps(map, &suspects, true);
	report_swaps(map, &suspects, false);
	for (size_t i = 0; i < suspects.count; i++)
		if (!suspects.all[i].told)
			report_stray(map, &suspects.all[i]);
	g_free(suspects.all);
	g_free(suspects.listed);
}
