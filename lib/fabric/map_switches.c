/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdio.h>
#include <stdlib.h>

#include "base/compare.h"
#include "fabric/fabric_file.h"
#include "fabric/map_draft.h"

/* Gives the switches that are left their tiers, addresses and names, and puts them in order. */

struct entry {
	struct map_switch listed;
	uint32_t number; /* in the draft */
	bool in_use;
	bool is_given;                   /* its tier is the file's to say */
	const struct ip_address *lowest; /* of those that face other switches */
	const struct map_port *first_port;
	uint32_t first_link; /* the one of its own to the lowest address */
};

static void
find_tiers(const struct fabric_map *map, struct entry *entries)
{
	bool rising = true;

	for (unsigned int tier = 1; rising && tier < ROUTE_HOPS_MAX; tier++) {
		rising = false;
		for (size_t i = 0; i < map->link_count; i++) {
			uint8_t *from = &entries[map->links[i].from].listed.tier;
			uint8_t *to = &entries[map->links[i].to].listed.tier;

			if (MIN(*from, *to) == 0 && MAX(*from, *to) == tier) {
				*(*from == 0 ? from : to) = tier + 1;
				rising = true;
			}
		}
	}
}

static int
compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct ip_address));
}

static void
list_addresses(struct map_builder *draft, struct entry *entries)
{
	struct fabric_map *map = draft->map;
	g_autofree uint32_t *next = g_new(uint32_t, draft->switch_count + 1);
	uint32_t total = 0;

	for (size_t i = 0; i < map->address_count; i++)
		if (draft->addresses[i].in_use && draft->addresses[i].owner != MAP_NONE)
			entries[draft->addresses[i].owner].listed.address_count++;
	map->switch_addresses = g_new(struct ip_address, map->address_count + 1);
	for (size_t i = 0; i < draft->switch_count; i++) {
		next[i] = total;
		entries[i].listed.addresses = &map->switch_addresses[total];
		total += entries[i].listed.address_count;
	}
	for (size_t i = 0; i < map->address_count; i++) {
		const struct draft_address *address = &draft->addresses[i];

		if (!address->in_use || address->owner == MAP_NONE)
			continue;

		struct entry *owner = &entries[address->owner];

		map->switch_addresses[next[address->owner]++] = map->addresses[i];
		owner->in_use = true;
		if (!address->is_first_hop &&
		    (owner->lowest == NULL ||
		     compare_addresses(&map->addresses[i], owner->lowest) < 0))
			owner->lowest = &map->addresses[i];
	}
	for (size_t i = 0; i < draft->switch_count; i++) {
		uint32_t count = entries[i].listed.address_count;

		qsort(&map->switch_addresses[next[i] - count], count, sizeof(struct ip_address),
		      compare_addresses);
	}
}

static void
note_ports_and_links(struct fabric_map *map, struct entry *entries)
{
	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = &map->ports[i];

		if (port->leaf == MAP_NONE)
			continue;

		struct entry *leaf = &entries[port->leaf];
		const struct map_port *first = leaf->first_port;

		if (first == NULL || (strverscmp(port->node, first->node)
					      ?: strverscmp(port->name, first->name)) < 0)
			leaf->first_port = port;
		leaf->in_use = true;
		if (!leaf->is_given)
			leaf->listed.tier = 1;
		leaf->listed.port_count++;
		map->coverage.ports_placed++;
	}
	for (size_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &map->links[i];
		struct entry *from = &entries[link->from];

		from->in_use = entries[link->to].in_use = true;
		if (ip_is_set(&link->to_address) &&
		    (from->first_link == MAP_NONE ||
		     compare_addresses(&link->to_address,
				       &map->links[from->first_link].to_address) < 0))
			from->first_link = i;
	}
}

/* From what stays when hosts come and go: an address towards other switches, if there is one. */
static const char *
make_up_name(struct fabric_map *map, const struct entry *entry)
{
	const char *role = map_role(entry->listed.tier);

	if (entry->listed.address_count > 0)
		return map_text(map, "%s-%s", role,
				ip_text(entry->lowest ?: entry->listed.addresses).text);
	if (entry->first_link != MAP_NONE)
		return map_text(map, "%s-before-%s", role,
				ip_text(&map->links[entry->first_link].to_address).text);
	if (entry->first_port != NULL)
		return map_text(map, "%s-of-%s-%s", role, entry->first_port->node,
				entry->first_port->name);
	return role;
}

