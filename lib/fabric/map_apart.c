/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/disjoint_sets.h"
#include "fabric/fabric_file.h"
#include "fabric/map_draft.h"

/*
 * Finds the names in a file that would join switches which the probes show apart: two that follow
 * each other on a route, a leaf and a spine, or two whole switches that the same probes reach.
 * Pieces may be joined, and so may switches on rails that no probe crosses between.
 */

struct survey {
	const uint32_t *matches;
	uint32_t *parents; /* a tree for each connected part of the fabric */
	bool *refused;
};

static void
note_neighbours(const struct survey *survey, uint32_t a, uint32_t b)
{
	if (a == MAP_NONE || b == MAP_NONE || a == b)
		return;
	if (survey->matches[a] != MAP_NONE && survey->matches[a] == survey->matches[b])
		survey->refused[survey->matches[a]] = true;

	uint32_t part = set_root(survey->parents, a);

	survey->parents[set_root(survey->parents, b)] = part;
}

static void
note_route(struct map_builder *draft, const struct survey *survey, const struct map_route *route)
{
	const struct map_hop *hops = draft_hops(draft->map, route);
	uint32_t before = MAP_NONE;

	for (unsigned int i = 0; route->whole && i < route->hop_count; i++) {
		uint32_t address = hops[i].address, at = MAP_NONE;

		if (draft_is_at_depth(draft, address, MIN(i, route->hop_count - 1 - i)))
			at = draft_survivor(draft, draft->addresses[address].owner);
		note_neighbours(survey, before, at);
		before = at;
	}
}

static void
refuse_whole_switches(const struct map_builder *draft, const struct survey *survey)
{
	g_autofree bool *is_leaf = g_new0(bool, draft->switch_count + 1);
	struct tally parts = {0}, roles = {0};

	for (size_t i = 0; i < draft->port_count; i++)
		if (draft->map->ports[i].leaf != MAP_NONE)
			is_leaf[draft->map->ports[i].leaf] = true;
	for (size_t i = 0; i < draft->switch_count; i++) {
		uint32_t listed = survey->matches[i];

		if (listed == MAP_NONE || draft->switches[i].unjoined ||
		    draft->switches[i].merged_into != i)
			continue;
		survey->refused[listed] |=
			tally_get(&parts, listed, set_root(survey->parents, i)) > 0 ||
			tally_get(&roles, listed, !is_leaf[i]) > 0;
		tally_add(&parts, listed, set_root(survey->parents, i), 1);
		tally_add(&roles, listed, is_leaf[i], 1);
	}
	tally_free(&parts);
	tally_free(&roles);
}

bool *
draft_refuse_names(struct map_builder *draft, const struct fabric_file *file,
		   const uint32_t *matches)
{
	const struct fabric_map *map = draft->map;
	g_autofree uint32_t *parents = g_new(uint32_t, draft->switch_count + 1);
	g_autofree uint32_t *uses = g_new0(uint32_t, file->switch_count + 1);
	struct survey survey = {matches, parents, g_new0(bool, file->switch_count + 1)};
	bool joins = false;

	for (size_t i = 0; i < draft->switch_count; i++) {
		parents[i] = i;
		if (matches[i] != MAP_NONE && draft->switches[i].merged_into == i)
			joins |= ++uses[matches[i]] > 1;
	}
	if (!joins)
		return survey.refused;
	for (size_t i = 0; i < map->route_count; i++)
		note_route(draft, &survey, &map->routes[i]);
	for (size_t i = 0; i < map->link_count; i++)
		note_neighbours(&survey, map->links[i].from, map->links[i].to);
	/* A saved map was traced too, and perhaps by more routes. */
	if (file->is_list)
		refuse_whole_switches(draft, &survey);
	return survey.refused;
}
