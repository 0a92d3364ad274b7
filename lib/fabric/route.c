/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/route.h"

#include "base/map.h"
#include "base/vector.h"

#define ROUTE(key, kind, member) FIELD_OF(key, kind, struct traced_route, member)
#define PEER(key, kind, member) FIELD_OF(key, kind, struct peer_routes, member)
#define PORT(key, kind, member) FIELD_OF(key, kind, struct route_port, member)
#define CABLING(key, kind, member) FIELD_OF(key, kind, struct port_cabling, member)

const char *const port_tracing_names[] = {"on", "off", "not_routed", "unavailable", NULL};

static const struct field hop_fields[] = {
	{ELEMENT_OF(INTEGER, MEMBER(struct traced_route, hops[0]))},
	{0},
};

static const struct field route_fields[] = {
	{ROUTE("src_udp_port", INTEGER, src_udp_port)},
	{ROUTE("flow_label", INTEGER, flow_label), .most = 0xfffff},
	{ARRAY_OF("hops", hop_fields, struct traced_route, hops, hop_count)},
	{ROUTE("whole", FLAG, whole)},
	{ROUTE("age_s", INTEGER, age_s)},
	{ROUTE("steady_s", INTEGER, steady_s)},
	{0},
};

static const struct field peer_fields[] = {
	{PEER("port", INTEGER, port)},
	{PEER("dst", TEXT, dst), .required = true},
	{PEER("dst_port", TEXT, dst_port)},
	{PEER("dst_address", INTEGER, dst_address)},
	{PEER("dst_udp_port", INTEGER, dst_udp_port)},
	{ARRAY_OF("paths", route_fields, struct peer_routes, paths, path_count), .most = PATHS_MAX},
	{0},
};

const struct field port_cabling_fields[] = {
	{CABLING("lldp_chassis", ID, chassis)},
	{CABLING("lldp_name", TEXT, system_name), .unset = UNSET_OMITTED},
	{CABLING("crossed_with", TEXT, crossed_with), .unset = UNSET_OMITTED},
	{0},
};

static const struct field port_fields[] = {
	{PORT("port", TEXT, name)},
	{PORT("rail", TEXT, rail)},
	{PORT("address", INTEGER, address)},
	{PORT("first_hop", INTEGER, first_hop)},
	{PORT("guid", ID, guid)},
	{PORT("traffic_class", INTEGER, traffic_class)},
	{PORT("tracing", CHOICE, tracing), .choices = port_tracing_names},
	{TABLE_OF(port_cabling_fields, struct route_port, cabling)},
	{0},
};

/* Each address is a count of the bytes that it shares with the one before, and the rest. */
struct packed_routes {
	struct blob addresses;
	struct host_routes routes;
};

static const struct field packed_fields[] = {
	{FIELD_OF("node", TEXT, struct packed_routes, routes.node)},
	{FIELD_OF("addresses", BLOB, struct packed_routes, addresses)},
	{ARRAY_OF("ports", port_fields, struct packed_routes, routes.ports, routes.port_count),
	 .most = UINT8_MAX + 1},
	{ARRAY_OF("peers", peer_fields, struct packed_routes, routes.peers, routes.peer_count)},
	{0},
};

void
host_routes_free(struct host_routes *routes)
{
	for (size_t i = 0; i < routes->peer_count; i++)
		g_free(routes->peers[i].paths);
	g_free(routes->peers);
	g_free(routes->ports);
	g_free(routes->addresses);
	g_clear_pointer(&routes->numbers, g_hash_table_unref);
	*routes = (struct host_routes){0};
}

static guint
hash_address(const void *address)
{
	return keyed_digest(address, sizeof(struct ip_address));
}

static gboolean
same_address(const void *a, const void *b)
{
	return ip_equal(a, b);
}

static void
index_address(struct host_routes *routes, size_t number)
{
	g_hash_table_insert(routes->numbers,
			    g_memdup2(&routes->addresses[number - 1], sizeof(struct ip_address)),
			    GSIZE_TO_POINTER(number));
}

uint16_t
host_routes_number(struct host_routes *routes, const struct ip_address *address)
{
	if (!ip_is_set(address))
		return ADDRESS_NONE;
	if (routes->numbers == NULL) {
		routes->numbers = g_hash_table_new_full(hash_address, same_address, g_free, NULL);
		for (size_t i = 1; i <= routes->address_count; i++)
			index_address(routes, i);
	}

	size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(routes->numbers, address));

	if (number != ADDRESS_NONE || routes->address_count == ROUTE_ADDRESSES_MAX)
		return number;

	struct ip_address copy = *address; /* it may lie in the vector */

	*APPEND(routes->addresses, routes->address_count) = copy;
	index_address(routes, routes->address_count);
	return routes->address_count;
}

GBytes *
host_routes_pack(const struct host_routes *routes)
{
	g_autoptr(GByteArray) addresses = g_byte_array_new();

	for (size_t i = 0; i < routes->address_count; i++) {
		const uint8_t *before = host_routes_address(routes, i)->bytes;
		const uint8_t *bytes = routes->addresses[i].bytes;
		uint8_t shared = 0;

		while (shared < sizeof(struct ip_address) && bytes[shared] == before[shared])
			shared++;
		g_byte_array_append(addresses, &shared, 1);
		g_byte_array_append(addresses, bytes + shared, sizeof(struct ip_address) - shared);
	}
	return fields_pack(packed_fields,
			   &(struct packed_routes){{addresses->data, addresses->len}, *routes});
}

static bool
unpack_addresses(struct blob in, struct host_routes *routes)
{
	struct ip_address address = {0};

	for (size_t at = 0; at < in.bytes;) {
		size_t shared = in.start[at++], rest = sizeof(address) - shared;

		if (shared > sizeof(address) || rest > in.bytes - at ||
		    routes->address_count == ROUTE_ADDRESSES_MAX)
			return false;
		memcpy(address.bytes + shared, in.start + at, rest);
		at += rest;
		*APPEND(routes->addresses, routes->address_count) = address;
	}
	return true;
}

bool
host_routes_unpack(struct blob packed, struct host_routes *routes)
{
	struct packed_routes read = {0};
	bool valid = fields_unpack(packed, packed_fields, &read) &&
		     unpack_addresses(read.addresses, &read.routes);
	uint16_t highest = ADDRESS_NONE;

	*routes = read.routes;
	for (size_t i = 0; i < routes->port_count; i++)
		highest = MAX(highest, MAX(routes->ports[i].address, routes->ports[i].first_hop));
	for (size_t i = 0; i < routes->peer_count; i++) {
		const struct peer_routes *peer = &routes->peers[i];

		valid &= peer->port < routes->port_count;
		highest = MAX(highest, peer->dst_address);
		for (size_t path = 0; path < peer->path_count; path++)
			for (size_t hop = 0; hop < peer->paths[path].hop_count; hop++)
				highest = MAX(highest, peer->paths[path].hops[hop]);
	}
	return valid && highest <= routes->address_count;
}
