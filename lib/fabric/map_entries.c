/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/map_entries.h"

#include "fabric/route.h"

#define SWITCH(key, kind, member) FIELD_OF(key, kind, struct switch_entry, member)
#define LINK(key, kind, member) FIELD_OF(key, kind, struct link_entry, member)
#define PORT(key, kind, member) FIELD_OF(key, kind, struct port_entry, member)

static const char *const source_names[] = {"nothing", "routes", "lldp", "file", NULL};

const struct field switch_entry_fields[] = {
	{SWITCH("switch", TEXT, name), .required = true},
	{SWITCH("tier", INTEGER, tier), .most = ROUTE_HOPS_MAX, .unset = UNSET_NULL},
	{SWITCH("role", TEXT, role)},
	{SWITCH("addresses", JSON, addresses)},
	{SWITCH("ports", INTEGER, port_count)},
	{SWITCH("unjoined", FLAG, unjoined), .unset = UNSET_OMITTED},
	{SWITCH("silent", FLAG, silent), .unset = UNSET_OMITTED},
	{0},
};

const struct field link_entry_fields[] = {
	{LINK("from", TEXT, from), .required = true},
	{LINK("to", TEXT, to), .required = true},
	{LINK("addresses", JSON, addresses)},
	{LINK("from_address", CUSTOM, from_address), .codec = &ip_address_codec},
	{LINK("to_address", CUSTOM, to_address), .codec = &ip_address_codec},
	{LINK("flows", INTEGER, flows)},
	{0},
};

const struct field port_entry_fields[] = {
	{PORT("node", TEXT, node), .required = true},
	{PORT("port", TEXT, name)}, /* null if its route records name none */
	{PORT("rail", TEXT, rail)},
	{PORT("switch", TEXT, leaf)},
	{PORT("placed_by", CHOICE, placed_by), .choices = source_names, .unset = UNSET_NULL},
	{PORT("address", CUSTOM, address), .codec = &ip_address_codec},
	{PORT("guid", ID, guid)},
	{0},
};
