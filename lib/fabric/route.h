/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/exchange.h"
#include "base/pack.h"
#include "base/util.h"
#include "fabric/ip_address.h"

/*
 * The routes that one host's probes take. Each end of an edge traces what it sends, so path i of
 * an edge is two routes, known to two hosts. (`struct route` is a port's handle for a peer.)
 *
 * A host meets few addresses and meets each often. So it lists them once, and everything else
 * holds an "address number": 1 for addresses[0], and so on, or ADDRESS_NONE.
 */

#define ROUTE_HOPS_MAX 8
#define FLOW_LABEL_MAX 0xfffff
/* For so long after a route has changed, losses on the old one may still be among a flow's counts.
 */
#define ROUTE_NEW_S 210
#define ADDRESS_NONE 0
#define ROUTE_ADDRESSES_MAX UINT16_MAX

/* One path in one direction. Its 5-tuple is UDP, from its port's address to its peer's. */
struct traced_route {
	uint16_t src_udp_port;
	uint32_t flow_label; /* IPv6 only */
	/*
	 * The routers in order, without the two hosts. Each is the address that it answers from:
	 * that of the interface where the packet came in, or a loopback address. ADDRESS_NONE is a
	 * router that is silent or has not been asked yet.
	 */
	uint8_t hop_count;
	uint16_t hops[ROUTE_HOPS_MAX];
	bool whole;        /* the peer follows the last hop; with no hops, it is on this segment */
	bool rerouted;     /* it has changed since it was first traced */
	uint32_t age_s;    /* since one of its routers last answered, when this was written */
	uint32_t steady_s; /* since it was first traced, or last changed */
};

/* The routes from one of the host's ports to one port of a peer. */
struct peer_routes {
	uint8_t port; /* an index into host_routes.ports */
	char dst[NODE_NAME_SIZE], dst_port[PORT_NAME_SIZE];
	uint16_t dst_address;
	uint16_t dst_udp_port;
	struct traced_route *paths; /* by the path's number */
	size_t path_count;
};

enum port_tracing {
	TRACING_ON,
	TRACING_OFF,         /* by --trace-rate 0 */
	TRACING_NOT_ROUTED,  /* InfiniBand and EFA have no routers that answer */
	TRACING_UNAVAILABLE, /* the port is closed, or cannot send what a trace needs */
};

extern const char *const port_tracing_names[];

#define SWITCH_NAME_HEARD_SIZE 64

/* What a host knows of one port's cable, without tracing. All zeroes is nothing. */
struct port_cabling {
	uint64_t chassis; /* stands for the switch that sends LLDP on it */
	char system_name[SWITCH_NAME_HEARD_SIZE];
	char crossed_with[PORT_NAME_SIZE]; /* the host's port with which it has traded cables */
};

extern const struct field port_cabling_fields[];

struct route_port {
	char name[PORT_NAME_SIZE], rail[PORT_NAME_SIZE];
	uint16_t address;
	uint16_t first_hop;
	uint64_t guid; /* of an InfiniBand port, or 0 */
	uint8_t traffic_class;
	uint8_t tracing; /* enum port_tracing */
	struct port_cabling cabling;
};

/* All zeroes is an empty set. The three arrays, and each peer's paths, are vectors. */
struct host_routes {
	char node[NODE_NAME_SIZE];
	struct ip_address *addresses;
	size_t address_count;
	struct route_port *ports;
	size_t port_count;
	struct peer_routes *peers;
	size_t peer_count;
	GHashTable *numbers; /* host_routes_number()'s index */
};

void host_routes_free(struct host_routes *routes);

/* Adds the address if it is new. ADDRESS_NONE for no address, or if the list is full. */
uint16_t host_routes_number(struct host_routes *routes, const struct ip_address *address);

static inline const struct ip_address *
host_routes_address(const struct host_routes *routes, uint16_t number)
{
	static const struct ip_address none;

	return number != ADDRESS_NONE ? &routes->addresses[number - 1] : &none;
}

/* The bytes of STATUS_ROUTES. Unpacking checks every index; free the routes even if it fails. */
GBytes *host_routes_pack(const struct host_routes *routes);
bool host_routes_unpack(struct blob packed, struct host_routes *routes);

/* The `route` record of one of the peers. t_ns is on the host's local clock. */
json_t *route_record_create(const struct host_routes *routes, const struct peer_routes *peer,
			    uint64_t boot_id, int64_t t_ns);

/*
 * Takes a `route` record into the routes of its `src`, in place of an earlier one for the same two
 * ports. Fails with -EINVAL, naming a wrong or missing field, and then changes nothing.
 */
int host_routes_take_record(struct host_routes *routes, const json_t *json, struct error *err);

/* {"node", "ports", "routes"}: one host's part of the `routes` reply. */
json_t *host_routes_to_json(const struct host_routes *routes);
