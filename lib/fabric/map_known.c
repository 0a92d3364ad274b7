/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fabric/fabric_file.h"
#include "fabric/map_draft.h"

/* Adds what the routes do not tell: from LLDP, and from the operator's file. */

/* Where LLDP and the routes mostly agree on a leaf, LLDP names it and has the last word. */
void
draft_apply_lldp(struct map_builder *draft)
{
	struct map_port *ports = draft->map->ports;
	struct tally by_chassis = {0}, by_leaf = {0}, hosts = {0};

	for (size_t i = 0; i < draft->port_count; i++) {
		uint32_t chassis = draft->ports[i].chassis, leaf = ports[i].leaf;

		if (chassis == MAP_NONE)
			continue;
		tally_add(&hosts, chassis, ports[i].host, 1);
		if (leaf != MAP_NONE)
			tally_add(&by_leaf, leaf, chassis, 1);
		if (leaf != MAP_NONE && !draft->switches[leaf].unjoined)
			tally_add(&by_chassis, chassis, leaf, 1);
	}

	g_autofree struct plurality *leaf_of = tally_pluralities(&by_chassis, draft->chassis_count);
	g_autofree struct plurality *chassis_of = tally_pluralities(&by_leaf, draft->switch_count);
	g_autofree struct plurality *heard_by = tally_pluralities(&hosts, draft->chassis_count);
	g_autofree uint32_t *leaves = indexes_create(draft->chassis_count);

	for (size_t i = 0; i < draft->chassis_count; i++) {
		uint32_t leaf = majority_of(&leaf_of[i]);

		if (leaf != MAP_NONE && majority_of(&chassis_of[leaf]) == i)
			leaves[i] = leaf;
		/* What only one host hears may be its own NIC or hypervisor. */
		else if (leaf_of[i].total == 0 && heard_by[i].votes < heard_by[i].total)
			leaves[i] = draft_add_switch(draft);
	}
	for (size_t i = 0; i < draft->port_count; i++) {
		const struct draft_port *heard = &draft->ports[i];
		uint32_t leaf = heard->chassis != MAP_NONE ? leaves[heard->chassis] : MAP_NONE;

		if (leaf == MAP_NONE)
			continue;
		draft->switches[leaf].name = heard->system_name;
		if (ports[i].leaf != MAP_NONE && draft->switches[ports[i].leaf].unjoined &&
		    chassis_of[ports[i].leaf].votes == chassis_of[ports[i].leaf].total)
			draft_merge(draft, leaf, ports[i].leaf);
		else if (ports[i].leaf != leaf)
			ports[i].source = PLACED_BY_LLDP;
		ports[i].leaf = leaf;
	}
	draft_settle(draft);
	tally_free(&by_chassis);
	tally_free(&by_leaf);
	tally_free(&hosts);
}

static uint32_t
leaf_in_file(const struct fabric_file *file, const struct map_port *port)
{
	return fabric_file_leaf(file, port->node, port->name, port->guid);
}

/* For switches that have no match yet: where most of either's ports are the other's. */
static void
match_by_ports(const struct map_builder *draft, const struct fabric_file *file, uint32_t *matches)
{
	struct tally by_leaf = {0}, by_listed = {0};
	g_autofree bool *taken = g_new0(bool, file->switch_count + 1);

	for (size_t i = 0; i < draft->switch_count; i++)
		if (matches[i] != MAP_NONE)
			taken[matches[i]] = true;
	for (size_t i = 0; i < draft->port_count; i++) {
		const struct map_port *port = &draft->map->ports[i];
		uint32_t listed = port->leaf != MAP_NONE ? leaf_in_file(file, port) : MAP_NONE;

		if (listed == MAP_NONE)
			continue;
		tally_add(&by_leaf, port->leaf, listed, 1);
		tally_add(&by_listed, listed, port->leaf, 1);
	}

	g_autofree struct plurality *listed_of = tally_pluralities(&by_leaf, draft->switch_count);
	g_autofree struct plurality *leaf_of = tally_pluralities(&by_listed, file->switch_count);

	for (size_t i = 0; i < draft->switch_count; i++) {
		uint32_t listed = majority_of(&listed_of[i]);

		if (matches[i] == MAP_NONE && listed != MAP_NONE &&
		    (draft->switches[i].unjoined ||
		     (!taken[listed] && majority_of(&leaf_of[listed]) == i)))
			matches[i] = listed;
	}
	tally_free(&by_leaf);
	tally_free(&by_listed);
}

uint32_t *
draft_match_switches(const struct map_builder *draft, const struct fabric_file *file)
{
	const struct fabric_map *map = draft->map;
	uint32_t *matches = indexes_create(draft->switch_count);
	struct tally votes = {0};

	for (size_t i = 0; i < map->address_count; i++) {
		uint32_t owner = draft->addresses[i].owner;
		uint32_t listed = fabric_file_owner(file, &map->addresses[i]);

		if (owner != MAP_NONE && listed != MAP_NONE)
			tally_add(&votes, owner, listed, 1);
	}

	g_autofree struct plurality *listed_of = tally_pluralities(&votes, draft->switch_count);

	for (size_t i = 0; i < draft->switch_count; i++) {
		matches[i] = majority_of(&listed_of[i]);
		if (listed_of[i].total == 0 && draft->switches[i].name != NULL)
			matches[i] = fabric_file_named(file, draft->switches[i].name);
	}
	match_by_ports(draft, file, matches);
	tally_free(&votes);
	return matches;
}