static int
compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (!a->in_use || !b->in_use)
		return b->in_use - a->in_use;
	return (uint8_t)(a->listed.tier - 1) - (uint8_t)(b->listed.tier - 1)
		       ?: strverscmp(a->listed.name, b->listed.name)
		       ?: COMPARE(a->number, b->number);
}

static uint32_t
renumbered(const uint32_t *numbers, uint32_t old)
{
	return old != MAP_NONE ? numbers[old] : MAP_NONE;
}

static void
renumber(struct map_builder *draft, const uint32_t *numbers)
{
	struct fabric_map *map = draft->map;
	struct draft_switch *switches = g_new(struct draft_switch, map->switch_count + 1);

	for (size_t i = 0; i < draft->switch_count; i++)
		if (numbers[i] != MAP_NONE)
			switches[numbers[i]] = draft->switches[i];
	g_free(draft->switches);
	draft->switches = switches;
	draft->switch_count = map->switch_count;
	for (size_t i = 0; i < map->address_count; i++)
		draft->addresses[i].owner = renumbered(numbers, draft->addresses[i].owner);
	for (size_t i = 0; i < map->port_count; i++)
		map->ports[i].leaf = renumbered(numbers, map->ports[i].leaf);
	for (size_t i = 0; i < map->hop_count; i++)
		map->hops[i].at = renumbered(numbers, map->hops[i].at);
	for (size_t i = 0; i < map->link_count; i++) {
		map->links[i].from = numbers[map->links[i].from];
		map->links[i].to = numbers[map->links[i].to];
	}
}

/* Cuts the stem, between two characters, so that a saved map can hold the whole name. */
static const char *
fitted_name(struct fabric_map *map, const char *stem, const char *suffix)
{
	const char *end;

	g_utf8_validate_len(stem, strnlen(stem, SWITCH_NAME_MAX - strlen(suffix)), &end);
	return map_text(map, "%.*s%s", (int)(end - stem), stem, suffix);
}

/* Switches may have been given one name, as a maker's default in LLDP is. */
static const char *
unique_name(struct fabric_map *map, struct byte_map *taken, const char *wanted)
{
	const char *name = fitted_name(map, wanted, "");
	uint32_t *uses = byte_map_get(taken, TEXT_KEY(name));
	char suffix[16];

	while (byte_map_get(taken, TEXT_KEY(name)) != NULL) {
		snprintf(suffix, sizeof(suffix), "-%u", ++*uses + 1);
		name = fitted_name(map, wanted, suffix);
	}
	byte_map_add(taken, TEXT_KEY(name), g_new0(uint32_t, 1));
	return name;
}

void
draft_list_switches(struct map_builder *draft)
{
	struct fabric_map *map = draft->map;
	g_autofree struct entry *entries = g_new(struct entry, draft->switch_count + 1);
	g_autofree uint32_t *numbers = indexes_create(draft->switch_count);
	struct byte_map names = {0};

	for (size_t i = 0; i < draft->switch_count; i++) {
		const struct draft_switch *found = &draft->switches[i];

		entries[i] = (struct entry){
			.listed = {.name = found->name,
				   .tier = found->tier,
				   .unjoined = found->unjoined,
				   .silent = found->silent},
			.number = i,
			.is_given = found->tier_is_given,
			.in_use = found->tier > 0 && found->merged_into == i,
			.first_link = MAP_NONE,
		};
	}
	note_ports_and_links(map, entries);
	list_addresses(draft, entries);
	find_tiers(map, entries);
	for (size_t i = 0; i < draft->switch_count; i++)
		if (entries[i].in_use && entries[i].listed.name == NULL)
			entries[i].listed.name = make_up_name(map, &entries[i]);
	qsort(entries, draft->switch_count, sizeof(*entries), compare_entries);

	map->switches = g_new(struct map_switch, draft->switch_count + 1);
	for (size_t i = 0; i < draft->switch_count && entries[i].in_use; i++) {
		entries[i].listed.name = unique_name(map, &names, entries[i].listed.name);
		map->switches[map->switch_count++] = entries[i].listed;
		numbers[entries[i].number] = i;
	}
	renumber(draft, numbers);
	byte_map_clear(&names, g_free);
}
