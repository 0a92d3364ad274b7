/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/map_reply.h"

#include <stdlib.h>

#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "fabric/fabric_file.h"
#include "fabric/host_groups.h"
#include "fabric/map_entries.h"

static void
append_address(json_t *array, const struct ip_address *address)
{
	if (ip_is_set(address))
		json_array_append_new(array, json_string(ip_text(address).text));
}

static const char *
name_of(const struct fabric_map *map, uint32_t number)
{
	return number != MAP_NONE ? map->switches[number].name : "";
}

static json_t *
list_switches(const struct fabric_map *map)
{
	json_t *all = json_array();

	FOR_EACH(one, map->switches, map->switch_count) {
		json_auto_t *addresses = json_array();
		struct switch_entry entry = {one->name,       map_role(one->tier), one->tier,
					     one->port_count, one->unjoined,       one->silent,
					     addresses};

		for (size_t i = 0; i < one->address_count; i++)
			append_address(addresses, &one->addresses[i]);
		json_array_append_new(all, fields_to_json(switch_entry_fields, &entry));
	}
	return all;
}

static int
compare_links(const void *left, const void *right)
{
	const struct map_link *a = left, *b = right;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	if (a->to != b->to)
		return a->to < b->to ? -1 : 1;
	return memcmp(&a->to_address, &b->to_address, sizeof(a->to_address));
}

static json_t *
list_links(const struct fabric_map *map)
{
	g_autofree struct map_link *links = g_memdup2(map->links, map->link_count * sizeof(*links));
	json_t *all = json_array();

	if (links == NULL)
		return all;
	qsort(links, map->link_count, sizeof(*links), compare_links);
	for (size_t i = 0; i < map->link_count; i++) {
		const struct map_link *link = &links[i];
		json_auto_t *addresses = json_array();
		struct link_entry entry = {name_of(map, link->from),
					   name_of(map, link->to),
					   link->from_address,
					   link->to_address,
					   addresses,
					   link->flows};

		append_address(addresses, &link->from_address);
		append_address(addresses, &link->to_address);
		json_array_append_new(all, fields_to_json(link_entry_fields, &entry));
	}
	return all;
}

static int
compare_ports(const void *left, const void *right)
{
	const struct map_port *a = left, *b = right;

	return strverscmp(a->node, b->node) ?: strverscmp(a->name, b->name);
}

static json_t *
list_ports(const struct fabric_map *map)
{
	g_autofree struct map_port *ports = g_memdup2(map->ports, map->port_count * sizeof(*ports));
	json_t *all = json_array();

	if (ports == NULL)
		return all;
	qsort(ports, map->port_count, sizeof(*ports), compare_ports);
	for (size_t i = 0; i < map->port_count; i++) {
		const struct map_port *port = &ports[i];
		struct port_entry entry = {
			port->node,   port->name,    port->rail, name_of(map, port->leaf),
			port->source, port->address, port->guid};

		json_array_append_new(all, fields_to_json(port_entry_fields, &entry));
	}
	return all;
}

static json_t *
list_miswirings(const struct fabric_map *map)
{
	json_t *all = json_array();

	for (size_t i = 0; i < map->miswiring_count; i++) {
		const struct miswiring *found = &map->miswirings[i];
		const struct map_port *port = &map->ports[found->port];
		const struct map_port *other = found->other_port != MAP_NONE
						       ? &map->ports[found->other_port]
						       : &(struct map_port){0};

		json_array_append_new(all,
				      OBJECT({"node", text_or_null(port->node)},
					     {"port", text_or_null(port->name)},
					     {"peer", text_or_null(other->node)},
					     {"peer_port", text_or_null(other->name)},
					     {"switch", text_or_null(name_of(map, port->leaf))},
					     {"expected_switch",
					      text_or_null(name_of(map, found->expected_leaf))},
					     {"summary", text_or_null(found->summary)},
					     {"evidence", text_or_null(found->evidence)}));
	}
	return all;
}

