/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/vector.h"
#include "fabric/route.h"
#include "record/record.h"

/* Routes as JSON has them, with addresses in place of their numbers. */

struct written_path {
	struct traced_route route;
	struct ip_address hops[ROUTE_HOPS_MAX];
	bool partial;
};

struct written_port {
	struct route_port port;
	struct ip_address address, first_hop;
};

struct route_record {
	char src[NODE_NAME_SIZE];
	uint64_t boot_id;
	int64_t t_ns;
	struct written_port from;
	struct peer_routes to;
	struct ip_address dst_address;
	struct written_path paths[PATHS_MAX];
};

#define PATH(key, kind, member) FIELD_OF(key, kind, struct written_path, member)
#define PORT(key, kind, member) FIELD_OF(key, kind, struct written_port, member)
#define RECORD(key, kind, member) FIELD_OF(key, kind, struct route_record, member)

static const struct field hop_fields[] = {
	{ELEMENT_OF(CUSTOM, struct ip_address), .codec = &ip_address_codec},
	{0},
};

static const struct field path_fields[] = {
	{PATH("src_udp_port", INTEGER, route.src_udp_port)},
	{PATH("flow_label", INTEGER, route.flow_label), .most = FLOW_LABEL_MAX,
	 .unset = UNSET_OMITTED},
	{ARRAY_OF("hops", hop_fields, struct written_path, hops, route.hop_count)},
	{PATH("partial", FLAG, partial), .unset = UNSET_OMITTED},
	{PATH("age_s", INTEGER, route.age_s)},
	{PATH("steady_s", INTEGER, route.steady_s)},
	{0},
};

static const struct field port_fields[] = {
	{PORT("port", TEXT, port.name)},
	{PORT("rail", TEXT, port.rail)},
	{PORT("address", CUSTOM, address), .codec = &ip_address_codec},
	{PORT("guid", ID, port.guid)},
	{PORT("first_hop", CUSTOM, first_hop), .codec = &ip_address_codec},
	{PORT("tracing", CHOICE, port.tracing), .choices = port_tracing_names},
	{TABLE_OF(port_cabling_fields, struct written_port, port.cabling)},
	{0},
};

static const struct field origin_fields[] = {
	{RECORD("src", TEXT, src), .required = true, .least = 1},
	{RECORD("boot_id", ID, boot_id)},
	{RECORD("t_ns", ROUNDED, t_ns), .required = true},
	{0},
};

static const struct field peer_fields[] = {
	{RECORD("dst", TEXT, to.dst), .required = true, .least = 1},
	{RECORD("src_port", TEXT, from.port.name)},
	{RECORD("dst_port", TEXT, to.dst_port)},
	{RECORD("rail", TEXT, from.port.rail)},
	{RECORD("src_address", CUSTOM, from.address), .codec = &ip_address_codec},
	{RECORD("dst_address", CUSTOM, dst_address), .codec = &ip_address_codec},
	{RECORD("dst_udp_port", INTEGER, to.dst_udp_port)},
	{RECORD("traffic_class", INTEGER, from.port.traffic_class), .unset = UNSET_OMITTED},
	{TABLE_OF(port_cabling_fields, struct route_record, from.port.cabling)},
	{ARRAY_OF("paths", path_fields, struct route_record, paths, to.path_count)},
	{0},
};

static struct written_port
write_port(const struct host_routes *routes, const struct route_port *port)
{
	return (struct written_port){*port, *host_routes_address(routes, port->address),
				     *host_routes_address(routes, port->first_hop)};
}

static json_t *
write_peer(json_t *object, const struct host_routes *routes, const struct peer_routes *peer)
{
	struct route_record record = {
		.from = write_port(routes, &routes->ports[peer->port]),
		.to = *peer,
		.dst_address = *host_routes_address(routes, peer->dst_address),
	};

	for (size_t i = 0; i < peer->path_count; i++) {
		const struct traced_route *route = &peer->paths[i];

		record.paths[i] = (struct written_path){*route, .partial = !route->whole};
		for (size_t hop = 0; hop < route->hop_count; hop++)
			record.paths[i].hops[hop] = *host_routes_address(routes, route->hops[hop]);
	}
	return fields_write(object, peer_fields, &record);
}

json_t *
route_record_create(const struct host_routes *routes, const struct peer_routes *peer,
		    uint64_t boot_id, int64_t t_ns)
{
	struct route_record origin = {.boot_id = boot_id, .t_ns = t_ns};

	g_strlcpy(origin.src, routes->node, sizeof(origin.src));
	return write_peer(record_create("route", origin_fields, &origin), routes, peer);
}

json_t *
host_routes_to_json(const struct host_routes *routes)
{
	json_t *ports = json_array(), *peers = json_array();

	for (size_t i = 0; i < routes->port_count; i++) {
		struct written_port port = write_port(routes, &routes->ports[i]);

		json_array_append_new(ports, fields_to_json(port_fields, &port));
	}
	for (size_t i = 0; i < routes->peer_count; i++)
		json_array_append_new(peers, write_peer(json_object(), routes, &routes->peers[i]));
	return json_pack("{s:s, s:o, s:o}", "node", routes->node, "ports", ports, "routes", peers);
}

static struct peer_routes *
find_or_add_peer(struct host_routes *routes, const struct peer_routes *wanted)
{
	for (size_t i = 0; i < routes->peer_count; i++) {
		struct peer_routes *peer = &routes->peers[i];

		if (peer->port == wanted->port && strcmp(peer->dst, wanted->dst) == 0 &&
		    strcmp(peer->dst_port, wanted->dst_port) == 0)
			return peer;
	}
	return APPEND(routes->peers, routes->peer_count);
}

int
host_routes_take_record(struct host_routes *routes, const json_t *json, struct error *err)
{
	struct route_record record = {0};
	size_t number = 0;
	int rc = fields_read(json, origin_fields, &record, err);

	if (rc == 0)
		rc = fields_read(json, peer_fields, &record, err);
	if (rc != 0)
		return rc;
	while (number < routes->port_count &&
	       strcmp(routes->ports[number].name, record.from.port.name) != 0)
		number++;
	if (number > UINT8_MAX)
		return error_set(err, EINVAL, "\"src_port\" names more than %d ports of one host",
				 UINT8_MAX + 1);
	if (number == routes->port_count)
		APPEND(routes->ports, routes->port_count);
	g_strlcpy(routes->node, record.src, sizeof(routes->node));

	struct route_port *port = &routes->ports[number];

	record.from.port.first_hop = port->first_hop;
	*port = record.from.port;
	port->address = host_routes_number(routes, &record.from.address);
	record.to.port = number;

	struct peer_routes *peer = find_or_add_peer(routes, &record.to);

	g_free(peer->paths);
	*peer = record.to;
	peer->dst_address = host_routes_number(routes, &record.dst_address);
	peer->path_count = 0;
	for (size_t i = 0; i < record.to.path_count; i++) {
		struct traced_route *route = APPEND(peer->paths, peer->path_count);

		*route = record.paths[i].route;
		route->whole = !record.paths[i].partial;
		for (size_t hop = 0; hop < route->hop_count; hop++)
			route->hops[hop] = host_routes_number(routes, &record.paths[i].hops[hop]);
		if (route->hops[0] != ADDRESS_NONE)
			port->first_hop = route->hops[0];
	}

	const json_t *changed;
	size_t i;

	json_array_foreach(json_object_get(json, "changed_paths"), i, changed)
		if (json_is_integer(changed) &&
		    (size_t)json_integer_value(changed) < peer->path_count)
			peer->paths[json_integer_value(changed)].rerouted = true;
	return 0;
}