static uint32_t
switch_from_file(struct map_builder *draft, const struct fabric_file *file, uint32_t listed)
{
	uint32_t *number = &draft->of_file[listed];

	if (*number == MAP_NONE) {
		*number = draft_add_switch(draft);
		draft->switches[*number].name =
			map_text(draft->map, "%s", file->switches[listed].name);
	}
	return *number;
}

void
draft_apply_file(struct map_builder *draft, const struct fabric_file *file)
{
	g_autofree uint32_t *matches = draft_match_switches(draft, file);

	draft->of_file = indexes_create(file->switch_count);
	draft->refused = draft_refuse_names(draft, file, matches);
	for (size_t i = 0; i < draft->switch_count; i++) {
		if (matches[i] == MAP_NONE || draft->refused[matches[i]] ||
		    draft->switches[i].merged_into != i)
			continue;

		const struct file_switch *listed = &file->switches[matches[i]];
		uint32_t *number = &draft->of_file[matches[i]];

		if (*number != MAP_NONE)
			draft_merge(draft, *number, i);
		else
			*number = i;
		draft->switches[*number].name = map_text(draft->map, "%s", listed->name);
		draft->switches[*number].unjoined &= listed->unjoined;
	}
	draft_settle(draft);
	for (size_t i = 0; i < draft->port_count; i++) {
		struct map_port *port = &draft->map->ports[i];
		uint32_t listed = port->leaf == MAP_NONE ? leaf_in_file(file, port) : MAP_NONE;

		if (listed != MAP_NONE) {
			port->leaf = switch_from_file(draft, file, listed);
			port->source = PLACED_BY_FILE;
		}
	}
}

/* The first of parallel links stands for them all as a reverse. */
static void
pair_links(struct fabric_map *map)
{
	struct tally ends = {0};
	g_autofree uint32_t *first = g_new(uint32_t, map->link_count + 1);

	for (size_t i = 0; i < map->link_count; i++) {
		size_t before = ends.count;

		if (tally_add(&ends, map->links[i].from, map->links[i].to, 1) == before)
			first[before] = i;
	}
	for (size_t i = 0; i < map->link_count; i++) {
		uint32_t back = tally_find(&ends, map->links[i].to, map->links[i].from);

		map->links[i].reverse = back != MAP_NONE ? first[back] : MAP_NONE;
	}
	tally_free(&ends);
}

void
draft_add_file_links(struct map_builder *draft, const struct fabric_file *file, bool with_flows)
{
	struct fabric_map *map = draft->map;

	for (size_t i = 0; i < file->link_count; i++) {
		const struct file_link *listed = &file->links[i];
		struct map_link link = {
			.from = switch_from_file(draft, file, listed->from),
			.to = switch_from_file(draft, file, listed->to),
			.from_address = listed->from_address,
			.to_address = listed->to_address,
			.flows = with_flows ? listed->flows : 0,
		};

		*APPEND(map->links, map->link_count) = link;
		map->coverage.links++;
		map->coverage.links_covered += link.flows >= MAP_FLOWS_ENOUGH;
	}
	for (size_t i = 0; i < file->switch_count; i++) {
		if (draft->of_file[i] == MAP_NONE)
			continue;

		struct draft_switch *one = &draft->switches[draft->of_file[i]];

		one->tier = file->switches[i].tier;
		one->tier_is_given = one->tier > 0 || file->from_infiniband;
	}
	pair_links(map);
}

void
draft_load_file(struct map_builder *draft, const struct fabric_file *file)
{
	struct fabric_map *map = draft->map;

	draft->from_infiniband = file->from_infiniband;
	draft->of_file = indexes_create(file->switch_count);
	for (size_t i = 0; i < file->switch_count; i++) {
		switch_from_file(draft, file, i);
		draft->switches[i].unjoined = file->switches[i].unjoined;
		draft->switches[i].silent = file->switches[i].silent;
	}
	for (size_t i = 0; i < file->address_count; i++) {
		const struct file_address *listed = &file->addresses[i];

		if (listed->bits < 128)
			continue;

		uint32_t number = draft_number_address(draft, &listed->address);

		if (number != MAP_NONE) {
			draft->addresses[number].owner = listed->owner;
			draft->addresses[number].in_use = true;
		}
	}
	for (size_t i = 0; i < file->port_count; i++) {
		const struct file_port *listed = &file->ports[i];

		if (listed->node[0] == '\0')
			continue;

		uint32_t number = draft_number_port(draft, listed->node, listed->name);
		struct map_port *port = &map->ports[number];

		port->rail = g_string_chunk_insert_const(map->texts, listed->rail);
		port->address = listed->address;
		port->guid = listed->guid;
		port->tracing = listed->guid != 0 ? TRACING_NOT_ROUTED : TRACING_ON;
		port->leaf = listed->leaf;
		port->source = listed->leaf != MAP_NONE ? listed->placed_by ?: PLACED_BY_FILE
							: PLACED_NOWHERE;
	}
	draft_add_file_links(draft, file, true);
	g_clear_pointer(&draft->of_file, g_free);
}
