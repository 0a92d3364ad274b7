/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/route.h"

#include "base/map.h"
#include "base/vector.h"

#define PEER(key, kind, member) FIELD_OF(key, kind, struct peer_routes, member)
#define PORT(key, kind, member) FIELD_OF(key, kind, struct route_port, member)
#define CABLING(key, kind, member) FIELD_OF(key, kind, struct port_cabling, member)

const char *const port_tracing_names[] = {"on", "off", "not_routed", "unavailable", NULL};

static const struct field peer_fields[] = {
	{PEER("port", INTEGER, port)},
	{PEER("dst", TEXT, dst), .required = true},
	{PEER("dst_port", TEXT, dst_port)},
	{PEER("dst_address", INTEGER, dst_address)},
	{PEER("dst_udp_port", INTEGER, dst_udp_port)},
	{PEER("path_count", INTEGER, path_count), .most = PATHS_MAX},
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

struct packed_routes {
	struct blob
		addresses; /* each a count of the bytes shared with the one before, and the rest */
	struct blob paths; /* of all peers, in order */
	struct host_routes routes;
};

static const struct field packed_fields[] = {
	{FIELD_OF("node", TEXT, struct packed_routes, routes.node), .required = true},
	{FIELD_OF("addresses", BLOB, struct packed_routes, addresses)},
	{FIELD_OF("paths", BLOB, struct packed_routes, paths)},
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

/*
 * A map takes in a million paths, and a field table would be a quarter of its time. So a path is
 * a row of numbers, seven bits to a byte: these, and then its hops.
 */
enum path_number {
	PATH_UDP_PORT,
	PATH_FLOW_LABEL,
	PATH_AGE,
	PATH_STEADY,
	PATH_SHAPE, /* four times its hops, plus two if it is rerouted and one if it is whole */
	PATH_NUMBERS,
};

static void
put_number(GByteArray *out, uint32_t number)
{
	for (; number >= 0x80; number >>= 7)
		g_byte_array_append(out, &(uint8_t){number | 0x80}, 1);
	g_byte_array_append(out, &(uint8_t){number}, 1);
}

static void
put_path(GByteArray *out, const struct traced_route *route)
{
	const uint32_t numbers[PATH_NUMBERS] = {
		route->src_udp_port, route->flow_label, route->age_s, route->steady_s,
		4 * route->hop_count + 2 * route->rerouted + route->whole};

	for (int i = 0; i < PATH_NUMBERS; i++)
		put_number(out, numbers[i]);
	for (unsigned int i = 0; i < route->hop_count; i++)
		put_number(out, route->hops[i]);
}

/* Over UINT32_MAX if the bytes end early, or the number does not. */
static inline uint64_t
take_number(struct blob in, size_t *at)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; shift < 32 && *at < in.bytes; shift += 7) {
		uint8_t byte = in.start[(*at)++];

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	return UINT64_MAX;
}

static inline bool
take_path(struct blob in, size_t *at, size_t address_count, struct traced_route *route)
{
	static const uint32_t most[PATH_NUMBERS] = {UINT16_MAX, FLOW_LABEL_MAX, UINT32_MAX,
						    UINT32_MAX, 4 * ROUTE_HOPS_MAX + 3};
	uint64_t numbers[PATH_NUMBERS];

	for (int i = 0; i < PATH_NUMBERS; i++)
		if ((numbers[i] = take_number(in, at)) > most[i])
			return false;
	*route = (struct traced_route){
		.src_udp_port = numbers[PATH_UDP_PORT],
		.flow_label = numbers[PATH_FLOW_LABEL],
		.hop_count = numbers[PATH_SHAPE] / 4,
		.rerouted = numbers[PATH_SHAPE] & 2,
		.whole = numbers[PATH_SHAPE] % 2,
		.age_s = numbers[PATH_AGE],
		.steady_s = numbers[PATH_STEADY],
	};
	for (unsigned int i = 0; i < route->hop_count; i++) {
		uint64_t hop = take_number(in, at);

		if (hop > address_count)
			return false;
		route->hops[i] = hop;
	}
	return true;
}

static bool
unpack_paths(struct blob in, struct host_routes *routes)
{
	size_t at = 0;

	for (size_t i = 0; i < routes->peer_count; i++) {
		struct peer_routes *peer = &routes->peers[i];

		if (peer->path_count == 0)
			continue;
		/* A vector's room is a power of two. */
		peer->paths = g_new(struct traced_route, 1U << g_bit_storage(peer->path_count - 1));
		for (size_t path = 0; path < peer->path_count; path++)
			if (!take_path(in, &at, routes->address_count, &peer->paths[path]))
				return false;
	}
	return at == in.bytes;
}

GBytes *
host_routes_pack(const struct host_routes *routes)
{
	g_autoptr(GByteArray) addresses = g_byte_array_new();
	g_autoptr(GByteArray) paths = g_byte_array_new();

	for (size_t i = 0; i < routes->address_count; i++) {
		const uint8_t *before = host_routes_address(routes, i)->bytes;
		const uint8_t *bytes = routes->addresses[i].bytes;
		uint8_t shared = 0;

		while (shared < sizeof(struct ip_address) && bytes[shared] == before[shared])
			shared++;
		g_byte_array_append(addresses, &shared, 1);
		g_byte_array_append(addresses, bytes + shared, sizeof(struct ip_address) - shared);
	}
	for (size_t i = 0; i < routes->peer_count; i++)
		for (size_t path = 0; path < routes->peers[i].path_count; path++)
			put_path(paths, &routes->peers[i].paths[path]);
	return fields_pack(packed_fields, &(struct packed_routes){{addresses->data, addresses->len},
								  {paths->data, paths->len},
								  *routes});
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
		     unpack_addresses(read.addresses, &read.routes) &&
		     unpack_paths(read.paths, &read.routes);
	uint16_t highest = ADDRESS_NONE;

	*routes = read.routes;
	for (size_t i = 0; i < routes->port_count; i++)
		highest = MAX(highest, MAX(routes->ports[i].address, routes->ports[i].first_hop));
	for (size_t i = 0; i < routes->peer_count; i++) {
		const struct peer_routes *peer = &routes->peers[i];

		valid &= peer->port < routes->port_count;
		highest = MAX(highest, peer->dst_address);
	}
	return valid && highest <= routes->address_count;
}