static json_t *
describe_coverage(const struct fabric_map *map)
{
	const struct map_coverage *coverage = &map->coverage;

	return OBJECT({"ports", json_integer(map->port_count)},
		      {"ports_placed", json_integer(coverage->ports_placed)},
		      {"ports_compared", json_integer(coverage->ports_compared)},
		      {"routes", json_integer(coverage->routes)},
		      {"routes_known", json_integer(coverage->routes_known)},
		      {"routes_spoiled", json_integer(coverage->routes_spoiled)},
		      {"links", json_integer(coverage->links)},
		      {"links_covered", json_integer(coverage->links_covered)},
		      {"covered_ratio",
		       real_if(coverage->links > 0,
			       (double)coverage->links_covered / (double)MAX(coverage->links, 1))});
}

static void
note(json_t *notes, size_t count, const char *things, const char *text)
{
	if (count > 0)
		json_array_append_new(notes, phrase("%s %s: %zu", things, text, count));
}

static json_t *
list_remarks(const struct map_remarks *remarks)
{
	json_t *all = json_array();

	for (size_t i = 0; i < remarks->count; i++)
		json_array_append_new(all, text_or_null(remarks->all[i]));
	return all;
}

static json_t *
list_gaps(const struct fabric_map *map)
{
	size_t unplaced[TRACING_UNAVAILABLE + 1] = {0}, unjoined = 0;
	json_t *gaps = list_remarks(&map->mistakes);

	for (size_t i = 0; i < map->port_count; i++)
		unplaced[map->ports[i].tracing] += map->ports[i].leaf == MAP_NONE;
	for (size_t i = 0; i < map->switch_count; i++)
		unjoined += map->switches[i].unjoined;
	note(gaps, unplaced[TRACING_ON], "ports",
	     "that no router, LLDP or --fabric file has placed so far");
	note(gaps, unplaced[TRACING_OFF], "ports", "without a place, since --trace-rate is 0");
	note(gaps, unplaced[TRACING_NOT_ROUTED], "ports",
	     "of InfiniBand or EFA without a place (give --fabric the output of ibnetdiscover)");
	note(gaps, unplaced[TRACING_UNAVAILABLE], "ports",
	     "without a place, since they are closed or cannot trace");
	note(gaps, unjoined, "switches",
	     "that may be pieces of others (more routes, or --fabric, can join them)");
	return gaps;
}

json_t *
map_reply(const struct fabric_map *map)
{
	json_t *reply = reply_success();

	json_object_update_new(
		reply, OBJECT({"version", json_integer(SAVED_MAP_VERSION)},
			      {"switches", list_switches(map)}, {"links", list_links(map)},
			      {"ports", list_ports(map)}, {"groups", host_groups(map)},
			      {"coverage", describe_coverage(map)},
			      {"miswired", list_miswirings(map)}, {"gaps", list_gaps(map)},
			      {"missing", list_remarks(&map->missing)}, {"notes", json_array()}));
	return reply;
}

static bool
names_port(const json_t *findings, const char *node, const char *port)
{
	for (size_t i = 0; i < json_array_size(findings); i++) {
		const json_t *one = json_array_get(findings, i);

		if ((text_is(one, "node", node) && text_is(one, "port", port)) ||
		    (text_is(one, "peer", node) && text_is(one, "peer_port", port)))
			return true;
	}
	return false;
}

/* What only the routes and the daemons could tell. */
static void
carry_over(const json_t *old, json_t *reply)
{
	static const char *const counts[] = {"routes", "routes_known",  "routes_spoiled",
					     "links",  "links_covered", "covered_ratio"};
	const json_t *coverage = json_object_get(old, "coverage");
	json_t *findings = json_object_get(reply, "miswired"), *one;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(counts) && number_of(coverage, "links") > 0; i++)
		json_object_set_new(json_object_get(reply, "coverage"), counts[i],
				    field_of(coverage, counts[i]));
	json_array_foreach(json_object_get(old, "miswired"), i, one)
		if (!names_port(findings, text_of(one, "node"), text_of(one, "port")))
			json_array_append(findings, one);
	json_object_del(reply, "notes");
	json_object_update_missing(reply, (json_t *)old);
}

int
map_reply_revise(json_t **reply, const struct fabric_file *known,
		 const struct fabric_file *expected, struct error *err)
{
	struct fabric_file *base;
	int rc = fabric_file_of_map(*reply, &base, err);

	if (rc < 0)
		return rc;

	struct fabric_map *map = map_of_file(base, known, expected);
	json_auto_t *old = *reply;

	*reply = map_reply(map);
	carry_over(old, *reply);
	map_unref(map);
	fabric_file_unref(base);
	return 0;
}
